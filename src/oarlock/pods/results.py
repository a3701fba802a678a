"""Puts the working directory of a job with shipped code on the volume that the job names."""

from oarlock.model import results
from oarlock.model.podspec import add_env, every_container
from oarlock.model.results import CODE, CODE_VOLUME, NO_RESULTS, OWN_CLAIMS
from .draft import PodDraft

# The volumes whose files Kubernetes may give to a pod's fsGroup, and nobody will mind.
_HARMLESS = {"name", "emptyDir", "configMap", "downwardAPI", "projected", "hostPath"}


def keep_results(draft: PodDraft) -> None:
    job, main = draft.job, draft.main_container
    if not (volume := results.code_volume(draft.spec)):
        return
    choice = job.settings.results
    if choice in (None, NO_RESULTS):
        add_env(main, {results.LOG_VARIABLE: ""})
        return
    is_own = choice == OWN_CLAIMS
    if is_own:
        _let_any_user_write(draft)
    volume.pop("emptyDir", None)
    claim = results.own_claim_name(job, draft.replica) if is_own else choice
    _use_claim(draft, str(claim))
    log = f"{CODE}/{results.LOGS}/{draft.replica}/{draft.attempt}.log"
    env = {results.FOLDER_VARIABLE: CODE, results.LOG_VARIABLE: log}
    if not is_own or (len(job.replicas) == 1 and not job.resizable):
        env[results.SHARED_VARIABLE] = "true"
    add_env(main, env)


def use_entrypoint(draft: PodDraft) -> None:
    """Last, so that the entry point runs all that was put before the command."""
    main = draft.main_container
    if draft.job.settings.entrypoint and main.get("command"):
        main["args"] = [*main.pop("command"), *main.get("args", ())]


def _use_claim(draft: PodDraft, claim: str) -> None:
    """A pod that lists one claim twice never starts, so a volume that has it is used again."""
    volumes, source = draft.spec["volumes"], {"claimName": claim}
    ours = results.code_volume(draft.spec)
    assert ours
    same = next((v for v in volumes if v.get("persistentVolumeClaim") == source), ours)
    same["persistentVolumeClaim"] = source
    if same is not ours:
        ours["emptyDir"] = {}
    folder = results.folder_name(draft.job.name, draft.job.uid)
    for container in every_container(draft.spec):
        for mount in container.get("volumeMounts", ()):
            if mount["name"] == CODE_VOLUME:
                mount.update(name=same["name"], subPath=folder)


def _let_any_user_write(draft: PodDraft) -> None:
    """A new disk belongs to root, and an image may run as anybody.

    An fsGroup would also change the owner of the files on the pod's other claims.
    """
    group = draft.config.unprivileged_user
    if group is not None and all(volume.keys() <= _HARMLESS for volume in draft.spec["volumes"]):
        security = draft.spec.setdefault("securityContext", {})
        if "fsGroup" not in security:
            security.update(fsGroup=group, fsGroupChangePolicy="OnRootMismatch")
