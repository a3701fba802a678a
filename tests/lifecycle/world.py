"""An API server, its nodes and their kubelets in virtual time, with the truth about each pod."""

import heapq
import itertools
from dataclasses import dataclass, field

from oarlock.kinds.registry import kind_of
from oarlock.model.job import Response
from oarlock.model.replica import Replica
from oarlock.model.text import format_time
from oarlock.pods.build import Builder
from oarlock.pods.observe import observe

EPOCH = 1_800_000_000.0
NODES = ("node-0", "node-1", "node-2", "node-3")
RUNNING = {"running": {}}


def traceback(error):
    frame = '  File "/app/train.py", line 12, in step\n    work()'
    return f"Traceback (most recent call last):\n{frame}\n{error}\n"


GLOO = "RuntimeError: [../third_party/gloo/gloo/transport/tcp/pair.cc:534]"
OWN_ERROR = traceback("ValueError: bad shard")
LOST_PEER = traceback(f"{GLOO} Connection closed by peer [10.0.0.1]:4242")
TIMED_OUT = traceback(f"{GLOO} Timed out waiting 30000ms for recv operation to complete")


@dataclass(eq=False)
class SimulatedPod:
    body: dict
    replica: Replica
    attempt: int
    held: bool
    started: bool = False
    # Its trainer's container has not ended, whatever its node has reported.
    alive: bool = True
    # finished, crashed, victim, disrupted, stranded (on a silent node), removed (by the operator)
    fate: str | None = None
    culprit: "SimulatedPod | None" = None
    restarts: int = 0
    finished: bool = False
    log: str = "step 7\n"
    # What its kubelet knows: the state of each container, and what it will say at the end.
    state: dict = field(default_factory=lambda: {"waiting": {"reason": "PodInitializing"}})
    last_state: dict = field(default_factory=dict)
    sidecar: dict | None = None
    phase: str = "Pending"
    reason: str = ""

    @property
    def name(self):
        return self.body["metadata"]["name"]

    @property
    def uid(self):
        return self.body["metadata"]["uid"]

    @property
    def node(self):
        return self.body["spec"].get("nodeName")

    @property
    def restarts_in_place(self):
        return self.body["spec"]["restartPolicy"] != "Never"


