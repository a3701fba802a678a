"""What to do next, for a job that was typed as flags and so has no manifest to edit."""

from oarlock.client.read.remedies import remedy
from oarlock.client.source.carried import INIT_CONTAINER
from oarlock.model.cause import Cause
from oarlock.model.job import FROM_FLAGS, Json

_RESTART = "The program is not at fault. Save checkpoints on a --volume, and give --max-restarts:"
_RESTART += " this kind of loss then restarts the job, and is not counted."

IN_FLAGS = {
    Cause.IMAGE_PULL: "Check the name and tag of --image, and that it was pushed. For a private"
    " registry, add imagePullSecrets to the namespace's default service account.",
    Cause.UNSCHEDULABLE: "Compare --gpus, --cpu, --memory and --node-selector with"
    " `kubectl describe nodes`. Ask for less, or add nodes; the job starts once there is room.",
    Cause.MISSING_OBJECT: "Create the missing object in the job's namespace, and the job goes on"
    " by itself. If the name is wrong, correct --secret or --volume and submit it again.",
    Cause.REFUSED: "Meet the rule that the message quotes, with --cpu and --memory if it asks for"
    " those. For other fields, start a manifest with `oarlock render --job`.",
    Cause.OUT_OF_MEMORY: "Raise --memory, or use smaller batches or fewer data loader workers.",
    Cause.GPU_OUT_OF_MEMORY: "Use a smaller batch with gradient accumulation, mixed precision or"
    " activation checkpointing, or shard the model. --memory does not change the GPU's memory.",
    Cause.OUT_OF_STORAGE: "Write large files to a --volume.",
    Cause.RETRIES_USED: "If the failures were transient, run it with a higher --max-restarts.",
    Cause.NODE_RESTARTED: _RESTART,
    Cause.EVICTED: _RESTART,
    Cause.DELETED: "Somebody or something deleted the pod: see `kubectl get events{n}`. With"
    " --max-restarts the job restarts, and that is not counted.",
}

# By the cause that the init container of --code and --requirements gives.
FOR_SETUP = {
    Cause.INIT_FAILED: "If a requirement failed, correct its line in the --requirements file;"
    " `oarlock logs {job}` has pip's output. With no route to PyPI, name a mirror with"
    " -e PIP_INDEX_URL, or list wheels that lie in the folder.",
    Cause.INIT_RUNNING: "Wait: the job's --requirements are being installed, as"
    " `oarlock logs {job} -f` shows. An image that has them starts sooner.",
}


def fitting_remedy(
    job: Json, cause: Cause, message: str, job_arg: str, namespace: str | None
) -> str:
    """`message` is the one that tells of the cause."""
    from_flags = FROM_FLAGS in (job["metadata"].get("labels") or {})
    own = FOR_SETUP if INIT_CONTAINER in message else {}
    if text := own.get(cause) or (from_flags and IN_FLAGS.get(cause)):
        return text.format(job=job_arg, n=f" -n {namespace}" if namespace else "")
    return remedy(cause, job_arg, namespace)
