from contextlib import suppress
from copy import deepcopy

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oarlock.kinds.registry import kind_of
from oarlock.lifecycle.rules import decide
from oarlock.model.cause import Cause, Obstacle
from oarlock.model.cluster import ClusterConfig
from oarlock.model.observation import Observation
from oarlock.model.problem import InvalidJob
from oarlock.model.state import State
from oarlock.pods.build import Builder
from tests.kinds.built import load
from tests.support.manifests import kubeflow_job, mpi_v2_job, pytorch_job, role, task, volcano_job

ROLES = "spec.pytorchReplicaSpecs"
RESTART = {"event": "PodFailed", "action": "RestartJob"}


def faults(manifest):
    with pytest.raises(InvalidJob) as caught:
        load(manifest)
    return [each for each in caught.value.problems if not each.warning]


def pytorch(**roles):
    return kubeflow_job("PyTorchJob", "j", roles)


def annotated(manifest, **settings):
    manifest["metadata"]["annotations"] = {f"oarlock/{k}": v for k, v in settings.items()}
    return manifest


def policies(*each):
    return volcano_job(policies=list(each))


def test_every_problem_is_named_at_once():
    manifest = annotated(pytorch(Master=role(2), Worker=role(restart="Often")), typo="x")
    manifest["metadata"]["name"] = "Train"
    manifest["spec"] |= {"runPolicy": {"backoffLimit": -1}, "nprocPerNode": "many"}
    del manifest["spec"]["pytorchReplicaSpecs"]["Worker"]["template"]["spec"]["containers"][0][
        "image"
    ]
    assert {each.field for each in faults(manifest)} == {
        "metadata.name",
        "metadata.annotations.oarlock/typo",
        "spec.nprocPerNode",
        "spec.runPolicy.backoffLimit",
        f"{ROLES}.Master.replicas",
        f"{ROLES}.Worker.restartPolicy",
        f"{ROLES}.Worker.template.spec.containers[0].image",
    }