class World:
    def __init__(self, manifest, random):
        self.random, self.now = random, EPOCH
        self.kind, self.manifest = kind_of(manifest), manifest
        self.workload = self.kind.load(manifest)
        self.version = 0
        self.pods, self.observed = {}, {}
        # Every pod that there ever was, by replica and attempt.
        self.history = {}
        # For each node that is off or cut off, what its kubelet will do when it is back.
        self.silent, self.lost_a_node = {}, False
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

    # The API server.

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
        if len(body["spec"]["containers"]) > 1:
            pod.sidecar = pod.state
        self.pods[pod.name] = self.history[pod.replica, pod.attempt] = pod
        self._publish(pod)
        self.after(self.random.uniform(0.1, 3), self._place, pod, workload.job, action.avoid)
        return pod

    def find(self, seen):
        pod = self.pods.get(seen.name)
        return pod if pod and pod.uid == seen.uid else None

    def logs(self):
        return {
            pod.uid: pod.log
            for pod in self.pods.values()
            if pod.started and pod.node not in self.silent
        }

    def release(self, pod):
        pod.held = False
        self._publish(pod)
        self._kubelet(0.5, self._start, pod, self.workload.job)

    def stop(self, pod):
        pod.fate = pod.fate or "removed"
        pod.body["spec"]["activeDeadlineSeconds"] = 1
        self._publish(pod)
        self._kubelet(self.random.uniform(1, 5), self._terminate, pod, 143)

    def delete(self, pod, fate, grace=None):
        metadata = pod.body["metadata"]
        if "deletionTimestamp" in metadata and grace != 0:
            return
        if "deletionTimestamp" not in metadata and (fate == "disrupted" or pod.fate is None):
            pod.fate = fate
        self._mark_deleted(pod, 30 if grace is None else grace)
        if grace == 0:
            self.after(0.2, self.collect, pod)
        takes = self.random.choice([0.2, 1, 2, 45]) if pod.alive else 0
        # Many trainers exit 0 on SIGTERM.
        self._kubelet(takes, self._terminate, pod, self.random.choice([0, 143]))
        self._kubelet(takes + 0.1, self._mark_deleted, pod, 0)
        self._kubelet(takes + 0.2, self.collect, pod)

    def collect(self, pod):
        if self.pods.get(pod.name) is pod:
            del self.pods[pod.name], self.observed[pod.name]
            self.on_pod_change()

    # What goes wrong.

    def evict(self, pod):
        """A trainer may exit with 0, and that is reported before the eviction is."""
        pod.fate, pod.reason = "disrupted", "Evicted"
        self._terminate(pod, self.random.choice([0, 137]))
        self.spread(pod, politely=True)

    def crash(self, pod):
        code = self.random.choice([1, 7, 137])
        if pod.restarts_in_place:
            pod.last_state = self._terminated(code)
            self._report(pod, {"waiting": {"reason": "CrashLoopBackOff"}})
            self._kubelet(10, self._restart_in_place, pod)
            return
        pod.fate = "crashed"
        if code != 137:
            pod.log += OWN_ERROR
        # Its news may come after its victims': the node is slow, or the launcher ends late.
        self._kubelet(
            self.random.choice([0, 1.5, 1.5 if code == 137 else 25]),
            self._exit,
            pod,
            code,
            self.now,
        )
        self.spread(pod)

    def crash_sidecar(self, pod):
        if pod.sidecar == RUNNING and not pod.restarts_in_place:
            pod.sidecar = self._terminated(2)
            self._report(pod)

    def lose_node(self, pod):
        """Its node loses power or its network. Kubernetes notices late, and the node returns."""
        node, power_cut = pod.node, self.random.random() < 0.5
        self.silent[node], self.lost_a_node = [], True
        for there in [other for other in self.pods.values() if other.node == node and other.alive]:
            if power_cut:
                there.fate = there.fate or "stranded"
                self.silent[node].append((self._reboot, there))
            self.spread(there, waiting=True)
        noticed = self.random.choice([5, 45])
        self.after(noticed, self._mark_unreachable, node)
        self.after(noticed + self.random.choice([35, 100, 400]), self._return, node)

    def spread(self, culprit, *, politely=False, waiting=False):
        """Its peers notice: they fail, or time out, or were told to stop too and exit with 0."""
        job = self.workload.job
        if not culprit.started or job.replaces_alone(culprit.replica):
            return
        role = job.roles.get(culprit.replica.role)
        # Where a loss is tolerated, a peer that then exits with 0 has succeeded.
        tolerated = any(rule.response is Response.TOLERATE for rule in job.policy_rules)
        politely = politely and role and not role.is_server and not tolerated
        code = 0 if politely and self.random.random() < 0.3 else 1
        for peer in self.pods.values():
            if self.random.random() < 0.7:
                delay = self.random.choice([3, 20] if waiting else [0, 0.3, 2])
                self.after(
                    delay, self._follow, peer, culprit, code, TIMED_OUT if waiting else LOST_PEER
                )

    def _follow(self, pod, culprit, code, error):
        if pod.started and pod.fate is None and not pod.restarts_in_place and pod is not culprit:
            pod.fate, pod.culprit = "victim", culprit
            pod.log += error * code
            self._kubelet(0, self._exit, pod, code, self.now)

    # The nodes and their kubelets.

    def _kubelet(self, seconds, step, pod, *arguments):
        def attempt():
            if pod.node in self.silent:
                self.silent[pod.node].append((step, pod, *arguments))
            else:
                step(pod, *arguments)

        self.after(seconds, attempt) if seconds else attempt()

    def _mark_unreachable(self, node):
        for pod in self.pods.values():
            if pod.node == node and "status" in pod.body:
                ready, _ = pod.body["status"]["conditions"]
                if ready["status"] == "True":
                    ready |= {"status": "False", "lastTransitionTime": format_time(self.now)}
                    self._publish(pod)

    def _return(self, node):
        for step, *arguments in self.silent.pop(node):
            step(*arguments)
        for pod in list(self.pods.values()):
            if pod.node == node:
                self._report(pod)

    def _reboot(self, pod):
        if not pod.started:
            pod.fate = None if pod.fate == "stranded" else pod.fate
        elif pod.restarts_in_place and pod.fate == "stranded":
            pod.fate, pod.last_state = None, self._terminated(255, "Unknown")
            self._restart_in_place(pod)
            self._train(pod, self.workload.job)
        elif pod.alive:
            pod.alive, pod.phase = False, "Failed"
            pod.sidecar = pod.sidecar and self._terminated(255, "Unknown")
            self._report(pod, self._terminated(255, "Unknown"))

    def _place(self, pod, job, avoid):
        if pod.alive:
            up = [node for node in NODES if node not in self.silent]
            pod.body["spec"]["nodeName"] = self.random.choice(
                [n for n in up if n not in avoid] or up
            )
            self._report(pod)
            self._kubelet(self.random.uniform(0, 2), self._start, pod, job)

    def _start(self, pod, job):
        if pod.alive and pod.node and not (pod.held or pod.started or pod.fate):
            pod.started, pod.phase, pod.sidecar = True, "Running", pod.sidecar and RUNNING
            self._report(pod, RUNNING)
            self._train(pod, job)

    def _train(self, pod, job):
        role = job.roles.get(pod.replica.role)
        if role and not role.is_server and role.pod_restart != "Always":
            self._kubelet(self.random.choice([20, 20, 22, 25, 40]), self._finish, pod)

    def _finish(self, pod):
        if pod.fate is None:
            pod.fate, pod.finished = "finished", True
            self._exit(pod, 0, self.now)
            # An uploader ends by itself, and a proxy never does.
            if pod.sidecar and self.random.random() < 0.7:
                self._kubelet(self.random.choice([1, 15]), self._end_sidecar, pod, 0)

    def _restart_in_place(self, pod):
        if pod.fate is None:
            pod.restarts += 1
            self._report(pod, RUNNING)

    def _terminate(self, pod, code):
        """All of its containers are stopped."""
        if pod.sidecar and "terminated" not in pod.sidecar:
            pod.sidecar = self._terminated(143)
        self._exit(pod, code, self.now)
        self._settle_soon(pod)

    def _exit(self, pod, code, at):
        if pod.alive:
            pod.alive = False
            ended = self._terminated(code)["terminated"] | {"finishedAt": format_time(at)}
            self._report(pod, {"terminated": ended | {"message": pod.log if code else ""}})
            self._settle_soon(pod)

    def _end_sidecar(self, pod, code):
        if pod.sidecar == RUNNING:
            pod.sidecar = self._terminated(code)
            self._report(pod)
            self._settle_soon(pod)

    def _settle_soon(self, pod):
        """The phase follows the last container a moment later, and the pod's reason with it."""
        if pod.sidecar != RUNNING:
            late = pod.state["terminated"]["exitCode"] == 0
            self._kubelet(self.random.choice([0, 0.1]) * late, self._settle, pod)

    def _settle(self, pod):
        states = filter(None, (pod.state, pod.sidecar))
        failed = pod.reason or any(state["terminated"]["exitCode"] for state in states)
        pod.phase = "Failed" if failed else "Succeeded"
        self._report(pod)

    def _terminated(self, code, reason=""):
        return {
            "terminated": {"exitCode": code, "finishedAt": format_time(self.now), "reason": reason}
        }

    def _mark_deleted(self, pod, grace):
        deadline = format_time(self.now + grace)
        pod.body["metadata"] |= {"deletionTimestamp": deadline, "deletionGracePeriodSeconds": grace}
        self._publish(pod)

    def _report(self, pod, state=None):
        pod.state = state or pod.state
        names = [container["name"] for container in pod.body["spec"]["containers"]]
        main = {"state": pod.state, "lastState": pod.last_state, "restartCount": pod.restarts}
        statuses = zip(names, (main, {"state": pod.sidecar}), strict=False)
        ready = str(pod.state == RUNNING and pod.sidecar in (None, RUNNING))
        pod.body["status"] = {
            "phase": pod.phase,
            "reason": pod.reason if pod.phase == "Failed" else "",
            "podIP": "10.0.0.1",
            "conditions": [
                {"type": type_, "status": ready} for type_ in ("Ready", "ContainersReady")
            ],
            "containerStatuses": [{"name": name, **status} for name, status in statuses],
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
