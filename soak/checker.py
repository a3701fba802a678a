"""The invariants, judged from the API server's watches alone.

The changes of pods come in one order and those of jobs in another. So what compares a job with
its pods is judged at the end, when both have caught up.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from soak.client import Json


@dataclass
class _Pod:
    """`job_uid` and `attempt` are those that it was created with, whatever it has lost since."""

    name: str
    job_uid: str
    attempt: int
    phase: str = "Pending"
    # The names of the pods that have run at the same time as this one.
    partners: set[str] = field(default_factory=set)


class Checker:
    def __init__(self, ranks: int) -> None:
        self.violations: list[str] = []
        self.pods_seen = 0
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
        group = self._pods[metadata["name"].rsplit("-", 2)[0]]
        if change == "ADDED":
            attempt = int(metadata["labels"]["oarlock/attempt"])
            new = _Pod(metadata["name"], metadata["ownerReferences"][0]["uid"], attempt)
            self.violations += _overlaps(new, group)
            group[new.name] = new
            self.pods_seen += 1
        pod = group[metadata["name"]]
        if change == "DELETED":
            del group[pod.name]
        elif status["phase"] != pod.phase:
            pod.phase = status["phase"]
            running = [peer for peer in group.values() if peer.phase == "Running"]
            for peer in running:
                peer.partners.update(other.name for other in running)
            if pod.phase == "Failed" and status.get("reason") != "Evicted":
                self._crashes[pod.job_uid] += 1
            if pod.phase == "Succeeded" and pod.name.endswith("-master-0"):
                self._trained.add(pod.job_uid)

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
            seen = [(pod.job_uid, pod.attempt) for pod in pods if pod.phase == "Running"]
            expected = {"Succeeded": [], "Running": [(uid, record.get("attempt"))] * self._ranks}
            if seen != expected.get(record.get("phase", "")):
                yield f"{self._names[uid]} has {len(seen)} running pods, and says {record}"

    def conclude(self) -> list[str]:
        found = [*self.violations, *self.unsettled()]
        for uid in self._called_succeeded - self._trained:
            found.append(f"{self._names[uid]} was called a success, and its master never finished")
        for uid, retries in self._retries.items():
            if retries > (crashes := self._crashes[uid]):
                found.append(f"{self._names[uid]} spent {retries} retries on {crashes} crashes")
        return found


def _overlaps(new: _Pod, group: dict[str, _Pod]) -> Iterator[str]:
    for peer in (pod for pod in group.values() if pod.phase in ("Pending", "Running")):
        if peer.job_uid != new.job_uid:
            yield f"{new.name} was created beside {peer.name} of an earlier job"
        elif peer.attempt != new.attempt:
            attempts = f"attempt {new.attempt} was created beside {peer.name} of {peer.attempt}"
            yield f"{new.name} of {attempts}"
        elif new.name in peer.partners:
            yield f"{new.name} was replaced alone, while {peer.name} ran on"
