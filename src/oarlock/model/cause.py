"""The one table of causes: why a job is where it is, what follows from that, and what to do."""

from enum import Flag, StrEnum, auto
from typing import NamedTuple, Self


class Trait(Flag):
    NONE = 0
    # Somebody has to act, so the cause is stored at once and gets a Warning event.
    NEEDS_FIXING = auto()
    # The cluster ended the attempt, and not the program.
    DISRUPTION = auto()
    # Later pods avoid the node: at once after its own fault, and after a second crash that may be.
    NODE_FAULT = auto()
    CRASH = auto()
    # It will happen again, so more retries are no remedy.
    RECURS = auto()
    # The survivors may be blocked in a collective. Agents soon end those that save nothing.
    STRANDS_PEERS = auto()
    # The next attempt cannot restart in place.
    NEW_PODS = auto()
    # The record names the replica that others waited for, which has not failed itself.
    BLAMES_PEER = auto()
    # Only victims were seen, so news of a node or an eviction refunds the retry.
    UNEXPLAINED = auto()
    # The attempt ended with no failure.
    PLANNED = auto()
    # The cause says only that the job stopped. What went wrong is in the last attempt's record.
    OUTCOME = auto()
    # The job waits for room in the cluster.
    NOT_PLACED = auto()
    # Nothing is wrong: a step of every run that is not worth a line, or one that is.
    ROUTINE = auto()
    EXPECTED = auto()
    # Nothing updates the status any more.
    STALE = auto()


class About(NamedTuple):
    """In a remedy, {job} is how the commands name the job, and {n} is kubectl's namespace flag."""

    traits: Trait
    meaning: str
    remedy: str
    # Where the remedy differs: in a local run, for a job that was typed as flags, and in the init
    # container of --code and --requirements.
    local: str = ""
    flags: str = ""
    setup: str = ""


_SURVIVE_DISRUPTION = (
    "The program is not at fault. Save checkpoints: unless it has --no-requeue, the job restarts"
    " after this kind of loss, and that is not counted."
)
_MEET = (
    "To train one model, have the script call init_process_group, or start it with torchrun and"
    " without --standalone. Lightning needs num_nodes, and Hugging Face's Trainer one GPU for each"
    " process or use_cpu=True."
)
# fmt: off
_UNKNOWN = About(Trait.NONE,
    "A later release stored it.",
    "This release of Oarlock does not know that cause. Go by the message and `oarlock logs {job}`,"
    " or upgrade Oarlock for advice.")


