"""An API server and its kubelets in virtual time, with the truth about why each pod ended."""

import heapq
import itertools
from dataclasses import dataclass

from oarlock.kinds.registry import kind_of
from oarlock.model.replica import Replica
from oarlock.model.text import format_time
from oarlock.pods.build import Builder
from oarlock.pods.observe import observe

EPOCH = 1_800_000_000.0
LOST_PEER = "RuntimeError: Connection closed by peer"


@dataclass(eq=False)
class SimulatedPod:
    body: dict
    replica: Replica
    attempt: int
    held: bool
    started: bool = False
    # Its process has not ended, whatever its node has reported.
    alive: bool = True
    # finished, crashed, victim, disrupted, or removed (by the operator)
    fate: str | None = None
    culprit: "SimulatedPod | None" = None
    restarts: int = 0
    finished: bool = False

    @property
    def name(self):
        return self.body["metadata"]["name"]

    @property
    def uid(self):
        return self.body["metadata"]["uid"]


class World:
    def __init__(self, manifest, random):
        self.random, self.now = random, EPOCH
        self.kind, self.manifest = kind_of(manifest), manifest
        self.workload = self.kind.load(manifest)
        self.version = 0
        self.pods, self.observed = {}, {}
        # Every pod that there ever was, by replica and attempt.
        self.history = {}
        self.on_job_change = self.on_pod_change = lambda: None
        self._events, self._order = [], itertools.count()

    def after(self, seconds, event, *arguments):
        heapq.heappush(self._events, (self.now + seconds, next(self._order), event, arguments))

    def run(self, most_events):
        """Whether it came to rest."""
        for _ in range(most_events):
            if not self._events:
                return True
            self.now, _, event, arguments = heapq.heappop(self._events)
            event(*arguments)
        return False

    def edit(self, manifest):
        if manifest is not None and any(
            manifest[part] != self.manifest[part] for part in ("metadata", "spec")
        ):
            self.workload = self.kind.load(manifest)
        self.manifest = manifest
        self.version += 1
        self.on_job_change()

    def create(self, workload, action):
        if workload.pod_name(action.replica) in self.pods:
            return None
        body = Builder(workload, local=_NoAddresses()).pod(action.replica, action.attempt)
        body["metadata"] |= {
            "uid": f"pod-{next(self._order)}",
            "creationTimestamp": format_time(self.now),
        }
        held = bool(workload.job.gate_of(action.replica)) and not action.released
        pod = SimulatedPod(body, action.replica, action.attempt, held)
        self.pods[pod.name] = self.history[pod.replica, pod.attempt] = pod
        self._publish(pod)
        self.after(self.random.uniform(0.1, 3), self._place, pod, workload.job)
        return pod

    def find(self, seen):
        pod = self.pods.get(seen.name)
        return pod if pod and pod.uid == seen.uid else None

    def release(self, pod):
        pod.held = False
        self._publish(pod)
        self.after(0.5, self._start, pod, self.workload.job)

    def stop(self, pod):
        pod.fate = pod.fate or "removed"
        pod.body["spec"]["activeDeadlineSeconds"] = 1
        self._publish(pod)
        self.after(self.random.uniform(1, 5), self._exit, pod, 143)

    def delete(self, pod, fate, grace=None):
        if "deletionTimestamp" in pod.body["metadata"]:
            return
        if fate == "disrupted" or pod.fate is None:
            pod.fate = fate
        grace = 30 if grace is None else grace
        pod.body["metadata"] |= {
            "deletionTimestamp": format_time(self.now + grace),
            "deletionGracePeriodSeconds": grace,
        }
        self._publish(pod)
        takes = self.random.choice([0.2, 1, 2, 45]) if pod.alive else 0
        # Many trainers exit 0 on SIGTERM.
        self.after(takes, self._exit, pod, self.random.choice([0, 143]))
        self.after(takes + 0.2, self.collect, pod)

    def collect(self, pod):
        if self.pods.get(pod.name) is pod:
            del self.pods[pod.name], self.observed[pod.name]
            self.on_pod_change()

    def evict(self, pod):
        pod.fate = "disrupted"
        self._exit(pod, 137, reason="Evicted")
        self.spread(pod)

    def crash(self, pod):
        code = self.random.choice([1, 7, 137])
        if pod.body["spec"]["restartPolicy"] != "Never":
            self._crash_in_place(pod, code)
            return
        pod.fate = "crashed"
        # Where victims can be told by their words, their news may arrive first.
        late = self.random.choice([0, 1.5])
        self._exit(pod, code, "ValueError: bad shard", report_after=late)
        self.spread(pod)

    def spread(self, culprit):
        job = self.workload.job
        if not culprit.started or job.replaces_alone(culprit.replica):
            return
        for peer in self.pods.values():
            if self.random.random() < 0.7:
                self.after(self.random.choice([0, 0.3, 2]), self._follow, peer, culprit)

    def _follow(self, pod, culprit):
        in_place = pod.body["spec"]["restartPolicy"] != "Never"
        if pod.started and pod.fate is None and not in_place:
            pod.fate, pod.culprit = "victim", culprit
            self._exit(pod, 1, LOST_PEER)

    def _place(self, pod, job):
        if pod.alive:
            pod.body["spec"]["nodeName"] = "node"
            self._report(pod, "Pending", {"waiting": {"reason": "PodInitializing"}})
            self.after(self.random.uniform(0, 2), self._start, pod, job)

    def _start(self, pod, job):
        if pod.held or pod.started or pod.fate or "nodeName" not in pod.body["spec"]:
            return
        pod.started = True
        self._report(pod, "Running", {"running": {}})
        role = job.roles.get(pod.replica.role)
        if role and not role.is_server and role.pod_restart != "Always":
            self.after(self.random.choice([20, 20, 22, 25, 40]), self._finish, pod)

    def _finish(self, pod):
        if pod.fate is None:
            pod.fate, pod.finished = "finished", True
            self._exit(pod, 0)

    def _crash_in_place(self, pod, code):
        last = {"terminated": {"exitCode": code, "finishedAt": format_time(self.now)}}
        self._report(pod, "Running", {"waiting": {"reason": "CrashLoopBackOff"}}, lastState=last)
        self.after(10, self._restart_in_place, pod)

    def _restart_in_place(self, pod):
        if pod.fate is None:
            pod.restarts += 1
            self._report(pod, "Running", {"running": {}})

    def _exit(self, pod, code, message="", reason="", report_after=0):
        if not pod.alive:
            return
        pod.alive = False
        ended = {"exitCode": code, "finishedAt": format_time(self.now), "message": message}

        def report():
            self._report(pod, "Failed" if code else "Succeeded", {"terminated": ended}, reason)

        self.after(report_after, report) if report_after else report()

    def _report(self, pod, phase, state, reason="", **more):
        name = pod.body["spec"]["containers"][0]["name"]
        container = {"name": name, "state": state, "restartCount": pod.restarts, **more}
        pod.body["status"] = {
            "phase": phase,
            "reason": reason,
            "podIP": "10.0.0.1",
            "containerStatuses": [container],
        }
        self._publish(pod)

    def _publish(self, pod):
        if self.pods.get(pod.name) is pod:
            pod.body["metadata"]["annotations"]["oarlock/peers"] = "" if pod.held else "open"
            self.observed[pod.name] = observe(self.kind, pod.body)
            self.on_pod_change()


class _NoAddresses:
    loopback = False

    def host(self, replica):
        return str(replica)

    qualified_host = host

    def port(self, replica):
        return 1
