"""Random jobs of every kind and policy, for the simulator."""

from tests.support.manifests import KUBEFLOW, kubeflow_job, mpi_v2_job, role, task, volcano_job
from tests.support.replicated import jobset, replicated, staged_runtime, trainjob

_SHAPES = [
    ("PyTorchJob", {"Master": 1, "Worker": 2}, {}),
    ("PyTorchJob", {"Worker": 3}, {}),
    ("PyTorchJob", {"Worker": 3}, {"elasticPolicy": {"minReplicas": 2, "maxReplicas": 12}}),
    ("TFJob", {"Worker": 2}, {"successPolicy": "AllWorkers"}),
    ("TFJob", {"Chief": 1, "PS": 1, "Worker": 2, "Evaluator": 1}, {}),
    ("TFJob", {"PS": 1, "Worker": 2}, {"enableDynamicWorker": True}),
    ("MXJob", {"Scheduler": 1, "Server": 1, "Worker": 2}, {"jobMode": "MXTrain"}),
    ("XGBoostJob", {"Master": 1, "Worker": 2}, {}),
    ("PaddleJob", {"Master": 1, "Worker": 2}, {}),
    ("JAXJob", {"Worker": 3}, {}),
    ("MPIJob", {"Launcher": 1, "Worker": 2}, {}),
]
# The objects that a job may name.
REFERENCED = [staged_runtime(failurePolicy={"maxRestarts": 2})]
_ACTIONS = ["RestartJob"] * 3 + [
    "RestartTask",
    "RestartPod",
    "AbortJob",
    "TerminateJob",
    "CompleteJob",
]
_MATCHES = [
    {"event": "PodFailed"},
    {"event": "PodEvicted"},
    {"event": "TaskCompleted"},
    {"event": "TaskFailed"},
    {"event": "*"},
    {"events": ["PodFailed", "PodEvicted"]},
    {"exitCode": 7},
    {"event": "PodPending", "timeout": "4s"},
]


def random_job(random):
    draw = random.choices([_kubeflow, _volcano, _jobset, _trainjob, _mpi_v2], [10, 5, 2, 2, 1])[0]
    manifest = draw(random)
    manifest["metadata"] |= {"namespace": "default", "uid": "job-uid"}
    settings = _some(random, node_timeout=["10s", "90s"], placement_timeout=["8s"])
    # Agents would report for ever in a job that never ends.
    if random.random() < 0.5 and "Always" not in str(manifest):
        settings |= random.choice(
            [{"agent": "true"}, {"hang_timeout": "15s"}, {"hang_timeout": "auto"}]
        )
        settings["stall_after"] = "15s"
    return _annotate(manifest, settings)


def _kubeflow(random):
    kind, sizes, spec = random.choice(_SHAPES)
    restart = random.choice(["OnFailure"] * 4 + ["ExitCode", "ExitCode", "Never", "Always"])
    roles = {
        name: role(size, restart=restart, container=KUBEFLOW[kind][1])
        for name, size in sizes.items()
    }
    if random.random() < 0.3:
        for spec_of_role in roles.values():
            spec_of_role["template"]["spec"]["containers"].append({"name": "helper", "image": "i"})
    policy = _some(
        random,
        backoffLimit=[0, 1, 3],
        activeDeadlineSeconds=[30, 500],
        ttlSecondsAfterFinished=[0, 60],
        cleanPodPolicy=["None", "Running", "All"],
    )
    manifest = kubeflow_job(kind, "job", roles, spec=spec, **policy)
    scope, graces = (
        ["group", "replica"],
        {"finish_grace": ["0s", "3s"], "sidecar_grace": ["0s", "60s"]},
    )
    return _annotate(manifest, _some(random, restart_scope=scope, **graces))


def _mpi_v2(random):
    return mpi_v2_job("job", **_some(random, backoffLimit=[0, 2], cleanPodPolicy=["None", "All"]))


def _jobset(random):
    job = _some(random, backoffLimit=[0, 2])
    pod = {"restartPolicy": "Never"}
    after = random.choice([None, None, {"leader": "Ready"}, {"leader": "Complete"}])
    jobs = [
        replicated("leader", job=job, pod=pod),
        replicated("worker", 2, job=job, pod=pod, after=after),
    ]
    rules = _some(random, rules=[[{"action": "FailJobSet", "targetReplicatedJobs": ["leader"]}]])
    success = _some(random, successPolicy=[{"operator": "Any", "targetReplicatedJobs": ["worker"]}])
    failure = {"maxRestarts": random.choice([0, 1, 3]), **rules}
    return jobset(*jobs, name="job", failurePolicy=failure, **success)


def _trainjob(random):
    runtime = random.choice(["torch-distributed", "own"])
    return trainjob(2, runtime, name="job", trainer={"command": ["python", "train.py"]})


def _annotate(manifest, settings):
    named = {f"oarlock/{name.replace('_', '-')}": value for name, value in settings.items()}
    manifest["metadata"].setdefault("annotations", {}).update(named)
    return manifest


def _volcano(random):
    def policies():
        return [{**random.choice(_MATCHES), "action": random.choice(_ACTIONS)}]

    restart = random.choice(["Never", "Never", "Never", "OnFailure"])
    master = task("master", restart=restart, **_some(random, policies=[policies()]))
    worker = task("worker", 2, restart=restart, **_some(random, dependsOn=[{"name": ["master"]}]))
    spec = _some(random, maxRetry=[0, 2, 5], minAvailable=[1, 2], minSuccess=[1, 2])
    plugins = random.choice([{}, {"pytorch": []}])
    return volcano_job("job", [master, worker], policies=policies(), plugins=plugins, **spec)


def _some(random, **choices):
    return {key: random.choice(each) for key, each in choices.items() if random.random() < 0.3}
