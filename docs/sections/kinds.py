"""What each kind does, found by building a sample job of it."""

from collections.abc import Collection, Iterable, Mapping

from docs.sections.markdown import code, table
from oarlock.kinds.kubeflow.table import KUBEFLOW_KINDS
from oarlock.kinds.volcano.flags import DEFAULTS
from oarlock.kinds.volcano.kind import VOLCANO_JOB
from oarlock.model.cluster import ClusterConfig
from oarlock.model.job import Json
from oarlock.model.replica import Replica, spans
from oarlock.pods.build import Builder

_KINDS = {kind.name: kind for kind in KUBEFLOW_KINDS}
_ELASTIC = {"elasticPolicy": {"minReplicas": 1, "maxReplicas": 4, "maxRestarts": 3}}
# The title, which starts with the kind; the roles; and the other fields of the spec.
_SAMPLES: list[tuple[str, dict[str, int], Json]] = [
    ("PyTorchJob", {"Master": 1, "Worker": 2}, {}),
    ("PyTorchJob, elastic", {"Worker": 2}, _ELASTIC),
    ("TFJob", {"Worker": 2}, {}),
    ("TFJob, parameter server", {"Chief": 1, "PS": 1, "Worker": 2}, {}),
    ("TFJob, dynamic workers", {"PS": 1, "Worker": 2}, {"enableDynamicWorker": True}),
    ("MXJob", {"Scheduler": 1, "Server": 1, "Worker": 2}, {"jobMode": "MXTrain"}),
    ("MXJob, tuning", {"TunerTracker": 1, "TunerServer": 1, "Tuner": 1}, {"jobMode": "MXTune"}),
    ("XGBoostJob", {"Master": 1, "Worker": 2}, {}),
    ("PaddleJob", {"Worker": 2}, {}),
    ("PaddleJob, parameter server", {"Master": 1, "Worker": 2}, {}),
    ("JAXJob", {"Worker": 2}, {}),
    ("MPIJob", {"Launcher": 1, "Worker": 2}, {}),
]


def overview() -> str:
    rows = (
        (
            kind.name,
            code(kind.spec.replica_field()),
            ", ".join(kind.spec.roles),
            code(kind.spec.container) if kind.spec.container else "the first",
            f"{code(kind.spec.port[0])} {kind.spec.port[1]}" if kind.spec.port else "none",
            kind.spec.default_restart,
        )
        for kind in KUBEFLOW_KINDS
    )
    return table(["Kind", "Field", "Roles", "Container", "Port", "Default `restartPolicy`"], rows)


def behaviour() -> str:
    header = ["Sample", "Replicas", "Succeeds with", "Servers", "A failure restarts"]
    rows = ((title, *_behaviour(_sample(title, *rest))) for title, *rest in _SAMPLES)
    return table([*header, "Others wait for the", "Services"], rows)


def environment() -> str:
    parts = []
    for title, roles, spec in _SAMPLES:
        builder = _sample(title, roles, spec)
        job, fields = builder.job, f" with {code(*spec)}" if spec else ""
        shown = dict.fromkeys([job.leader or job.replicas[0], job.replicas[-1]])
        columns = {f"`{replica}`": _env(builder, replica) for replica in shown}
        parts += [f"### {title}", f"{_names(job.replicas)}{fields}:", _env_table(columns)]
    return "\n\n".join(parts)


def plugins() -> str:
    rows = []
    for plugin, flags in DEFAULTS.items():
        implied = {} if plugin == "svc" else _plugin_env("svc")
        added = {name: value for name, value in _plugin_env(plugin).items() if name not in implied}
        defaults = (f"--{flag}={str(v).lower()}" if v else f"--{flag}" for flag, v in flags.items())
        variables = (f"{name}={value}" for name, value in added.items())
        cells = ("<br>".join(map(code, each)) for each in (defaults, variables))
        rows.append((code(plugin), *cells))
    return table(["Plugin", "Flags, with any default", "Variables of `master-0`"], rows)


def _template(container: str) -> Json:
    return {"spec": {"containers": [{"name": container, "image": "image", "command": ["train"]}]}}


def _manifest(api_version: str, kind: str, spec: Json) -> Json:
    metadata = {"name": "job", "namespace": "ns"}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def _sample(title: str, sizes: Mapping[str, int], spec: Json) -> Builder:
    kind = _KINDS[title.partition(",")[0]]
    role = {"restartPolicy": "OnFailure", "template": _template(kind.spec.container or "mpi")}
    roles = {name: {"replicas": size, **role} for name, size in sizes.items()}
    manifest = _manifest(kind.api_version, kind.name, {kind.spec.replica_field(): roles, **spec})
    return Builder(kind.load(manifest), ClusterConfig())


def _behaviour(builder: Builder) -> Iterable[str]:
    job, workload = builder.job, builder.workload
    (goal,) = job.succeeds_when
    yield _names(job.replicas)
    yield ("any of " if goal.count < len(goal.members) else "") + _names(goal.members)
    yield _names([each for each in job.replicas if job.roles[each.role].is_server])
    alone = any(map(job.replaces_alone, job.replicas))
    exception = f"; the group for {code(job.anchor)}" if job.anchor else ""
    yield f"the replica{exception}" if alone else "the group"
    gate = next(filter(None, map(job.gate_of, job.replicas)))
    yield f"{'start' if gate.until_started else 'address'} of {_names(gate.peers)}"
    services = [each for each in builder.everything() if each["kind"] == "Service"]
    names = {each["metadata"]["name"] for each in services}
    named = [each for each in job.replicas if workload.pod_name(each) in names]
    yield "all" if len(named) == len(job.replicas) else _names(named)


def _names(replicas: Collection[Replica]) -> str:
    return code(*spans(replicas)) or "none"


def _env(builder: Builder, replica: Replica) -> dict[str, str]:
    config_maps = (owned.body for owned in builder.objects() if "data" in owned.body)
    maps = {key: v for each in config_maps for key, v in each["data"].items()}
    entries = builder.pod(replica, attempt=0)["spec"]["containers"][0]["env"]
    return {
        each["name"]: each.get("value", maps.get(each["name"], "<the pod's IP>"))
        for each in entries
        if not each["name"].startswith("OARLOCK_")
    }


def _env_table(columns: Mapping[str, Mapping[str, str]]) -> str:
    def cell(value: str | None) -> str:
        return "" if value is None else code(value) if value else "empty"

    names = dict.fromkeys(name for env in columns.values() for name in env)
    rows = ([code(name), *(cell(env.get(name)) for env in columns.values())] for name in names)
    return table(["Variable", *columns], rows)


def _plugin_env(plugin: str) -> dict[str, str]:
    tasks = [
        {"name": name, "replicas": size, "template": _template("main")}
        for name, size in (("master", 1), ("worker", 2))
    ]
    flags = ["--chief=master"] if plugin == "tensorflow" else []
    spec = {"tasks": tasks, "plugins": {plugin: flags}}
    workload = VOLCANO_JOB.load(_manifest(VOLCANO_JOB.api_version, VOLCANO_JOB.name, spec))
    return _env(Builder(workload, ClusterConfig()), Replica("master", 0))
