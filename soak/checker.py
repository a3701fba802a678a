"""The invariants, judged from the API server's watches and from what runs under the agents.

The changes of pods come in one order and those of jobs in another. So what compares a job with
its pods is judged at the end, when both have caught up.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from soak.client import Json
from soak.jobs import job_of, kind_of


@dataclass
class _Pod:
    """`job_uid` is the one that it was created with, whatever it has lost since."""

    name: str
    job_uid: str
    # From the label that it was created with, and then from its agent.
    attempt: int
    has_agent: bool
    is_reused: bool = False
    phase: str = "Pending"
    command_runs: bool = False
    # The names of the pods whose commands have run at the same time as this attempt's.
    partners: set[str] = field(default_factory=set)


class Checker:
    def __init__(self, ranks: int) -> None:
        self.violations: list[str] = []
        self.pods_seen = 0
        # How many commands started again in their pods, by job name.
        self.starts_in_place: Counter[str] = Counter()
        self._ranks = ranks
        self._pods: defaultdict[str, dict[str, _Pod]] = defaultdict(dict)
        # By job UID.
        self._names: dict[str, str] = {}
        self._records: dict[str, Json] = {}
        self._crashes: Counter[str] = Counter()
        self._retries: Counter[str] = Counter()
        self._trained: set[str] = set()
        self._called_succeeded: set[str] = set()

    def see_pod(self, change: str, body: Json) -> None:
        metadata, status = body["metadata"], body["status"]
        group = self._pods[job_of(metadata["name"])]
        if change == "ADDED":
            attempt = int(metadata["labels"]["oarlock/attempt"])
            has_agent = "oarlock/agent-template" in metadata.get("annotations", {})
            new = _Pod(metadata["name"], metadata["ownerReferences"][0]["uid"], attempt, has_agent)
            self.violations += _overlaps(new, group)
            group[new.name] = new
            self.pods_seen += 1
        pod = group[metadata["name"]]
        if change == "DELETED":
            del group[pod.name]
        elif status["phase"] != pod.phase:
            pod.phase = status["phase"]
            if pod.phase != "Running":
                crashed = pod.phase == "Failed" and status.get("reason") != "Evicted"
                self.see_exit(pod.name, crashed=crashed)
            elif not pod.has_agent:
                self.see_start(pod.name)
            if pod.phase == "Succeeded" and pod.name.endswith(kind_of(pod.name).leader):
                self._trained.add(pod.job_uid)

    def see_start(self, pod_name: str) -> None:
        group = self._pods[job_of(pod_name)]
        pod = group[pod_name]
        pod.command_runs = True
        if pod.is_reused:
            self.starts_in_place[job_of(pod_name)] += 1
        running = [peer for peer in group.values() if peer.command_runs]
        for peer in running:
            peer.partners.update(other.name for other in running)
            if (peer.job_uid, peer.attempt) != (pod.job_uid, pod.attempt):
                other = f"attempt {peer.attempt}" if peer.job_uid == pod.job_uid else "another job"
                self.violations.append(
                    f"{pod.name} started attempt {pod.attempt} while {peer.name} ran {other}"
                )

    def see_exit(self, pod_name: str, *, crashed: bool = False) -> None:
        if pod := self._pods[job_of(pod_name)].get(pod_name):
            pod.command_runs = False
            if crashed:
                self._crashes[pod.job_uid] += 1

    def see_restart(self, pod_name: str, attempt: int) -> None:
        """The pod's agent has ended its command, and waits to start `attempt`."""
        pod = self._pods[job_of(pod_name)][pod_name]
        pod.attempt = attempt
        pod.is_reused = True
        pod.command_runs = False
        pod.partners.clear()

    def see_job(self, change: str, body: Json) -> None:
        name, uid = body["metadata"]["name"], body["metadata"]["uid"]
        before, now = self._records.pop(uid, {}), body.get("status", {}).get("oarlock", {})
        self._names[uid] = name
        if change != "DELETED":
            self._records[uid] = now
        if not now:
            return  # New, or wiped: it owes nothing to its past.
        self._retries[uid] = max(self._retries[uid], now["retries"])
        if now["phase"] == "Succeeded":
            self._called_succeeded.add(uid)
        if now["phase"] == "Failed" != before.get("phase"):
            self.violations.append(f"{name} failed, though it may always restart: {now}")
        if before.get("phase") == "Succeeded" != now["phase"]:
            self.violations.append(f"{name} had succeeded, and is now {now['phase']}")
        for counter in ("attempt", "restarts"):
            if now[counter] < before.get(counter, 0):
                self.violations.append(f"the {counter} of {name} went back to {now[counter]}")

    def unsettled(self) -> Iterator[str]:
        """Once the faults stop, each job ends, or runs with a full set of pods and says so."""
        for uid, record in self._records.items():
            pods = self._pods[self._names[uid]].values()
            running = [pod for pod in pods if pod.phase == "Running"]
            seen = [(pod.job_uid, pod.attempt, pod.command_runs) for pod in running]
            full_set = [(uid, record.get("attempt"), True)] * self._ranks
            if seen != {"Succeeded": [], "Running": full_set}.get(record.get("phase", "")):
                commands = sum(pod.command_runs for pod in running)
                counts = f"{len(running)} running pods and {commands} commands"
                yield f"{self._names[uid]} has {counts}, and says {record}"

    def conclude(self) -> list[str]:
        found = [*self.violations, *self.unsettled()]
        for uid in self._called_succeeded - self._trained:
            found.append(f"{self._names[uid]} was called a success, and its leader never finished")
        for uid, retries in self._retries.items():
            if retries > (crashes := self._crashes[uid]):
                found.append(f"{self._names[uid]} spent {retries} retries on {crashes} crashes")
        return found


def _overlaps(new: _Pod, group: dict[str, _Pod]) -> Iterator[str]:
    for peer in (pod for pod in group.values() if pod.phase in ("Pending", "Running")):
        if peer.job_uid != new.job_uid:
            yield f"{new.name} was created beside {peer.name} of an earlier job"
        elif peer.is_reused and peer.attempt > new.attempt:
            continue  # An agent's word comes at once, and that of the watch may be late.
        elif peer.attempt != new.attempt:
            attempts = f"attempt {new.attempt} was created beside {peer.name} of {peer.attempt}"
            yield f"{new.name} of {attempts}"
        elif new.name in peer.partners:
            yield f"{new.name} was replaced alone, while {peer.name} ran on"
