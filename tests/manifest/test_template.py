import copy
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kubernetes import client

from oarlock.manifest import read
from oarlock.manifest.schema.template import check_template, pod_schema, without_nulls
from oarlock.model.podspec import add_env, every_container, mount, pod_requests
from testbed.cluster import KUBERNETES
from tests.support.cost import calls_made

POD, CONTAINER = (pod_schema()["types"][name]["fields"] for name in ("PodSpec", "Container"))
MAIN = {"name": "main", "image": "python"}
GPU = "nvidia.com/gpu"


def pod(**fields):
    return {"spec": {"containers": [MAIN], **fields}}


def container(**fields):
    return pod(containers=[MAIN | fields])


def resources(**sections):
    return container(resources=sections)


FULL = {
    "metadata": {"creationTimestamp": None, "labels": {"a.io/b": "c"}, "annotations": {"a": "b c"}},
    "spec": {
        "activeDeadlineSeconds": 60,
        "initContainers": [{"name": "proxy", "image": "proxy", "restartPolicy": "Always"}],
        "containers": [
            MAIN
            | {
                "command": ["python"],
                "args": None,
                "env": [{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
                "envFrom": [{"prefix": "X_", "secretRef": {"name": "s"}}],
                "ports": [{"name": "pytorchjob-port", "containerPort": 23456}],
                "resources": {"requests": {"cpu": 0.5, GPU: "1"}, "limits": {"cpu": 1, GPU: 1}},
                "volumeMounts": [{"name": "shm", "mountPath": "/dev/shm"}],
                "readinessProbe": {"tcpSocket": {"port": "pytorchjob-port"}},
            }
        ],
        "volumes": [
            {"name": "shm", "emptyDir": None},
            {"name": "all", "projected": {"sources": [{"secret": {"name": "s", "items": []}}]}},
        ],
    },
}

ERRORS = [
    ({"spec": {"containers": []}}, "spec.containers: is required"),
    ({"containers": [MAIN]}, "containers: is not a field here: move it under spec"),
    (container(image=None), "containers[0].image: is required"),
    (container(name="Main"), "is not a container name"),
    (pod(initContainers=[MAIN]), 'another container is named "main"'),
    (pod(volumes=[{"name": "a"}, {"name": "a"}]), "volumes[1].name: another volume"),
    (pod(volumes=[{"name": "a", "emptyDir": {}, "csi": {"driver": "d"}}]), "more than one source"),
    (pod(volumes=[{"name": "a", "secret": {"name": "s"}}]), "did you mean secretName?"),
    (container(ports=[{"name": "a-name-that-is-long", "containerPort": 1}]), "not a port name"),
    (container(ports=[{"containerPort": 70000}]), "must be from 1 to 65535"),
    (container(comand=["a"]), "comand: unknown field: did you mean command?"),
    (container(working_dir="/"), "did you mean workingDir?"),
    (container(Env=[]), "did you mean env?"),
    (pod(env=[]), "spec.env: is not a field here: move it under containers or initContainers"),
    (pod(resources={"limits": {GPU: 1}}), "move resources into a container"),
    (pod(labels={}), "move it under metadata"),
    (container(volumes=[]), "volumes: is not a field here: move it up to spec"),
    (container(limits={}), "move it under resources"),
    (container(restartPolicy="never"), "did you mean Never?"),
    (pod(priorityClass="high"), "priorityClass: unknown field: did you mean priorityClassName?"),
    (
        pod(affinity={"nodeAffinity": {"requiredDuringSchedulingIgnoreDuringExecution": {}}}),
        "did you mean requiredDuringSchedulingIgnoredDuringExecution?",
    ),
    (pod(volumes=[{"name": "a", "path": "/a"}]), "move it under hostPath or nfs"),
    (container(env=[{"name": "A", "value": 3}]), 'env[0].value: must be a string: write "3"'),
    (container(env={"A": "b"}), "env: must be a list"),
    (container(env=[{"name": "A", "value": "\0"}]), "NUL"),
    (container(env=[{"name": "A", "valueFrom": {"fieldref": {}}}]), "did you mean fieldRef?"),
    (container(env=[{"name": "A", "valueFrom": {}}]), "exactly one source"),
    (container(args=["--fast", True]), 'args[1]: must be a string: write "true"'),
    (container(command="python train.py"), 'write ["python", "train.py"]'),
    (container(command=["a\0"]), "NUL"),
    (container(imagePullPolicy="always"), "did you mean Always?"),
    (resources(limits={"memory": "4GB"}), "did you mean 4Gi?"),
    (resources(requests={GPU: 1}), f"add {GPU}: 1 under resources.limits"),
    (resources(requests={"a.io/fpga": 1}, limits={"a.io/fpga": 2}), "make them equal"),
    (resources(limits={"a.io/fpga": 0.5}), "whole number"),
    (resources(limits={"gpu": 1}), f"did you mean {GPU}?"),
    (resources(requests={"cpu": 2}, limits={"cpu": "500m"}), "2 is above the 500m"),
    (resources(cpu=1), "move it under limits or requests"),
    (container(volumeMounts=[{"name": "a", "mountPath": "/a"}]), 'no volume is named "a"'),
    (
        pod(volumes=[{"name": "a", "downwardAPI": {"items": [{"path": "../b"}]}}]),
        "items[0].path: must stay inside the volume",
    ),
    (pod() | {"metadata": {"labels": {"a": "b c"}}}, "is not a label value"),
    (pod() | {"metadata": {"labels": {"a/b/c": "d"}}}, "is not a valid key"),
    (pod() | {"metadata": {"annotations": {"a": False}}}, 'write "false"'),
]
WARNINGS = [
    (container(env=[{"name": "A", "valueFrom": {"vaultLookup": {}}}]), "vaultLookup: is not a"),
    (pod(quantumLink={}), "it is kept"),
    (pod(resources={"limits": {"cpu": 1}}), "is for the whole pod"),
    (resources(limits={GPU: 1}), "/dev/shm"),
    (resources(limits={"memory": "512m"}), "only 0.512 bytes"),
    (container(command=["python train.py"]), "the name of one program"),
    (container(env=[{"name": "A"}, {"name": "A"}]), "the last one wins"),
]


def test_a_good_template_passes_and_is_unchanged():
    template = copy.deepcopy(FULL)
    assert check_template(template, ()) == []
    assert template == FULL


@pytest.mark.parametrize(("template", "message"), ERRORS, ids=[message for _, message in ERRORS])
def test_one_mistake_gives_one_error(template, message):
    (problem,) = check_template(template, ())
    assert message in str(problem)
    assert not problem.warning


@pytest.mark.parametrize(
    ("template", "message"), WARNINGS, ids=[message for _, message in WARNINGS]
)
def test_a_trap_gives_a_warning(template, message):
    (problem,) = check_template(template, ())
    assert message in str(problem)
    assert problem.warning


def test_a_wrong_type_does_not_hide_a_broken_rule():
    problems = check_template(container(args=[1], resources={"requests": {GPU: 1}}), ("t",))
    assert [problem.path[4] for problem in problems] == ["args", "resources"]


def test_a_provided_volume_may_be_mounted():
    template = container(volumeMounts=[{"name": "ssh", "mountPath": "/ssh"}])
    assert check_template(template, (), provided_volumes=["ssh"]) == []


def test_nulls_go_but_a_bare_empty_dir_stays():
    volumes = [{"name": "a", "emptyDir": None}, {"name": "b", "emptyDir": None, "csi": {"x": None}}]
    assert without_nulls(volumes) == [{"name": "a", "emptyDir": {}}, {"name": "b", "csi": {}}]


@pytest.mark.parametrize(
    ("shape", "model"), [(POD, client.V1PodSpec), (CONTAINER, client.V1Container)]
)
def test_no_field_of_the_official_client_is_taken_for_a_mistake(shape, model):
    build = pod if shape is POD else container
    for name in set(model.attribute_map.values()) - set(shape):
        assert [problem.warning for problem in check_template(build(**{name: {}}), ())] == [True]
    assert shape.keys() <= set(model.attribute_map.values())


def paths(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for step in value if isinstance(value, dict) else range(len(value)):
            yield from paths(value[step], (*path, step))


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from([*CONTAINER, "cpu", ""]), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list(paths({"t": FULL}))[1:]), JSON)
def test_any_value_anywhere_is_reported_or_safe_to_read(path, value):
    holder = parent = {"t": copy.deepcopy(FULL)}
    for step in path[:-1]:
        parent = parent[step]
    parent[path[-1]] = value
    if all(problem.warning for problem in check_template(holder["t"], ())):
        for main in without_nulls(holder["t"])["spec"]["containers"]:
            strings = [main["name"], main["image"], *main.get("command", []), *main.get("args", [])]
            strings += [variable["name"] for variable in main.get("env", [])]
            assert all(isinstance(string, str) for string in strings)


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(list(paths({"t": FULL}))[1:]), JSON, st.booleans())
def test_a_template_with_only_advisory_errors_is_safe_to_build_from(path, value, misspell):
    holder = parent = {"t": copy.deepcopy(FULL)}
    for step in path[:-1]:
        parent = parent[step]
    if misspell and len(path) > 1 and isinstance(parent, dict):
        parent[path[-1] + "x"] = parent.pop(path[-1])
    else:
        parent[path[-1]] = value
    if all(problem.warning or problem.advisory for problem in check_template(holder["t"], ())):
        spec = without_nulls(holder["t"])["spec"]
        pod_requests(spec)
        mount(spec, {"name": "new"}, every_container(spec), "/new")
        for member in every_container(spec):
            add_env(member, {"A": "b"})
            assert isinstance(member["name"], str)
            assert all(isinstance(port["containerPort"], int) for port in member.get("ports", ()))


