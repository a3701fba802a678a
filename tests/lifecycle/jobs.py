"""Random jobs of every kind and policy, for the simulator."""

from tests.support.manifests import KUBEFLOW, kubeflow_job, role, task, volcano_job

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
    return _volcano(random) if random.random() < 0.35 else _kubeflow(random)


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
    settings = _some(
        random, **{"restart-scope": ["group", "replica"], "finish-grace": ["0s", "3s"]}
    )
    settings |= _some(random, **{"sidecar-grace": ["0s", "60s"], "node-timeout": ["10s", "90s"]})
    manifest["metadata"]["annotations"] = {f"oarlock/{key}": v for key, v in settings.items()}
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
