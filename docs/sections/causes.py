"""Every cause that `oarlock why` can give, with its meaning and its advice."""

from docs.sections.markdown import code, table
from oarlock.client.read.remedies import REMEDIES

MEANINGS = {
    "Invalid": "The manifest has errors, or the API server rejected an object made from it.",
    "NodeUnreachable": "Kubernetes has lost contact with a node that has some of the job's pods.",
    "NoReplicas": "A Volcano Job is scaled to zero.",
    "GpuOutOfMemory": "A rank could not allocate memory on its GPU.",
    "OutOfStorage": "The kubelet evicted a pod for passing its own limit on local storage.",
    "SidecarFailed": "A container beside the training container exited with an error.",
    "LeftEarly": "A rank exited with 0 while its peers still needed it.",
    "PeerLost": "A rank lost its connection to a peer, and nothing shows which one failed.",
    "PeerTimeout": "Ranks timed out in a collective that another rank never entered.",
    "Stalled": "No rank has made a step, a collective or any output for too long.",
    "RestartRequested": "Somebody ran `oarlock restart`.",
    "NoPython": "The agent could not start, since the image has no Python 3.8 or later.",
    "NodeRestarted": "A pod's node was rebooted or shut down.",
    "NodeRejected": "The kubelet refused to run a pod that was assigned to its node.",
    "NodeUnhealthy": "A pod's node shows a health signal, such as a GPU error.",
    "PartlyPlaced": "Only part of the pods found room, so the job gave them up for now.",
    "NeverMet": "A local run succeeded, but its PyTorch replicas never connected to each other.",
    "CutShort": "The job succeeded, but a replica or a sidecar had not finished.",
    "StuckTerminating": "A deleted pod is still there well after its grace period.",
    "Quota": "A ResourceQuota does not allow one of the job's pods or other objects.",
    "Refused": "The API server denied a create request, as Pod Security or a webhook may.",
    "MissingObject": "A pod needs a ConfigMap, Secret, PVC or other object that does not exist.",
    "ImagePull": "The kubelet cannot pull a container's image.",
    "GangNotAdmitted": "The gang scheduler has not admitted the job's PodGroup.",
    "Unschedulable": "The scheduler finds no node for a pod.",
    "CrashLoop": "A container keeps exiting, and the kubelet restarts it in place.",
    "InitContainerRunning": "An init container from the pod template has not finished.",
    "Starting": "Pods are being created or scheduled, or their containers are starting.",
    "WaitingForPeer": "A replica is held back until another, such as the master, has started.",
    "Crashed": "A training container exited with an error, or could not start.",
    "InitContainerFailed": "An init container exited with an error.",
    "OutOfMemory": "A container was OOMKilled.",
    "Evicted": "A pod was evicted or preempted, or lost its node.",
    "Deleted": "A pod was deleted, and not by Oarlock.",
    "Resized": "The replica counts of a job that is not elastic were changed.",
    "Suspended": "A user or Kueue has suspended the job, so it has no pods.",
    "Policy": "An entry in a Volcano Job's `policies` ended the attempt.",
    "DeadlineExceeded": "The job was active for longer than activeDeadlineSeconds.",
    "RetriesUsedUp": "A replica failed, and the job has no retries left.",
    "Aborted": "A Volcano Job was stopped by AbortJob.",
    "Terminated": "A Volcano Job was ended by TerminateJob.",
    "Interrupted": "A local run was stopped by Ctrl-C or another signal.",
    "Training": "The replicas are running.",
    "Finishing": "The replicas that decide success have finished, and others still run.",
    "Completed": "The job succeeded.",
    "NoOperator": "The job has no status, the operator's Lease has expired, or a suspend or"
    " resume has gone unanswered.",
    "ManagedElsewhere": "spec.runPolicy.managedBy names another controller.",
    "RivalController": "Another controller acts on the job, so Oarlock leaves it alone.",
    "Abandoned": "The process of a local run died before it stored a result.",
}


def advice():
    rows = [
        (code(cause), MEANINGS[cause], remedy.format(job="JOB", n=""))
        for cause, remedy in REMEDIES.items()
    ]
    return table(["Cause", "What it means", "What to do"], rows)