@pytest.mark.parametrize(
    ("template", "advisory"),
    [
        (container(comand=["a"]), True),
        (container(volumes=[]), True),
        (container(name="Main"), True),
        (container(tty="yes"), True),
        (pod(restartPolicy="never"), True),
        (pod(volumes=[{"name": "a", "hostPath": {}}]), True),
        (pod(restartPolicy=["Never"]), False),
        (pod(containers=[{"nmae": "main", "image": "python"}]), False),
        ({"containers": [MAIN]}, False),
        (container(ports=[{"port": 1}]), False),
        (container(env=[{"value": "a"}]), False),
        (resources(limits={"memory": "4GB"}), False),
    ],
)
def test_only_errors_in_what_we_read_are_hard(template, advisory):
    (problem,) = check_template(template, ())
    assert (problem.warning, problem.advisory) == (False, advisory)


def test_a_typo_says_which_field_was_meant():
    assert [problem.meant for problem in check_template(container(comand=[]), ())] == ["command"]


def test_fields_of_a_newer_kubernetes_pass():
    (job,) = read([Path(__file__).with_name("newer-pod-fields-pass.yaml")]).documents
    problems = check_template(job.body["spec"]["pytorchReplicaSpecs"]["Master"]["template"], ())
    assert [(problem.path[-1], problem.warning) for problem in problems] == [("protocol", True)]


def test_the_schema_is_that_of_the_testbeds_kubernetes():
    assert pod_schema()["kubernetes"] == KUBERNETES, "run python -m testbed.pod_schema"


def test_thousands_of_unknown_fields_are_counted_quickly():
    template = pod(**{f"unknown{n}": 1 for n in range(15_000)})
    problems = check_template(template, ())
    assert calls_made(lambda: check_template(template, ())) < 10 * 15_000
    assert len(problems) == 41
    assert "14,960 more" in problems[-1].message
