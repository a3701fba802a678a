"""From a Volcano manifest to a job."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain

from oarlock.kinds.crd import column
from oarlock.kinds.kind import Kind, Summary, Translation
from oarlock.manifest.schema.template import without_nulls
from oarlock.model.cluster import ClusterConfig
from oarlock.model.job import CleanPodPolicy, Dependency, Job, Json, Quorum, RetryLimit, Role
from oarlock.model.plan import Plan
from oarlock.model.replica import Replica, replicas_of
from oarlock.model.settings import PREFIX
from oarlock.model.state import Phase, State
from . import status
from .checks import check
from .flags import RANK_FLAGS, Flags
from .plugins import JOB_NAME, OWNED, Frameworks, frameworks_of, gate_of
from .policies import policy_rules
from .spec import Task, VolcanoSpec
from .workload import TASK_NAME, VolcanoWorkload

_NO_SSH = "spec.plugins.ssh: no keys are made here, since replicas have no hosts of their own"


class VolcanoKind(Kind):
    group = "batch.volcano.sh"
    version = "v1alpha1"
    job_label = JOB_NAME
    columns = (
        column("STATUS", "string", ".status.state.phase"),
        column("minAvailable", "integer", ".status.minAvailable"),
        column("RUNNINGS", "integer", ".status.running"),
        column("AGE", "date", ".metadata.creationTimestamp"),
        column("QUEUE", "string", ".spec.queue", priority=1),
    )
    enable_flag = "--volcano-jobs"
    unused_settings = {
        "restart-scope": "write spec.policies",
        "finish-grace": "write a policy for TaskCompleted",
        "peer-services": "the svc plugin gives every pod a name",
        "requeue": "write a policy for PodEvicted",
        "secrets": "write envFrom",
    }
    status_fields = status.FIELDS

    def run_policy(self, source: Translation) -> Job:
        spec: VolcanoSpec = source.spec or VolcanoSpec()
        retries = max(spec.max_retry - 1, 0)  # maxRetry counts starts, not restarts.
        return source.job(
            retry_limit=RetryLimit(retries, f"maxRetry is {spec.max_retry}", sums_restarts=False),
            ttl=spec.ttl_seconds_after_finished,
            cleanup=CleanPodPolicy.RUNNING,
            suspended="The job is suspended." if source.settings.suspend else None,
        )

    def translate(self, source: Translation) -> VolcanoWorkload:
        spec, plugins = check(source)
        tasks = {name: task for name, task in spec.named_tasks.items() if task.replicas}
        frameworks = frameworks_of(plugins, spec)
        roles = {name: self._role(name, spec, plugins, frameworks) for name in tasks}
        everybody = frozenset(replica for role in roles.values() for replica in role.members)
        framework = frameworks.get("pytorch") or frameworks.get("mpi")
        first = next((role.members[0] for role in roles.values()), None)
        rules = (policy_rules(name, task, spec.policies) for name, task in tasks.items())
        image = plugins.get("pytorch", {}).get("wait-master-image") or source.settings.wait_image
        job = replace(
            self.run_policy(source),
            settings=replace(source.settings, wait_image=image),
            roles=roles,
            leader=framework.leader if framework else first,
            runs_when=(Quorum(everybody, spec.minimum),),
            succeeds_when=tuple(_goal(spec, everybody)) if everybody else (),
            policy_rules=tuple(chain.from_iterable(rules)),
            resizable=True,
            finish_grace=0 if spec.min_success else math.inf,
        )
        return VolcanoWorkload(
            kind=self,
            job=job,
            problems=source.problems,
            framework=framework,
            scheduler=spec.scheduler_name,
            local_warnings=(_NO_SSH,) if "ssh" in plugins else (),
            metadata=source.metadata,
            spec=spec,
            plugins=plugins,
            frameworks=frameworks,
        )

    def _role(
        self, name: str, spec: VolcanoSpec, plugins: Mapping[str, Flags], frameworks: Frameworks
    ) -> Role:
        task = spec.named_tasks[name]
        template = without_nulls(task.template)
        ranks = {plugins[plugin][flag] for plugin in frameworks for flag in RANK_FLAGS[plugin]}
        after = None
        if task.depends_on and task.awaited:
            quorums = tuple(_task_quorum(other, spec.named_tasks[other]) for other in task.awaited)
            after = Dependency(quorums, 1 if task.depends_on.iteration == "any" else len(quorums))
        return Role(
            name,
            task.replicas,
            template,
            main_containers=self.main_containers(template["spec"]),
            pod_restart=template["spec"].get("restartPolicy") or "Always",
            must_succeed=name in ranks,
            gate=gate_of(name, spec, plugins, frameworks),
            after=after,
        )

    def suspension(self, suspend: bool) -> Json:
        return {"metadata": {"annotations": {f"{PREFIX}suspend": "true" if suspend else None}}}

    def replica_of(self, pod: Json) -> Replica | None:
        # Older Volcano releases have no index label, but the name always ends in it.
        metadata = pod["metadata"]
        task = (metadata.get("annotations") or {}).get(TASK_NAME)
        index = metadata["name"].rpartition("-")[2]
        return Replica(task, int(index)) if task and index.isdecimal() else None

    def inherit_state(self, manifest: Json) -> State | None:
        return status.inherit_state(manifest)

    def status(self, manifest: Json, job: Job, plan: Plan, now: float) -> Json:
        return status.project(manifest, job, plan, now)

    def summary(self, manifest: Json) -> Summary:
        tasks = enumerate((manifest.get("spec") or {}).get("tasks") or ())
        sizes = {task.get("name") or f"default{i}": task.get("replicas") for i, task in tasks}
        reported = manifest.get("status") or {}
        phase = (reported.get("state") or {}).get("phase")
        return Summary(
            {task: size for task, size in sizes.items() if size},
            reported.get("running", 0),
            Phase(phase) if phase in (Phase.RESTARTING, Phase.RUNNING) else None,
        )

    def gang_schedulers(self, config: ClusterConfig) -> list[str]:
        return ["volcano"] if config.has_volcano else []

    def queue(self, manifest: Json) -> None:
        """Kueue does not manage Volcano Jobs."""


def _task_quorum(name: str, task: Task) -> Quorum:
    return Quorum(frozenset(replicas_of(name, task.replicas)), task.minimum)


def _goal(spec: VolcanoSpec, everybody: frozenset[Replica]) -> Iterator[Quorum]:
    yield Quorum(everybody, spec.min_success or spec.minimum)
    if not spec.min_success and spec.minimum >= sum(task.minimum for task in spec.tasks):
        yield from (_task_quorum(name, task) for name, task in spec.named_tasks.items())


VOLCANO_JOB = VolcanoKind(
    name="Job",
    title="VolcanoJob",
    framework="volcano",
    spec=VolcanoSpec,
    owns=OWNED,
    short_names=("vcjob", "vj"),
)