# fmt: off
ONE_MISTAKE = [
    (pytorch_job(""), "metadata.name", "is required"),
    (pytorch_job(7), "metadata.name", "string"),
    (pytorch_job("1st"), "metadata.name", "start it with a letter"),
    (pytorch_job("a.b"), "metadata.name", "lower-case letters"),
    (pytorch_job("j" * 54, workers=11), "metadata.name", "53 or fewer"),
    (pytorch_job(workers=50_000), ROLES, "at most 50000"),
    (pytorch_job(spec={"backoffLimit": 1}), "spec.backoffLimit", "runPolicy"),
    (pytorch_job(managedBy="other"), "spec.runPolicy.managedBy", "multikueue"),
    (pytorch_job(spec={"nprocPerNode": 2}), "spec.nprocPerNode", "string"),
    (pytorch_job(workers=0, spec={"elasticPolicy": {}}), ROLES, "needs a Worker"),
    (pytorch_job(spec={"elasticPolicy": {"minReplicas": 3, "maxReplicas": 2}}),
     "spec.elasticPolicy.minReplicas", "above maxReplicas"),
    (pytorch_job(spec={"nprocPerNode": "2", "elasticPolicy": {"nProcPerNode": 2}}),
     "spec.elasticPolicy.nProcPerNode", "deprecated"),
    (pytorch(), ROLES, "needs a Master or Worker"),
    (pytorch(Mastr=1), f"{ROLES}.Mastr", "did you mean Master?"),
    (pytorch(worker=1), f"{ROLES}.worker", "did you mean Worker?"),
    (pytorch(Master="one"), f"{ROLES}.Master", "mapping"),
    (pytorch(Master={}), f"{ROLES}.Master.template", "is required"),
    (pytorch(Master={"template": "x"}), f"{ROLES}.Master.template", "mapping"),
    (pytorch(Master=role(container="main")), f"{ROLES}.Master.template.spec.containers", '"main"'),
    (kubeflow_job("TFJob", "j", {"Chief": 1, "Master": 1}), "spec.tfReplicaSpecs", "keep one"),
    (kubeflow_job("XGBoostJob", "j", {"Worker": 1}), "spec.xgbReplicaSpecs", "needs a Master"),
    (kubeflow_job("MPIJob", "j", {"Worker": 1}), "spec.mpiReplicaSpecs", "needs a Launcher"),
    (kubeflow_job("MXJob", "j", {"Worker": 1}), "spec.jobMode", "required"),
    (annotated(pytorch_job(), suspend="true"), "metadata.annotations.oarlock/suspend", "runPolicy"),
    (annotated(pytorch_job(), **{"finish-grace": "9"}), "oarlock/finish-grace", "duration"),
    (volcano_job(tasks=[]), "spec.tasks", "at least one task"),
    (volcano_job(7), "metadata.name", "string"),
    (volcano_job("j" * 60, [task("w", 11)]), "metadata.name", "58 or fewer"),
    (volcano_job(tasks=[task("a"), task("a")]), "spec.tasks[0].name", "two tasks"),
    (volcano_job(tasks=[task("a", minAvailable=2)]), "spec.tasks[0].minAvailable", "above"),
    (volcano_job(tasks=[task("master", "1", minAvailable=1)], plugins={"pytorch": []}),
     "spec.tasks[0].replicas", "number"),
    (volcano_job(tasks=[task("a", template=[])]), "spec.tasks[0].template", "mapping"),
    (volcano_job(tasks=[task("a", dependsOn={"name": ["b"]})]), "dependsOn.name", 'no task "b"'),
    (volcano_job(tasks=[task("a", dependsOn={"name": ["a"]})]), "spec.tasks", "cycle"),
    (volcano_job(tasks=[task("a", partitionPolicy={})]), "partitionPolicy", "not supported"),
    (volcano_job(networkTopology={}), "spec.networkTopology", "not supported"),
    (volcano_job(minAvailable=4), "spec.minAvailable", "above the 3 replicas"),
    (volcano_job(volumes=[{"mountPath": "/a"}]), "spec.volumes[0]", "volumeClaim"),
    (volcano_job(plugins={"ray": []}), "spec.plugins.ray", "not supported"),
    (volcano_job(plugins={"svc": ["--fast"]}), "spec.plugins.svc[0]", "--fast is not supported"),
    (volcano_job(plugins={"pytorch": ["--port=0"]}), "spec.plugins.pytorch[0]", "1 to 65535"),
    (volcano_job(tasks=[task("a")], plugins={"pytorch": []}), "plugins.pytorch", "--master=TASK"),
    (volcano_job(tasks=[task("a")], plugins={"pytorch": ["--mastr=a"]}), "[0]", "mean --master?"),
    (policies({**RESTART, "action": "ResumeJob"}), "spec.policies[0].action", "not supported"),
    (policies({**RESTART, "event": "Unknown"}), "spec.policies[0].event", "not supported"),
    (policies({**RESTART, "exitCode": 1}), "spec.policies[0]", "exactly one"),
    (policies({**RESTART, "timeout": "soon"}), "spec.policies[0].timeout", "duration"),
    (policies({"event": "PodFailed"}), "spec.policies[0].action", "is required"),
    (policies({"event": "PodFailed", "acton": "AbortJob"}), "[0].acton", "did you mean action?"),
    (policies({"exitCode": "3", "action": "AbortJob"}), "spec.policies[0].exitCode", "number"),
    (policies({"exitCode": 0, "action": "AbortJob"}), "spec.policies[0].exitCode", "cannot be 0"),
    (policies(RESTART, RESTART), "spec.policies[1]", "second policy"),
    (policies(RESTART, {**RESTART, "event": "*"}), "spec.policies", "beside other events"),
]
# fmt: on


@pytest.mark.parametrize(("manifest", "field", "words"), ONE_MISTAKE)
def test_one_mistake_is_one_problem(manifest, field, words):
    (problem,) = faults(manifest)
    assert problem.field.endswith(field)
    assert words in problem.message


@pytest.mark.parametrize(
    ("manifest", "words"),
    [
        (kubeflow_job("TFJob", "j", {"worker": 1}), "Kueue counts no pods"),
        (pytorch(Master=role(restartPolicy="Never")), "is ignored"),
        (pytorch_job(cleanPodPolicy="Some"), "None, Running or All"),
        (kubeflow_job("PaddleJob", "j", {"Worker": 1}, spec={"elasticPolicy": {}}), "no effect"),
        (volcano_job(tasks=[task("a", None)]), "runs no pod"),
    ],
)
def test_what_is_only_a_warning(manifest, words):
    (warning,) = load(manifest).warnings
    assert words in warning.message


