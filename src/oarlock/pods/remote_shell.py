"""How an MPI launcher starts commands in its workers: with kubectl or ssh, or locally by itself."""

from pathlib import PurePosixPath

from oarlock.frameworks.mpi import KUBECTL
from oarlock.model.podspec import mount
from .draft import PodDraft


def deliver_kubectl(draft: PodDraft) -> None:
    shell = draft.workload.remote_shell
    if not shell or shell.ssh or draft.replica.role != shell.caller:
        return
    script = f'cp "$$(command -v kubectl)" {KUBECTL}'
    image = draft.job.settings.kubectl_image
    delivery = draft.add_init_container("kubectl-delivery", image, script)
    volume = {"name": "mpi-job-kubectl", "emptyDir": {}}
    mount(draft.spec, volume, [delivery, draft.main_container], str(PurePosixPath(KUBECTL).parent))


def idle_without_sshd(draft: PodDraft) -> None:
    """On one machine nobody logs in to a worker, and its sshd would open the user's own account."""
    shell = draft.workload.remote_shell
    worker = draft.main_container
    if shell and shell.ssh and draft.replica.role == shell.target:
        command = [*worker.get("command", ["sshd"]), *worker.get("args", ())]
        if any("ssh" in part for part in command):
            worker["command"], worker["args"] = ["sleep"], ["365d"]
            for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
                worker.pop(probe, None)


def stand_in_for_workers(draft: PodDraft) -> None:
    """On one machine the launcher forks the ranks, so it needs the workers' env and volumes."""
    shell = draft.workload.remote_shell
    if not shell or draft.replica.role != shell.caller or shell.target not in draft.job.roles:
        return
    launcher = draft.main_container
    worker_spec = draft.job.roles[shell.target].template["spec"]
    worker = worker_spec["containers"][0]
    volumes = {volume["name"]: volume for volume in worker_spec.get("volumes", ())}
    for mounted in worker.get("volumeMounts", ()):
        if volume := volumes.get(mounted["name"]):
            renamed = {**volume, "name": f"{shell.target}-{volume['name']}"}
            part = {key: mounted[key] for key in ("subPath", "subPathExpr") if key in mounted}
            mount(draft.spec, renamed, [launcher], mounted["mountPath"], **part)
    taken = {entry["name"] for entry in launcher["env"]}
    launcher["env"] += [dict(own) for own in worker.get("env", ()) if own["name"] not in taken]
    if "envFrom" in worker:
        launcher["envFrom"] = [*worker["envFrom"], *launcher.get("envFrom", ())]
