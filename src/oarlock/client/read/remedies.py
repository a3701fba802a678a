"""What to do next, for every cause."""

from enum import StrEnum

from oarlock.model.cause import Cause


class ClientCause(StrEnum):
    """Causes that `why` finds by itself, since nothing is running that could store them."""

    NO_OPERATOR = "NoOperator"
    MANAGED_ELSEWHERE = "ManagedElsewhere"
    RIVAL = "RivalController"
    ABANDONED = "Abandoned"


# {job} is how the commands name the job, and {n} is kubectl's namespace flag.
REMEDIES: dict[Cause | ClientCause, str] = {
    Cause.INVALID: "Fix the fields that the message names, check the file with"
    " `oarlock validate FILE`, and submit it again.",
    Cause.NODE_UNREACHABLE: "The program is not at fault. If the node is gone for good, run"
    " `kubectl delete node NODE`. To have Oarlock give up on such a node by itself, set the"
    " annotation oarlock/node-timeout; a node that is only cut off may still write checkpoints.",
    Cause.STUCK_TERMINATING: "If the message names a finalizer, repair the controller that set it,"
    " or remove it with `kubectl edit pod POD{n}`. Otherwise check the pod's node, and if that is"
    " gone for good, run `kubectl delete pod POD{n} --force`.",
    Cause.QUOTA: "See what is in use with `kubectl describe quota{n}`. End other jobs, ask for"
    " less, or have the quota raised; the job then goes on by itself.",
    Cause.REFUSED: "Change the pod template so that it meets the rule that the message quotes, and"
    " submit the job again; or ask the cluster's administrator for an exception.",
    Cause.MISSING_OBJECT: "Create the missing object in the job's namespace, and the job goes on"
    " by itself. If the name is wrong, fix it and submit the job again.",
    Cause.IMAGE_PULL: "Check the image's name and tag, and that it was pushed. A private registry"
    " needs imagePullSecrets in the pod template.",
    Cause.GANG: "All replicas must fit at once. See the scheduler's reasons with"
    " `kubectl describe podgroups{n}`; free capacity, or ask for fewer or smaller replicas.",
    Cause.UNSCHEDULABLE: "Compare the requests, node selectors and tolerations with"
    " `kubectl describe nodes`. Ask for less, or add nodes; the job starts once there is room.",
    Cause.CRASH_LOOP: "Read `oarlock logs {job}` and fix the error. With restartPolicy Always the"
    " container is restarted in place; OnFailure restarts the group.",
    Cause.INIT_RUNNING: "See what the init container waits for with `oarlock logs {job}`. Training"
    " starts when it ends.",
    Cause.STARTING: "Wait: a large image can take minutes to pull. `oarlock logs {job} -f` shows"
    " the output as soon as there is any.",
    Cause.WAITING_FOR_PEER: "Wait for the replica that the message names; the others follow by"
    " themselves.",
    Cause.NO_REPLICAS: "Give a task some replicas, or delete the job.",
    Cause.CRASHED: "Fix the error of the replica that failed first: its peers' errors only follow"
    " from it. `oarlock logs {job}` has the rest of the output.",
    Cause.INIT_FAILED: "Fix the init container's command, or what it needs. `oarlock logs {job}`"
    " has its output.",
    Cause.OUT_OF_MEMORY: "Raise resources.limits.memory, or use smaller batches or fewer data"
    " loader workers. A volume with medium Memory counts towards the limit.",
    Cause.GPU_OUT_OF_MEMORY: "Use a smaller batch with gradient accumulation, mixed precision or"
    " activation checkpointing, or shard the model. resources.limits.memory does not change the"
    " GPU's memory.",
    Cause.OUT_OF_STORAGE: "Raise the sizeLimit or ephemeral-storage limit that the message names,"
    " or write to a PVC.",
    Cause.SIDECAR_FAILED: "Read `oarlock logs {job} -c SIDECAR` and fix its error. Under"
    " restartPolicy OnFailure a sidecar that dies restarts the job.",
    Cause.LEFT_EARLY: "Make every rank run the same number of steps and collectives. Uneven data"
    " shards and an early exit on one rank are the usual reasons.",
    Cause.PEER_LOST: "The replica that reported this is not the one that failed. Look for the"
    " rank whose output stops first in `oarlock logs {job}`, and at the network.",
    Cause.PEER_TIMEOUT: "The ranks that timed out are not at fault. Look at what the rank that"
    " they waited for was doing in `oarlock logs {job}`. If it was only slow, raise the timeout of"
    " init_process_group.",
    Cause.STALLED: "Look at the line that the message names; `oarlock stacks {job}` has every"
    " rank's stack. `oarlock restart {job}` starts a new attempt, and the annotation"
    " oarlock/hang-timeout does so by itself. If the pause is normal, raise that or"
    " oarlock/stall-after.",
    Cause.RESTART_REQUESTED: "Wait: the job starts again, and spends no retry.",
    Cause.NO_PYTHON: "The job goes on without the agent. To have it, put python3 on the image's"
    ' PATH; to skip this try, set the annotation oarlock/agent to "false".',
    Cause.NODE_RESTARTED: "The program is not at fault. Save checkpoints, and use restartPolicy"
    " OnFailure or ExitCode, under which the job restarts without spending a retry.",
    Cause.NODE_REJECTED: "The kubelet's reason is in the message. Remove nodeName from the pod"
    " template or ask for less; otherwise have the administrator look at that node.",
    Cause.NODE_UNHEALTHY: "The program is not at fault, and the job moves off the node by itself."
    " Tell the cluster's administrator.",
    Cause.PARTLY_PLACED: "Wait: the job tries again when there may be room for all of its pods."
    " To start sooner, ask for less or use a higher priorityClassName.",
    Cause.EVICTED: "The program is not at fault. Save checkpoints, use restartPolicy OnFailure,"
    " and consider a higher priorityClassName.",
    Cause.DELETED: "Somebody or something deleted the pod: see `kubectl get events{n}`. With"
    " restartPolicy OnFailure the job restarts at no cost.",
    Cause.RESIZED: "Wait: the job restarts at its new size. Only an elastic job can change size"
    " without a restart.",
    Cause.SUSPENDED: "Run `oarlock resume {job}` to start it.",
    Cause.POLICY: "One of the job's own policies did this. Change `policies` in the manifest if"
    " that is not what you want.",
    Cause.DEADLINE: "Raise or remove activeDeadlineSeconds, and run the job again. Time spent"
    " waiting for nodes or images counts too.",
    Cause.RETRIES_USED: "If the failures were transient, raise backoffLimit (maxRetry in a Volcano"
    " Job) and run the job again.",
    Cause.ABORTED: "A policy with the action AbortJob, or a command, stopped the job. Fix what set"
    " it off, then delete the job and submit it again.",
    Cause.TERMINATED: "A policy with the action TerminateJob, or a command, ended the job. Fix"
    " what set it off, then delete the job and submit it again.",
    Cause.INTERRUPTED: "Run the job again. Checkpoints in the run folder's volumes carry over if"
    " you name them with --map.",
    Cause.TRAINING: "No replica has failed. Whether training advances shows in"
    " `oarlock logs {job} -f`.",
    Cause.FINISHING: "Wait. If those replicas never end by themselves, set the annotation"
    " oarlock/finish-grace to 0s; for a sidecar, oarlock/sidecar-grace.",
    Cause.COMPLETED: "Nothing is wrong. `oarlock logs {job}` has the output.",
    Cause.CUT_SHORT: "Check that what the message names had nothing left to save. To wait longer,"
    " raise the annotation oarlock/finish-grace for a replica, or oarlock/sidecar-grace for a"
    " sidecar.",
    Cause.NEVER_MET: "If the replicas should train one model, have the script call"
    " init_process_group, or start it with torchrun and without --standalone. Lightning needs"
    " num_nodes, and Hugging Face's Trainer one GPU for each process or use_cpu=True.",
    ClientCause.NO_OPERATOR: "Check the operator with `kubectl get pods -n kubeflow`, and that it"
    " watches this kind and namespace. To install it, run"
    " `oarlock manifests --image IMAGE --existing-namespace | kubectl apply -f -`.",
    ClientCause.MANAGED_ELSEWHERE: "Ask that controller, or remove spec.runPolicy.managedBy and"
    " submit the job again.",
    ClientCause.RIVAL: "Stop one of the two operators. `oarlock doctor` names the other one.",
    ClientCause.ABANDONED: "It was killed, or the machine went down. `oarlock logs {job}` shows"
    " how far it got; run the job again.",
}

