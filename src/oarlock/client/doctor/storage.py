"""Which storage the jobs of a namespace would get for their results."""

from oarlock.client.cluster.storage import SHARE_A_CLAIM, storage_of, why_unbound
from oarlock.kube.api import Api
from oarlock.model.results import MAX_OWN_CLAIMS
from oarlock.model.text import listed
from .survey import Level, Verdict

_TOPIC = "Results"


async def check_storage(api: Api, namespace: str) -> Verdict:
    claims, storage_class = await storage_of(api, namespace)
    names = [claim["metadata"]["name"] for claim in claims]
    jobs = f"In {namespace}, a job with --code"
    remedy = f"For one folder that lasts, {SHARE_A_CLAIM}."
    if len(claims) > 1:
        message = f"{jobs} needs --results, since {listed(names, 4)} are all labelled as default."
        return Verdict(Level.WARNING, _TOPIC, message, "Leave the label on one of them.")
    if claims:
        message = f"{jobs} gets a folder on the claim {names[0]}."
        if why := await why_unbound(api, claims[0]):
            return Verdict(Level.WARNING, _TOPIC, f"{message} {why}", remedy)
        if "ReadWriteMany" not in claims[0]["spec"]["accessModes"]:
            return Verdict(Level.WARNING, _TOPIC, f"{message} Nodes cannot share that.", remedy)
        return Verdict(Level.OK, _TOPIC, message)
    if storage_class:
        message = (
            f"{jobs} gets a claim of the class {storage_class} for each of up to {MAX_OWN_CLAIMS}"
            " replicas. Those are not shared, and are deleted with the job."
        )
    elif storage_class is None:
        message = f"{jobs} needs a default StorageClass, and you may not see whether there is one."
    else:
        message = f"{jobs} is refused, since there is no claim for it and no default StorageClass."
    return Verdict(Level.NOTE, _TOPIC, message, remedy)