class Cause(StrEnum):
    """The values are stored in jobs' statuses, so they never change."""

    about: About

    def __new__(cls, value: str, about: About = _UNKNOWN) -> Self:
        cause = str.__new__(cls, value)
        cause._value_, cause.about = value, about
        return cause

    @classmethod
    def _missing_(cls, value: object) -> Self | None:
        """A command can be older than its operator, so an unknown cause is shown as it is."""
        if not (isinstance(value, str) and value.isalnum()):
            return None
        unknown = str.__new__(cls, value)
        unknown._name_ = unknown._value_ = value
        unknown.about = _UNKNOWN
        return unknown

    def has(self, trait: Trait) -> bool:
        """Whether it has this trait, or any of these."""
        return bool(trait & self.about.traits)

    # What a job waits for. A job that waits for several things reports the first of this list.
    INVALID = "Invalid", About(Trait.NEEDS_FIXING,
        "The manifest has errors, or the API server rejected an object made from it.",
        "Fix the fields that the message names, check the file with `oarlock validate FILE`, and"
        " submit it again.")
    NODE_UNREACHABLE = "NodeUnreachable", About(
        Trait.NEEDS_FIXING | Trait.DISRUPTION | Trait.NODE_FAULT | Trait.STRANDS_PEERS,
        "Kubernetes has lost contact with a node that has some of the job's pods.",
        "The program is not at fault. If the node is gone for good, run `kubectl delete node NODE`."
        " To have Oarlock give up on such a node by itself, set the annotation"
        " oarlock/node-timeout; a node that is only cut off may still write checkpoints.")
    STUCK_TERMINATING = "StuckTerminating", About(Trait.NEEDS_FIXING,
        "A deleted pod is still there well after its grace period.",
        "If the message names a finalizer, repair the controller that set it, or remove it with"
        " `kubectl edit pod POD{n}`. Otherwise check the pod's node, and if that is gone for good,"
        " run `kubectl delete pod POD{n} --force`.")
    QUOTA = "Quota", About(Trait.NEEDS_FIXING | Trait.NOT_PLACED,
        "A ResourceQuota does not allow one of the job's pods or other objects.",
        "See what is in use with `kubectl describe quota{n}`. End other jobs, ask for less, or have"
        " the quota raised; the job then goes on by itself.")
    REFUSED = "Refused", About(Trait.NEEDS_FIXING,
        "The API server denied a create request, as Pod Security or a webhook may.",
        "Change the pod template so that it meets the rule that the message quotes, and submit the"
        " job again; or ask the cluster's administrator for an exception.",
        flags="Meet the rule that the message quotes, with --cpu and --memory if it asks for those."
        " For other fields, start a manifest with `oarlock render --job`.")
    MISSING_OBJECT = "MissingObject", About(Trait.NEEDS_FIXING,
        "A pod needs a ConfigMap, Secret, PVC or other object that does not exist.",
        "Create the missing object in the job's namespace, and the job goes on by itself. If the"
        " name is wrong, fix it and submit the job again.",
        local="Give `oarlock run` the file that holds the missing object.",
        flags="Create the missing object in the job's namespace, and the job goes on by itself. If"
        " the name is wrong, correct --secret or --volume and submit it again.")
    IMAGE_PULL = "ImagePull", About(Trait.NEEDS_FIXING,
        "The kubelet cannot pull a container's image.",
        "Check the image's name and tag, and that it was pushed. A private registry needs"
        " imagePullSecrets in the pod template.",
        flags="Check the name and tag of --image, and that it was pushed. For a private registry,"
        " add imagePullSecrets to the namespace's default service account.")
    GANG = "GangNotAdmitted", About(Trait.NEEDS_FIXING | Trait.NOT_PLACED,
        "The gang scheduler has not admitted the job's PodGroup.",
        "All replicas must fit at once. See the scheduler's reasons with `kubectl describe"
        " podgroups{n}`; free capacity, or ask for fewer or smaller replicas.")
    UNSCHEDULABLE = "Unschedulable", About(Trait.NEEDS_FIXING | Trait.NOT_PLACED,
        "The scheduler finds no node for a pod.",
        "Compare the requests, node selectors and tolerations with `kubectl describe nodes`. Ask"
        " for less, or add nodes; the job starts once there is room.",
        flags="Compare --gpus, --cpu, --memory and --node-selector with `kubectl describe nodes`."
        " Ask for less, or add nodes; the job starts once there is room.")
    CRASH_LOOP = "CrashLoop", About(Trait.NEEDS_FIXING | Trait.STRANDS_PEERS,
        "A container keeps exiting, and the kubelet restarts it in place.",
        "Read `oarlock logs {job}` and fix the error. With restartPolicy Always the container is"
        " restarted in place; OnFailure restarts the group.")
    INIT_RUNNING = "InitContainerRunning", About(Trait.NONE,
        "An init container from the pod template has not finished.",
        "See what the init container waits for with `oarlock logs {job}`. Training starts when it"
        " ends.",
        setup="Wait: the job's --requirements are being installed, as `oarlock logs {job} -f`"
        " shows. An image that has them starts sooner.")
    STARTING = "Starting", About(Trait.ROUTINE,
        "Pods are being created or scheduled, or their containers are starting.",
        "Wait: a large image can take minutes to pull. `oarlock logs {job} -f` shows the output as"
        " soon as there is any.",
        local="Wait. `oarlock logs {job} -f` shows the output as soon as there is any.")
    WAITING_FOR_PEER = "WaitingForPeer", About(Trait.ROUTINE,
        "A replica is held back until another, such as the master, has started.",
        "Wait for the replica that the message names; the others follow by themselves.")
    NO_REPLICAS = "NoReplicas", About(Trait.NONE,
        "A Volcano Job is scaled to zero.",
        "Give a task some replicas, or delete the job.")

    # What ends an attempt.
    CRASHED = "Crashed", About(Trait.CRASH | Trait.STRANDS_PEERS,
        "A training container exited with an error, or could not start.",
        "Fix the error of the replica that failed first: its peers' errors only follow from it."
        " `oarlock logs {job}` has the rest of the output.")
    INIT_FAILED = "InitContainerFailed", About(Trait.CRASH | Trait.STRANDS_PEERS,
        "An init container exited with an error.",
        "Fix the init container's command, or what it needs. `oarlock logs {job}` has its output.",
        setup="If a requirement failed, correct its line in the --requirements file; `oarlock logs"
        " {job}` has pip's output. With no route to PyPI, name a mirror with -e PIP_INDEX_URL, or"
        " list wheels that lie in the folder.")
    OUT_OF_MEMORY = "OutOfMemory", About(Trait.STRANDS_PEERS | Trait.RECURS,
        "A container was OOMKilled.",
        "Raise resources.limits.memory, or use smaller batches or fewer data loader workers. A"
        " volume with medium Memory counts towards the limit.",
        flags="Raise --memory, or use smaller batches or fewer data loader workers.")
    GPU_OUT_OF_MEMORY = "GpuOutOfMemory", About(Trait.STRANDS_PEERS | Trait.RECURS,
        "A rank could not allocate memory on its GPU.",
        "Use a smaller batch with gradient accumulation, mixed precision or activation"
        " checkpointing, or shard the model. resources.limits.memory does not change the GPU's"
        " memory.",
        flags="Use a smaller batch with gradient accumulation, mixed precision or activation"
        " checkpointing, or shard the model. --memory does not change the GPU's memory.")
    OUT_OF_SHARED_MEMORY = "OutOfSharedMemory", About(Trait.STRANDS_PEERS | Trait.RECURS,
        "A data loader or NCCL found /dev/shm full.",
        "A pod has 64 MiB of /dev/shm unless it mounts a volume there: mount an emptyDir with"
        " `medium: Memory`, or raise its sizeLimit. Fewer data loader workers need less.",
        local="Free or enlarge this machine's /dev/shm, or use fewer data loader workers.",
        flags="/dev/shm counts towards the job's memory: raise --memory, or use fewer data loader"
        " workers.")
    GPU_FAULT = "GpuFault", About(Trait.NODE_FAULT | Trait.STRANDS_PEERS | Trait.NEW_PODS,
        "A GPU or its link has failed, or the container has lost its GPUs.",
        "The program is not at fault, and a job that may restart moves off the node at no cost."
        " Tell the cluster's administrator.",
        local="The program is not at fault. See `nvidia-smi`, and `dmesg` for an Xid error.")
    OUT_OF_STORAGE = "OutOfStorage", About(Trait.RECURS,
        "The kubelet evicted a pod for passing its own limit on local storage.",
        "Raise the sizeLimit or ephemeral-storage limit that the message names, or write to a PVC.",
        flags="Write large files to a --volume.")
    SIDECAR_FAILED = "SidecarFailed", About(Trait.NEEDS_FIXING | Trait.CRASH,
        "A container beside the training container exited with an error.",
        "Read `oarlock logs {job} -c SIDECAR` and fix its error. Under restartPolicy OnFailure a"
        " sidecar that dies restarts the job.")
    LEFT_EARLY = "LeftEarly", About(Trait.STRANDS_PEERS | Trait.BLAMES_PEER,
        "A rank exited with 0 while its peers still needed it.",
        "Make every rank run the same number of steps and collectives. Uneven data shards and an"
        " early exit on one rank are the usual reasons.")
    PEER_LOST = "PeerLost", About(Trait.STRANDS_PEERS | Trait.UNEXPLAINED,
        "A rank lost its connection to a peer, and nothing shows which one failed.",
        "The replica that reported this is not the one that failed. Look for the rank whose output"
        " stops first in `oarlock logs {job}`, and at the network.")
    PEER_TIMEOUT = "PeerTimeout", About(
        Trait.STRANDS_PEERS | Trait.BLAMES_PEER | Trait.UNEXPLAINED,
        "Ranks timed out in a collective that another rank never entered.",
        "The ranks that timed out are not at fault. Look at what the rank that they waited for was"
        " doing in `oarlock logs {job}`. If it was only slow, raise the timeout of"
        " init_process_group.")
    STALLED = "Stalled", About(Trait.NEEDS_FIXING | Trait.STRANDS_PEERS,
        "No rank has made a step, a collective or any new output for too long.",
        "Look at the line that the message names; `oarlock stacks {job}` has every rank's stack."
        " `oarlock restart {job}` starts a new attempt, and the annotation oarlock/hang-timeout"
        " does so by itself. If the pause is normal, raise that or oarlock/stall-after.")
    RESTART_REQUESTED = "RestartRequested", About(Trait.NEW_PODS | Trait.PLANNED,
        "Somebody ran `oarlock restart`.",
        "Wait: the job starts again, and spends no retry.")
    IN_PLACE_FAILED = "InPlaceRestartFailed", About(
        Trait.NEW_PODS | Trait.PLANNED | Trait.STRANDS_PEERS,
        "An attempt that restarted in place failed or stalled before it got under way.",
        "Wait: the job gets new pods, at no cost. The last attempt may have left something in its"
        " containers, such as a lock file. If the failure is the program's own, it comes again.")
    NO_PYTHON = "NoPython", About(Trait.NEW_PODS | Trait.PLANNED,
        "The agent could not start, since the image has no whole Python 3.8 or later.",
        "The job goes on without the agent. To have it, put python3 on the image's PATH; to skip"
        ' this try, set the annotation oarlock/agent to "false".')
    NODE_RESTARTED = "NodeRestarted", About(
        Trait.DISRUPTION | Trait.NODE_FAULT | Trait.STRANDS_PEERS,
        "A pod's node was rebooted or shut down.",
        "The program is not at fault. Save checkpoints, and use restartPolicy OnFailure or"
        " ExitCode, under which the job restarts without spending a retry.",
        flags=_SURVIVE_DISRUPTION)
    NODE_REJECTED = "NodeRejected", About(Trait.NODE_FAULT,
        "The kubelet refused to run a pod that was assigned to its node.",
        "The kubelet's reason is in the message. Remove nodeName from the pod template or ask for"
        " less; otherwise have the administrator look at that node.")
    NODE_UNHEALTHY = "NodeUnhealthy", About(Trait.DISRUPTION | Trait.NODE_FAULT,
        "A pod's node shows a health signal, such as a GPU error.",
        "The program is not at fault, and the job moves off the node by itself. Tell the cluster's"
        " administrator.")
    PARTLY_PLACED = "PartlyPlaced", About(Trait.STRANDS_PEERS | Trait.NEW_PODS | Trait.NOT_PLACED,
        "Only part of the pods found room, so the job gave them up for now.",
        "Wait: the job tries again when there may be room for all of its pods. To start sooner, ask"
        " for less or use a higher priorityClassName.")
    EVICTED = "Evicted", About(Trait.DISRUPTION,
        "A pod was evicted or preempted, or lost its node.",
        "The program is not at fault. Save checkpoints, use restartPolicy OnFailure, and consider a"
        " higher priorityClassName.",
        flags=_SURVIVE_DISRUPTION)
    DELETED = "Deleted", About(Trait.DISRUPTION,
        "A pod was deleted, and not by Oarlock.",
        "Somebody or something deleted the pod: see `kubectl get events{n}`. With restartPolicy"
        " OnFailure the job restarts at no cost.",
        flags="Somebody or something deleted the pod: see `kubectl get events{n}`. Unless it"
        " has --no-requeue, the job restarts, and that is not counted.")
    RESIZED = "Resized", About(Trait.NEW_PODS | Trait.PLANNED,
        "The replica counts of a job that is not elastic were changed.",
        "Wait: the job restarts at its new size. Only an elastic job can change size without a"
        " restart.")
    SUSPENDED = "Suspended", About(Trait.NEW_PODS | Trait.PLANNED | Trait.EXPECTED,
        "A user or Kueue has suspended the job, so it has no pods.",
        "Run `oarlock resume {job}` to start it.",
        local="Remove the suspension from the manifest, and run it again.")
    POLICY = "Policy", About(Trait.NONE,
        "An entry in a Volcano Job's `policies` ended the attempt.",
        "One of the job's own policies did this. Change `policies` in the manifest if that is not"
        " what you want.")

    # What ends a job.
    DEADLINE = "DeadlineExceeded", About(Trait.NONE,
        "The job was active for longer than activeDeadlineSeconds.",
        "Raise or remove activeDeadlineSeconds, and run the job again. Time spent waiting for nodes"
        " or images counts too.",
        flags="Raise --time-limit, and run the job again. Time spent waiting for nodes or images"
        " counts too.")
    RETRIES_USED = "RetriesUsedUp", About(Trait.OUTCOME,
        "A replica failed, and the job has no retries left.",
        "If the failures were transient, raise backoffLimit (maxRetry in a Volcano Job) and run the"
        " job again.",
        local="If the failures were transient, run it with a higher --max-restarts.",
        flags="If the failures were transient, run it with a higher --max-restarts.")
    ABORTED = "Aborted", About(Trait.OUTCOME,
        "A Volcano Job was stopped by AbortJob.",
        "A policy with the action AbortJob, or a command, stopped the job. Fix what set it off,"
        " then delete the job and submit it again.",
        local="A policy with the action AbortJob stopped the job. Fix what set it off.")
    TERMINATED = "Terminated", About(Trait.OUTCOME,
        "A Volcano Job was ended by TerminateJob.",
        "A policy with the action TerminateJob, or a command, ended the job. Fix what set it off,"
        " then delete the job and submit it again.",
        local="A policy with the action TerminateJob ended it. Fix what set it off.")
    CANCELLED = "Cancelled", About(Trait.EXPECTED,
        "Somebody ran `oarlock cancel`.",
        "The job is kept until it is deleted. `oarlock logs {job}` has its output.")
    INTERRUPTED = "Interrupted", About(Trait.NONE,
        "A local run was stopped by Ctrl-C or another signal.",
        "Run the job again. Checkpoints in the run folder's volumes carry over if you name them"
        " with --map.")

    # No failure.
    TRAINING = "Training", About(Trait.ROUTINE,
        "The replicas are running.",
        "No replica has failed. Whether training advances shows in `oarlock logs {job} -f`.")
    FINISHING = "Finishing", About(Trait.EXPECTED,
        "The replicas that decide success have finished, and others still run.",
        "Wait. If those replicas never end by themselves, set the annotation oarlock/finish-grace"
        " to 0s; for a sidecar, oarlock/sidecar-grace.")
    COMPLETED = "Completed", About(Trait.EXPECTED,
        "The job succeeded.",
        "Nothing is wrong. `oarlock logs {job}` has the output.")
    CUT_SHORT = "CutShort", About(Trait.NONE,
        "The job succeeded, but a replica or a sidecar had not finished.",
        "Check that what the message names had nothing left to save. To wait longer, raise the"
        " annotation oarlock/finish-grace for a replica, or oarlock/sidecar-grace for a sidecar.")
    NEVER_MET = "NeverMet", About(Trait.NEEDS_FIXING,
        "The PyTorch replicas never connected to each other, so each trains a model of its own.",
        _MEET + ' If they are meant to train apart, set the annotation oarlock/independent to'
        ' "true".',
        flags=_MEET + " If they are meant to train apart, add --independent.")

    # What `oarlock why` finds by itself, since nothing runs that could store it.
    NO_OPERATOR = "NoOperator", About(Trait.STALE,
        "The job has no status, the operator's Lease has expired, or a suspend or resume has gone"
        " unanswered.",
        "Check the operator with `kubectl get pods -n kubeflow`, and that it watches this kind and"
        " namespace. To install it, run `oarlock manifests --image IMAGE | kubectl apply -f -`.")
    MANAGED_ELSEWHERE = "ManagedElsewhere", About(Trait.NONE,
        "spec.runPolicy.managedBy names another controller.",
        "Ask that controller, or remove spec.runPolicy.managedBy and submit the job again.")
    RIVAL = "RivalController", About(Trait.NONE,
        "Another controller acts on the job, so Oarlock leaves it alone.",
        "Stop one of the two operators. `oarlock doctor` names the other one.")
    ABANDONED = "Abandoned", About(Trait.STALE,
        "The process of a local run died before it stored a result.",
        "It was killed, or the machine went down. `oarlock logs {job}` shows how far it got; run"
        " the job again.")
# fmt: on


class Obstacle(NamedTuple):
    """Why a pod cannot start yet. `detail` names no replica, so all that share it make one line."""

    cause: Cause
    detail: str
    # The resources that the scheduler found too little of.
    lacks: frozenset[str] = frozenset()
