"""What a manifest asks for that would change the result, and that a local run cannot honour."""

import re
from collections.abc import Iterable, Iterator

from oarlock.kinds.kind import Workload
from oarlock.model.events import Notice
from oarlock.model.job import Json
from oarlock.model.problem import FieldPath, Problem
from oarlock.model.results import CODE
from .launch import Launch
from .preflight import DryRunPod
from .volumes import PROJECTED, exists, is_made_in_run, normal, parts_of, type_of

_NO_PROBES = "probes are not run here"
_AS_YOU = "processes run as you here"
_YOUR_NAMES = "names resolve as they do on this machine"
_SHARED_FIELDS = {"securityContext.runAsUser": _AS_YOU, "securityContext.runAsGroup": _AS_YOU}
_POD_FIELDS = _SHARED_FIELDS | {
    "hostAliases": _YOUR_NAMES,
    "dnsConfig": _YOUR_NAMES,
    "securityContext.sysctls": "kernel settings are left as they are",
    "serviceAccountName": "processes have your credentials here, not a service account's",
    "resourceClaims": "no devices are claimed here",
}
_CONTAINER_FIELDS = _SHARED_FIELDS | {
    "livenessProbe": _NO_PROBES,
    "readinessProbe": _NO_PROBES,
    "startupProbe": _NO_PROBES,
    "lifecycle": "hooks are not run here",
    "volumeDevices": "no block devices are attached here",
    "restartPolicyRules": "only the pod's restartPolicy applies here",
    "stdin": "processes get no input here",
}
_SUPPORTED_VOLUMES = PROJECTED | {"emptyDir", "ephemeral", "hostPath", "persistentVolumeClaim"}
_MAP = "--map CONTAINER_PATH=HOST_PATH"
_PORT_FLAG = re.compile(r"(?:master[-_]port[= ]|rdzv[-_]endpoint[= ]\S+:)([1-9]\d+)\b", re.I)
_SCRIPT = re.compile(r"/[\w./-]+\.(py|sh)")

_Warning = tuple[FieldPath, str]


def caveats(workload: Workload, drafts: Iterable[DryRunPod]) -> Iterator[Notice]:
    """Each is named once, at the first field that it concerns."""
    fields: dict[str, list[FieldPath]] = {}
    for draft in drafts:
        for path, message in _of_pod(workload, draft):
            fields.setdefault(message, []).append(path)
    for message, (first, *others) in fields.items():
        more = f" (and {len(others)} more)" if others else ""
        yield Notice(message, warning=True, field=Problem(first, message).field + more)
    yield from (Notice(message, warning=True) for message in workload.local_warnings)


def _of_pod(workload: Workload, draft: DryRunPod) -> Iterator[_Warning]:
    yield from _fields(draft.path, draft.written, _POD_FIELDS)
    for path, volume in draft.mounted():
        yield from _of_volume(path, volume)
        claim = volume.get("persistentVolumeClaim", {}).get("claimName")
        # One that the files do not create is likely to hold data already.
        if claim and not draft.volumes.sources.has_pvc(claim):
            yield path, f"claim {claim} starts empty here: if it holds data, give that with {_MAP}"
    for path, written, launch in draft.containers():
        yield from _fields(path, written, _CONTAINER_FIELDS)
        # A container without a command of its own only idles.
        if "command" in written:
            yield from _unreachable_mounts(path, written, launch)
            yield from _fixed_addresses(workload, path, written, launch)
            yield from _missing_scripts(path, launch)
            yield from _one_worker_port(path, written, launch)


def _fields(path: FieldPath, written: Json, unsupported: dict[str, str]) -> Iterator[_Warning]:
    for field, why in unsupported.items():
        *parent, key = field.split(".")
        value = (written.get(parent[0], {}) if parent else written).get(key)
        if value or type(value) is int:
            yield (*path, *parent, key), f"{key} is ignored, as {why}"