QUEUED = (
    "Kueue starts the job when its queue has room. `kubectl describe workloads{n}` says what it"
    " lacks. Do not resume the job yourself."
)

UNKNOWN_CAUSE = (
    "This release of Oarlock does not know that cause. Go by the message and"
    " `oarlock logs {job}`, or upgrade Oarlock for advice."
)

ON_THIS_MACHINE: dict[Cause | ClientCause, str] = {
    Cause.SUSPENDED: "Remove the suspension from the manifest, and run it again.",
    Cause.STARTING: "Wait. `oarlock logs {job} -f` shows the output as soon as there is any.",
    Cause.RETRIES_USED: "If the failures were transient, run it with a higher --max-restarts.",
    Cause.MISSING_OBJECT: "Give `oarlock run` the file that holds the missing object.",
    Cause.ABORTED: "A policy with the action AbortJob stopped the job. Fix what set it off.",
    Cause.TERMINATED: "A policy with the action TerminateJob ended it. Fix what set it off.",
}


def remedy(cause: Cause | ClientCause, job: str, namespace: str | None = None) -> str:
    """With no namespace, the job is a local run's folder."""
    remedies = REMEDIES if namespace else REMEDIES | ON_THIS_MACHINE
    return remedies.get(cause, UNKNOWN_CAUSE).format(
        job=job, n=f" -n {namespace}" if namespace else ""
    )
