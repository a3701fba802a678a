"""What Kubernetes asks of a pod beyond types, and the traps that it lets through.

These read the type-checked copy from template.py, where None stands for a value already reported.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import Any

from oarlock.model.problem import FieldPath, Problem
from .advice import did_you_mean, either, not_one_of, show
from .pod_resources import check_pod_resources, check_resources, uses_gpus

Part = dict[str, Any]
Located = list[tuple[FieldPath, Part]]

_DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_DNS_NAME = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*")
_LABEL_WORD = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_PORT_NAME = re.compile(r"(?=.{1,15}$)(?=.*[a-z])[a-z0-9]+(-[a-z0-9]+)*")
_ENV_NAME = re.compile(r"[ -<>-~]+")

_RESTART_POLICIES = ("Always", "OnFailure", "Never")
_LABEL_RULE = "up to 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"
_DNS_RULE = "up to 63 lower-case letters, digits and '-', with no '-' at either end"
_PORT_RULE = (
    "up to 15 lower-case letters and digits, with single '-' between them and at least one letter"
)
_NUL = "holds a NUL character, which no process can be given: remove it"


def check_metadata(metadata: Part, path: FieldPath) -> Iterator[Problem]:
    yield from _check_labels(metadata.get("labels") or {}, (*path, "labels"))
    for key in metadata.get("annotations") or {}:
        yield from check_key(str(key).lower(), (*path, "annotations", key))


def check_pod(pod: Part, path: FieldPath, provided_volumes: Collection[str]) -> Iterator[Problem]:
    containers = _items(pod, "containers", path)
    everyone = _items(pod, "initContainers", path) + containers
    volumes = _items(pod, "volumes", path)
    yield from _check_names(everyone, "container")
    yield from _check_names(volumes, "volume")
    yield from _check_volume_files(volumes)
    for at, volume in volumes:
        if len(sources := [key for key in _set_keys(volume) if key != "name"]) > 1:
            yield Problem(at, f"has more than one source: keep only {either(sources)}")
    declared = [*provided_volumes, *(name for _, name in _values(volumes, "name"))]
    for at, container in everyone:
        yield from _check_command(container, at)
        yield from _check_env(container, at)
        yield from _check_ports(container, at)
        yield from _check_mounts(container, at, declared)
        yield from check_resources(container.get("resources") or {}, (*at, "resources"))
        if (policy := container.get("restartPolicy")) not in (None, *_RESTART_POLICIES):
            yield Problem((*at, "restartPolicy"), not_one_of(_RESTART_POLICIES, policy))
    if not pod.get("hostIPC"):
        for at, container in containers:
            yield from _check_shared_memory(container, at)
    yield from check_pod_resources(pod.get("resources") or {}, (*path, "resources"))
    yield from _check_labels(pod.get("nodeSelector") or {}, (*path, "nodeSelector"))
    deadline = pod.get("activeDeadlineSeconds")
    if deadline is not None and not 0 < deadline < 2**31:
        yield Problem((*path, "activeDeadlineSeconds"), f"must be from 1 to {2**31 - 1}")
    if pod.get("ephemeralContainers"):
        yield Problem((*path, "ephemeralContainers"), "cannot be set on a new pod: remove it")


def _check_labels(labels: Part, path: FieldPath) -> Iterator[Problem]:
    for key, value in labels.items():
        yield from check_key(str(key), (*path, key))
        if value and not _LABEL_WORD.fullmatch(value):
            yield Problem((*path, key), f"{show(value)} is not a label value: use {_LABEL_RULE}")


def check_key(key: str, path: FieldPath) -> Iterator[Problem]:
    prefix, slash, name = key.rpartition("/")
    good_prefix = not slash or (len(prefix) <= 253 and _DNS_NAME.fullmatch(prefix))
    if not (good_prefix and _LABEL_WORD.fullmatch(name)):
        message = f"is not a valid key: use an optional domain and '/', then {_LABEL_RULE}"
        yield Problem(path, message)


def _check_names(parts: Located, noun: str) -> Iterator[Problem]:
    pattern, rule = (_PORT_NAME, _PORT_RULE) if noun == "port" else (_DNS_LABEL, _DNS_RULE)
    for at, name in _values(parts, "name"):
        if not pattern.fullmatch(name):
            yield Problem(at, f"{show(name)} is not a {noun} name: use {rule}")
    for at, name in _repeats(parts, "name"):
        yield Problem(at, f"another {noun} is named {show(name)}: rename one")


def _check_command(container: Part, path: FieldPath) -> Iterator[Problem]:
    for key in ("command", "args"):
        for index, word in enumerate(container.get(key) or []):
            if word and "\0" in word:
                yield Problem((*path, key, index), _NUL)
    if "\0" in (container.get("workingDir") or ""):
        yield Problem((*path, "workingDir"), _NUL)
    program = next(iter(container.get("command") or []), None)
    if program and len(program.split()) > 1:
        remedy = "make each word an item of the list"
        message = f"{show(program)} is taken as the name of one program: {remedy}"
        yield Problem((*path, "command", 0), message, warning=True)
    image = container.get("image")
    if image and image != image.strip():
        yield Problem((*path, "image"), "has white space around it: remove that")


def _check_env(container: Part, path: FieldPath) -> Iterator[Problem]:
    env = _items(container, "env", path)
    for at, name in _values(env, "name"):
        if not _ENV_NAME.fullmatch(name):
            yield Problem(at, f"{show(name)} is not a variable name: use printable ASCII but '='")
    for at, variable in env:
        if "\0" in (variable.get("value") or ""):
            yield Problem((*at, "value"), _NUL)
        source = variable.get("valueFrom")
        if source is not None and variable.get("value"):
            yield Problem(at, "has both value and valueFrom: keep one")
        elif source is not None and (not source or len(_set_keys(source)) > 1):
            message = "needs exactly one source, such as fieldRef, configMapKeyRef or secretKeyRef"
            yield Problem((*at, "valueFrom"), message)
    for at, name in _repeats(env, "name"):
        yield Problem(at, f"{show(name)} is set again here, and the last one wins", warning=True)
    for at, source in _items(container, "envFrom", path):
        if ("configMapRef" in source) == ("secretRef" in source):
            yield Problem(at, "needs exactly one of configMapRef and secretRef")
        if source.get("prefix") and not _ENV_NAME.fullmatch(source["prefix"]):
            yield Problem((*at, "prefix"), "cannot start a name: use printable ASCII but '='")


def _check_ports(container: Part, path: FieldPath) -> Iterator[Problem]:
    ports = _items(container, "ports", path)
    yield from _check_names(ports, "port")
    for at, port in ports:
        for key, lowest in (("containerPort", 1), ("hostPort", 0)):
            if port.get(key) is not None and not lowest <= port[key] <= 65535:
                yield Problem((*at, key), f"must be from 1 to 65535, not {port[key]}")


def _check_mounts(container: Part, path: FieldPath, volumes: list[str]) -> Iterator[Problem]:
    mounts = _items(container, "volumeMounts", path)
    for at, name in _values(mounts, "name"):
        if name not in volumes:
            remedy = did_you_mean(name, volumes) or "declare it under the pod's volumes"
            yield Problem(at, f"no volume is named {show(name)}: {remedy}")
    for at, target in _repeats(mounts, "mountPath"):
        yield Problem(at, f"another volume is mounted at {show(target)}: choose another path")
    yield from _check_inner_paths([*_values(mounts, "subPath"), *_values(mounts, "subPathExpr")])


def _check_volume_files(volumes: Located) -> Iterator[Problem]:
    for at, volume in volumes:
        projections = _items(volume.get("projected") or {}, "sources", (*at, "projected"))
        for holder_path, holder in [(at, volume), *projections]:
            for key in ("configMap", "secret", "downwardAPI"):
                files = _items(holder.get(key) or {}, "items", (*holder_path, key))
                yield from _check_inner_paths(_values(files, "path"))


def _check_inner_paths(paths: Iterable[tuple[FieldPath, str]]) -> Iterator[Problem]:
    for at, inner in paths:
        if inner.startswith("/") or ".." in inner.split("/"):
            yield Problem(at, "must stay inside the volume: write a relative path without '..'")


def _check_shared_memory(container: Part, path: FieldPath) -> Iterator[Problem]:
    mounts = _values(_items(container, "volumeMounts", path), "mountPath")
    mounted = any(target.rstrip("/") in ("/dev/shm", "/dev") for _, target in mounts)
    if not mounted and uses_gpus(container.get("resources") or {}):
        message = "asks for GPUs, but /dev/shm is only 64 MiB, too small for NCCL and data loaders"
        remedy = "mount an emptyDir with medium: Memory at /dev/shm"
        yield Problem((*path, "resources"), f"{message}: {remedy}", warning=True)


def _set_keys(part: Part) -> list[str]:
    return [key for key, value in part.items() if value is not None]


def _items(parent: Part, key: str, path: FieldPath) -> Located:
    items = enumerate(parent.get(key) or [])
    return [((*path, key, index), item) for index, item in items if item is not None]


def _values(parts: Located, key: str) -> Iterable[tuple[FieldPath, str]]:
    return (((*path, key), part[key]) for path, part in parts if part.get(key))


def _repeats(parts: Located, key: str) -> Iterator[tuple[FieldPath, str]]:
    seen = set()
    for path, value in _values(parts, key):
        if value in seen:
            yield path, value
        seen.add(value)