def _of_volume(path: FieldPath, volume: Json) -> Iterator[_Warning]:
    kind = type_of(volume)
    if kind not in _SUPPORTED_VOLUMES:
        yield path, f"this {kind} volume is an empty folder here: give its files with {_MAP}"
    elif kind == "projected":
        for other in sorted({type_of(part) for part in parts_of(volume)} - PROJECTED):
            yield path, f"no {other} is projected here"
    elif kind == "hostPath":
        source = volume[kind]["path"]
        if is_made_in_run(volume[kind]):
            yield path, f"{source} is not on this machine, so it is made in the run folder instead"
        elif not volume[kind].get("type") and not exists(source):
            yield path, f"{source} is not on this machine: say where it is, with {_MAP}"


def _unreachable_mounts(path: FieldPath, written: Json, launch: Launch) -> Iterator[_Warning]:
    """Nothing is really mounted, so a program finds a volume only by a path that it is given."""
    texts = [*launch.command_line, *launch.declared.values(), written.get("workingDir", "")]
    named = launch.paths.named_in("\n".join(texts))
    in_files = launch.paths.named_in(_mounted_text(launch))
    for index, mount in enumerate(written.get("volumeMounts", ())):
        inside = normal(mount["mountPath"])
        same = launch.paths.rewrite(inside) == inside
        # One below the working directory is linked from there.
        is_found = same or inside in named - in_files or inside.startswith(f"{CODE}/")
        if mount in launch.volumes.mounts(written) and not is_found:
            message = (
                f"{inside} is replaced only in command, args, env and workingDir, so a program"
                " that spells it out will not find the volume: pass the path in one of those"
            )
            yield (*path, "volumeMounts", index), message


def _fixed_addresses(
    workload: Workload, path: FieldPath, written: Json, launch: Launch
) -> Iterator[_Warning]:
    job = workload.job
    host = re.compile(rf"(?<![\w/-]){re.escape(job.name)}-({'|'.join(job.roles)})-\d+(?![\w-])")
    declared = {str(port["containerPort"]) for port in launch.container.get("ports", ())}
    texts = {
        "command": " ".join(written["command"]),
        "args": " ".join(written.get("args", ())),
        "env": " ".join(
            f"{entry['name']}={entry.get('value', '')}" for entry in written.get("env", ())
        ),
    }
    for field, text in texts.items():
        if name := host.search(text):
            message = "resolves only on a cluster: use the address in the job's variables"
            yield (*path, field), f"{name[0]} {message}"
        numbers = re.findall(r"(?:port[= ]|:)(\d+)\b", text, re.I)
        for port in sorted(declared.intersection(numbers).union(_PORT_FLAG.findall(text))):
            message = "is shared by all replicas and jobs here: use the port in the job's variables"
            yield (*path, field), f"port {port} {message}"


def _missing_scripts(path: FieldPath, launch: Launch) -> Iterator[_Warning]:
    for word in launch.command_line[1:]:
        unmapped = _SCRIPT.fullmatch(word) and launch.paths.rewrite(word) == word
        if unmapped and not exists(word):
            yield path, f"{word} is not on this machine: say where it is, with {_MAP}"


def _one_worker_port(path: FieldPath, written: Json, launch: Launch) -> Iterator[_Warning]:
    several = "," in launch.declared.get("WORKER_ADDRS", "")
    if several and re.search("(?i:lightgbm)|WORKER_PORT", f"{written} {_mounted_text(launch)}"):
        message = "LightGBM's workers all listen on WORKER_PORT, which only one can here"
        yield path, f"{message}: run one worker"


def _mounted_text(launch: Launch) -> str:
    volumes = launch.volumes
    mounted = (volumes.by_name[mount["name"]] for mount in volumes.mounts(launch.container))
    return "\n".join(
        file.content.decode(errors="ignore")
        for volume in mounted
        if type_of(volume) == "configMap"
        for file in volumes.files(volume).values()
    )