def test_the_agent_needs_a_command_except_in_a_worker_that_only_waits():
    manifest = mpi_v2_job()
    manifest["metadata"]["annotations"] = {"oarlock/agent": "true"}
    assert not load(manifest).warnings

    launcher = manifest["spec"]["mpiReplicaSpecs"]["Launcher"]
    del launcher["template"]["spec"]["containers"][0]["command"]
    (warning,) = load(manifest).warnings
    assert "Launcher" in warning.field
    assert "has no `command`, which the agent needs" in warning.message


def _rich_manifests():
    policy = {"backoffLimit": 1, "schedulingPolicy": {"minResources": {"cpu": 1}, "queue": "q"}}
    elastic = {"elasticPolicy": {"minReplicas": 1, "rdzvConf": [{"key": "k"}], "metrics": [{}]}}
    worker = task("worker", 2, dependsOn={"name": ["master"]}, policies=[RESTART], minAvailable=1)
    volcano = volcano_job(
        tasks=[task("master"), worker],
        plugins={"pytorch": ["--port=1"], "mpi": [], "env": []},
        policies=[{"exitCode": 3, "action": "AbortJob", "timeout": "1s"}],
        volumes=[{"mountPath": "/a", "volumeClaim": {}}],
    )
    manifests = [
        annotated(pytorch_job(spec=elastic, **policy), **{"finish-grace": "1s"}),
        kubeflow_job("TFJob", "j", {"PS": 1, "Worker": 1}, spec={"enableDynamicWorker": True}),
        kubeflow_job("MXJob", "j", {"Scheduler": 1, "Worker": 1}, spec={"jobMode": "MXTrain"}),
        kubeflow_job("MPIJob", "j", {"Launcher": 1, "Worker": 1}, spec={"mainContainer": "mpi"}),
        volcano,
    ]
    for manifest in manifests:
        for holder, key in list(_places(manifest)):
            if key == "containers":
                holder["securityContext"] = {"runAsNonRoot": True}
                holder["volumes"] = [{"name": "v", "emptyDir": {}}]
                holder[key][0] |= {
                    "env": [{"name": "RANK", "value": "0"}],
                    "ports": [{"containerPort": 80}],
                    "resources": {"limits": {"cpu": 1}},
                    "volumeMounts": [{"name": "v", "mountPath": "/v"}],
                }
    return manifests


def _places(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from _places(value[key])


RICH = _rich_manifests()
ODD = [
    None,
    True,
    0,
    -1,
    3,
    2**63,
    0.5,
    "",
    "x",
    "*",
    "Master",
    "\x1b",
    [],
    [None],
    ["x"],
    [{}],
    {},
]


@settings(max_examples=400, derandomize=True, database=None, deadline=None)
@given(st.sampled_from(RICH), st.randoms(use_true_random=True), st.integers(1, 3))
def test_no_mutation_causes_anything_but_a_refusal(original, random, mutations):
    kind, manifest = kind_of(original), deepcopy(original)
    for _ in range(mutations):
        holder, key = random.choice(list(_places(manifest)))
        value = holder.pop(key) if random.random() < 0.3 else None
        if isinstance(holder, dict) and value is not None:
            holder[random.choice([f"{key}s", "name", "Worker"])] = value
        elif value is None:
            with suppress(IndexError):
                holder[key] = deepcopy(random.choice(ODD))
    try:
        workload = kind.load(manifest)
        job = workload.job
        orjson.dumps(list(Builder(workload, ClusterConfig(gang_scheduler="volcano")).everything()))
    except InvalidJob as refusal:
        assert str(refusal)
        # The API server sees to it that a stored job has these.
        manifest["metadata"] = original["metadata"]
        if not isinstance(manifest.get("spec"), dict):
            manifest["spec"] = {}
        job = kind.load_blocked(manifest, Obstacle(Cause.INVALID, str(refusal)))
    assert kind.status(manifest, job, decide(job, State(), Observation(), 1.0), 1.0)


def test_a_queued_job_with_a_role_that_kueue_would_not_count_is_refused():
    job = kubeflow_job("TFJob", "j", {"worker": 1})
    job["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "q"}
    (problem,) = faults(job)
    assert not problem.warning and "Kueue counts no pods for it: write Worker" in problem.message
