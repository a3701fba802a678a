"""From replicated jobs to roles.

No Job object is made. Each Job that upstream would make is one role, named `<replicated
job>-<index>`, so a replica's name is what upstream's host name adds to the name of the set.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import orjson

from oarlock.manifest.schema.template import without_nulls
from oarlock.model.job import Dependency, Gate, Job, Json, PolicyRule, Quorum, Rerun, Role
from oarlock.model.replica import Replica, replicas_of
from .policies import ANY_SUCCEEDS, policy_rules, retry_limit
from .spec import JobSetSpec, ReplicatedJob


class IndexedJob(NamedTuple):
    """One of a replicated job's Jobs, and its place among them, in the set and in its group."""

    replicated: ReplicatedJob
    job_index: int
    global_index: int
    group_index: int


@dataclass(frozen=True)
class Layout:
    """The roles, stages and host names of a JobSet's spec, which is known to be valid."""

    name: str
    spec: JobSetSpec
    # The replicated job that does the work. The default is the largest.
    trainer: str | None = None

    @cached_property
    def replicated(self) -> Mapping[str, ReplicatedJob]:
        """The replicated jobs that have pods, by name."""
        return {job.name: job for job in self.spec.replicated_jobs if job.pods}

    @cached_property
    def jobs(self) -> Mapping[str, IndexedJob]:
        """The Jobs that have pods, by role."""
        jobs: dict[str, IndexedJob] = {}
        in_group = Counter[str]()
        for job in self.spec.replicated_jobs:
            for index in range(job.replicas):
                places = index, len(jobs), in_group[job.group_name]
                jobs[f"{job.name}-{index}"] = IndexedJob(job, *places)
                in_group[job.group_name] += 1
        return {role: job for role, job in jobs.items() if job.replicated.pods}

    @cached_property
    def main(self) -> str:
        largest = max(reversed(list(self.replicated.values())), key=lambda job: job.pods)
        return self.replicated.get(self.trainer or "", largest).name

    @cached_property
    def leader(self) -> Replica:
        if chosen := self.spec.coordinator:
            return Replica(f"{chosen.replicated_job}-{chosen.job_index}", chosen.pod_index)
        return Replica(f"{self.main}-0", 0)

    @property
    def subdomain(self) -> str:
        return self.spec.network.subdomain or self.name

    @cached_property
    def before(self) -> frozenset[str]:
        """The replicated jobs that have succeeded when the main one starts."""
        return self._completed_for[self.main]

    @cached_property
    def after(self) -> frozenset[str]:
        """The replicated jobs that start when the main one has succeeded."""
        return frozenset(name for name, done in self._completed_for.items() if self.main in done)

    @cached_property
    def host_names(self) -> re.Pattern[str]:
        """Matches a pod's name in DNS, short or qualified. Its first group is the replica."""
        replica = rf"(?:{'|'.join(self.replicated)})-\d{{1,6}}-\d{{1,6}}"
        domain = rf"{self.subdomain}(?:\.[a-z0-9-]+\.svc(?:\.cluster\.local)?)?"
        return re.compile(rf"(?<![\w.-]){self.name}-({replica})\.{domain}(?![\w-])")

    def members(self, *names: str) -> tuple[Replica, ...]:
        return tuple(replica for name in names for replica in self._members.get(name, ()))

    def awaited_by(self, name: str, status: str) -> list[str]:
        """The replicated jobs that must be Ready, or Complete, before this one is created."""
        if self.spec.in_order and status == "Ready":
            names = list(self.replicated)
            return names[: names.index(name)][-1:]
        written = self.replicated[name].depends_on
        return [on.name for on in written if on.status == status and on.name in self.replicated]

    def job(
        self, base: Job, main_containers: Callable[[Json], tuple[str, ...]], *, keeps_stages: bool
    ) -> Job:
        """`base` with its roles. With `keeps_stages`, a restart repeats no completed stage."""
        limit = retry_limit(self.spec)
        success = self.spec.success_policy
        targets = success.target_replicated_jobs or list(self.replicated)
        stages = frozenset[str]().union(*self._completed_for.values())
        roles = {}
        rules: list[PolicyRule] = []
        for name, replicated in self.replicated.items():
            template = without_nulls(replicated.template.spec.template)
            role = Role(
                name,
                replicated.template.spec.size,
                template,
                main_containers(template["spec"]),
                is_server=name not in targets and name not in stages,
                restarts_sidecars=template["spec"].get("restartPolicy") != "Never",
                gate=self._gate(name, template),
                after=self._dependency(name),
                rerun=Rerun.NEVER if keeps_stages and name in stages else Rerun.AT_RESTART,
            )
            # Nothing runs beside a stage of one pod that could have lost it as a peer.
            solitary = name in stages | self.after and replicated.pods == 1
            alone = {"auto": solitary, "replica": True, "group": False}[base.settings.restart_scope]
            own = list(policy_rules(self.spec, replicated, limit, alone=alone))
            if success.operator == "Any" and name in targets:
                own.append(ANY_SUCCEEDS)
            for job_name in (f"{name}-{index}" for index in range(replicated.replicas)):
                roles[job_name] = replace(role, name=job_name)
                rules += (replace(rule, role=job_name) for rule in own)
        first = next(iter(self.replicated.values())).template.spec
        deadlines = filter(None, [base.deadline, first.active_deadline_seconds])
        return replace(
            base,
            roles=roles,
            leader=self.leader,
            runs_when=(Quorum.all_of(self.members(*self.replicated.keys() - self.after)),),
            succeeds_when=(Quorum.all_of(self.members(*targets)),),
            policy_rules=tuple(rules),
            retry_limit=limit,
            deadline=min(deadlines, default=None),
        )

    def can_wait_for(self, name: str, peer: Replica) -> bool:
        """Whether the pods of `name` may wait for the address of `peer`, with no deadlock."""
        if not (found := self.jobs.get(peer.role)):
            return False
        other = found.replicated
        waits = self.awaited_by(other.name, "Ready") or other.depends_on
        return (
            self.spec.network.enable_dns_hostnames
            and self.spec.network.publish_not_ready_addresses
            and peer.index < other.template.spec.size
            and (other.name == name or not waits)
            and len(self.members(*self.replicated)) > 1
        )

    def _gate(self, name: str, template: Json) -> Gate | None:
        """A pod waits for the addresses of the hosts that it names, and need not ask DNS."""
        text = orjson.dumps(template["spec"]).decode()
        named = set(map(Replica.parse, self.host_names.findall(text)))
        if self.spec.coordinator and "jobset.sigs.k8s.io/coordinator" in text:
            named.add(self.leader)
        peers = tuple(peer for peer in sorted(named) if self.can_wait_for(name, peer))
        return Gate(peers, until_started=False) if peers else None

    def _dependency(self, name: str) -> Dependency | None:
        ready = self.members(*self.awaited_by(name, "Ready"))
        complete = frozenset(self.members(*self.awaited_by(name, "Complete")))
        return Dependency((Quorum.all_of(ready),), 1, complete) if ready or complete else None

    @cached_property
    def _members(self) -> Mapping[str, list[Replica]]:
        members = defaultdict[str, list[Replica]](list)
        for role, job in self.jobs.items():
            members[job.replicated.name] += replicas_of(role, job.replicated.template.spec.size)
        return members

    @cached_property
    def _completed_for(self) -> Mapping[str, frozenset[str]]:
        """For each replicated job, all that have succeeded by the time it is created."""
        done: dict[str, frozenset[str]] = {}
        for name in self.replicated:
            complete = self.awaited_by(name, "Complete")
            earlier = (done[other] for other in (*complete, *self.awaited_by(name, "Ready")))
            done[name] = frozenset(complete).union(*earlier)
        return done
