"""Jobs for the agent's tests, in both runtimes."""

from pathlib import Path

from tests.support.manifests import pytorch_job

PROGRAMS = Path(__file__).with_name("programs")


def annotated(job, **settings):
    annotations = {f"oarlock/{name.replace('_', '-')}": value for name, value in settings.items()}
    job["metadata"]["annotations"] = annotations
    return job


def containers(job):
    roles = job["spec"]["pytorchReplicaSpecs"].values()
    return [role["template"]["spec"]["containers"][0] for role in roles]


def training(folder, *plan, name="train", torchrun=False, nodes=3, steps=40, **settings):
    """Under torchrun, two nodes of two ranks. `plan` says what happens in each attempt."""
    spec = {"nprocPerNode": "2"} if torchrun else {}
    workers = 1 if torchrun else nodes - 1
    job = pytorch_job(name, workers, restart="OnFailure", spec=spec, backoffLimit=len(plan))
    for container in containers(job):
        launcher = "torchrun" if torchrun else "python"
        container["command"] = [
            launcher,
            str(PROGRAMS / "train.py"),
            str(folder),
            str(steps),
            *plan,
        ]
    return annotated(job, **settings)


def hanging(backend, case, pods=2, per_pod=2, **settings):
    job = pytorch_job("train", pods - 1, restart="Never")
    for container in containers(job):
        container["command"] = ["python", str(PROGRAMS / "hangs.py"), backend, str(per_pod), case]
    return annotated(job, **settings)


def marked_line(case, program="hangs.py"):
    """The line that the program marks for this case, if it marks one."""
    lines = enumerate((PROGRAMS / program).read_text().splitlines(), 1)
    return next((f"{program}:{n}" for n, line in lines if line.endswith(f"  # {case}")), "")
