"""What to do with a file whose workload is of a kind that Oarlock does not run."""

from collections.abc import Iterator

from oarlock.kinds.registry import kind_of
from oarlock.model.job import Json
from oarlock.model.text import one_line

_AS_A_COMMAND = "give its command to `oarlock run --nodes N -- COMMAND`"
_BY_KUBERAY = "Ray needs KubeRay to run it: apply it with kubectl"
_SERVES = "that keeps servers running, and never ends: apply it with kubectl"
_ADVICE = {
    ("ray.io", "RayJob"): _BY_KUBERAY,
    ("ray.io", "RayCluster"): _BY_KUBERAY,
    ("ray.io", "RayService"): _BY_KUBERAY,
    ("batch", "Job"): "Kubernetes runs a Job by itself. To restart its pods as a group, make it"
    f" the template of a JobSet, with completionMode: Indexed; or {_AS_A_COMMAND}",
    ("batch", "CronJob"): "Kubernetes runs a CronJob by itself: apply it with kubectl",
    ("", "Pod"): f"apply a bare Pod with kubectl, or {_AS_A_COMMAND}",
    ("apps", "Deployment"): _SERVES,
    ("apps", "StatefulSet"): _SERVES,
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): _SERVES,
    ("sparkoperator.k8s.io", "SparkApplication"): "Spark's operator runs that: use kubectl",
    ("argoproj.io", "Workflow"): "Argo Workflows runs that: use `argo submit`",
    ("trainer.kubeflow.org", "TrainingRuntime"): "add a TrainJob whose runtimeRef names it",
    ("trainer.kubeflow.org", "ClusterTrainingRuntime"): "add a TrainJob whose runtimeRef names it",
}


def advice_on(obj: Json) -> str | None:
    for path, inner in _nested(obj.get("spec"), "spec"):
        where = f"it has a {one_line(inner['kind'], 60)} at {one_line(path, 120)}"
        if kind_of(inner):
            return (
                f"{where}. To run that alone, move it to a file of its own. On a cluster, apply"
                " this file with kubectl: its controller creates the job, and Oarlock runs it"
            )
        if advice := _ADVICE.get(_type(inner)):
            return f"{where}, and {advice}"
    return _ADVICE.get(_type(obj))


def _type(obj: Json) -> tuple[str, str]:
    return obj["apiVersion"].rpartition("/")[0], obj["kind"]


def _nested(value: object, path: str) -> Iterator[tuple[str, Json]]:
    """The whole objects inside another, as in an AppWrapper or a Katib Experiment."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _nested(item, f"{path}[{index}]")
    elif isinstance(value, dict):
        if "spec" in value and all(isinstance(value.get(k), str) for k in ("apiVersion", "kind")):
            yield path, value
        for key, item in value.items():
            yield from _nested(item, f"{path}.{key}")
