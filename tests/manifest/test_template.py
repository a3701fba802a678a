import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kubernetes import client

from oarlock.manifest.schema.pod_shapes import CONTAINER, POD
from oarlock.manifest.schema.template import check_template, without_nulls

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
    (pod(volumes=[{"name": "a", "emptyDir": {}, "csi": {}}]), "more than one source"),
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
    (container(restartPolicy="Never"), "only an init container"),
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


@pytest.mark.parametrize(("template", "words"), ERRORS, ids=[words for _, words in ERRORS])
def test_one_mistake_gives_one_error(template, words):
    (problem,) = check_template(template, ())
    assert words in str(problem)
    assert not problem.warning


@pytest.mark.parametrize(("template", "words"), WARNINGS, ids=[words for _, words in WARNINGS])
def test_a_trap_gives_a_warning(template, words):
    (problem,) = check_template(template, ())
    assert words in str(problem)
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
    for name in set(model.attribute_map.values()) - set(shape.fields):
        assert [problem.warning for problem in check_template(build(**{name: {}}), ())] == [True]
    assert shape.fields.keys() <= set(model.attribute_map.values())


def paths(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for step in value if isinstance(value, dict) else range(len(value)):
            yield from paths(value[step], (*path, step))


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from([*CONTAINER.fields, "cpu", ""]), inner, max_size=2)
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
        for each in without_nulls(holder["t"])["spec"]["containers"]:
            words = [each["name"], each["image"], *each.get("command", []), *each.get("args", [])]
            words += [variable["name"] for variable in each.get("env", [])]
            assert all(isinstance(word, str) for word in words)
