"""An API server, its nodes and their kubelets in virtual time, with the truth about each pod."""

import heapq
import itertools
import math
from dataclasses import dataclass, field

from oarlock.kinds.registry import kind_of
from oarlock.model.cause import Cause, Obstacle
from oarlock.model.cluster import AgentDelivery
from oarlock.model.job import Response
from oarlock.model.problem import InvalidJob
from oarlock.model.replica import Replica
from oarlock.model.text import format_time
from oarlock.pods.build import Builder
from oarlock.pods.draft import AGENT_ANNOTATION, ATTEMPT_LABEL
from oarlock.pods.gate import GATE_ANNOTATION
from oarlock.pods.observe import observe
from tests.simulator.agent import SIGHTS, Agent
from tests.simulator.jobs import REFERENCED

EPOCH = 1_800_000_000.0
NODES = ("node-0", "node-1", "node-2", "node-3")
RUNNING = {"running": {}}
DONE = {"terminated": {"exitCode": 0}}
DELIVERY = AgentDelivery("operator:8443", "files", ())


def traceback(error):
    frame = '  File "/app/train.py", line 12, in step\n    work()'
    return f"Traceback (most recent call last):\n{frame}\n{error}\n"


GLOO = "RuntimeError: [../third_party/gloo/gloo/transport/tcp/pair.cc:534]"
OWN_ERROR = traceback("ValueError: bad shard")
LOST_PEER = traceback(f"{GLOO} Connection closed by peer [10.0.0.1]:4242")
TIMED_OUT = traceback(f"{GLOO} Timed out waiting 30000ms for recv operation to complete")


@dataclass(eq=False)
class Run:
    """The truth about one replica's command in one attempt."""

    pod: "SimulatedPod"
    attempt: int
    started: bool = False
    ended: bool = False
    # finished, crashed, victim, disrupted, stranded (on a silent node), removed (by the operator),
    # or spoiled (by what an earlier attempt left in its container)
    fate: str | None = None
    culprit: "Run | None" = None
    finished: bool = False
    hung_at: float | None = None
    ever_hung: bool = False
    # While it is hung: one of the agent's SIGHTS. It may have been the one that held the others up.
    sight: str = "waits"
    held_up: bool = False
    first_step_at: float = math.inf
    log: str = "step 7\n"

    def has_stepped(self, now):
        return self.first_step_at <= min(now, self.hung_at or now)


@dataclass(eq=False)
class SimulatedPod:
    body: dict
    replica: Replica
    run: Run = None
    agent: Agent | None = None
    # Its trainer's container has not ended, whatever its node has reported.
    alive: bool = True
    restarts: int = 0
    has_left_overs: bool = False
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
    def held(self):
        return self.body["metadata"]["annotations"].get(GATE_ANNOTATION) == ""

    @property
    def is_going(self):
        deleted = "deletionTimestamp" in self.body["metadata"]
        return deleted or "activeDeadlineSeconds" in self.body["spec"]

    @property
    def restarted_by_kubelet(self):
        return self.body["spec"]["restartPolicy"] != "Never"


class World:
    def __init__(self, manifest, random):
        self.random, self.now = random, EPOCH
        self.kind, self.manifest = kind_of(manifest), manifest
        # `job` is the last one that was valid, and `loaded` what an operator makes of the manifest.
        self.job = self.loaded = None
        self._load(manifest)
        self.version = 0
        self.pods, self.observed = {}, {}
        # Every run that there ever was, by replica and attempt.
        self.history = {}
        # For each node that is off or cut off, what its kubelet will do when it is back.
        self.silent, self.lost_a_node = {}, False
        # What can be wrong with a cluster: pods are refused, find no room, or cannot run.
        self.refusal, self.full_until = None, 0
        self.rejects_pods = self.lacks_python = self.trains_apart = False
        self.operator = self.referee = None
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
            self._load(manifest)
        self.manifest = manifest
        self.version += 1
        self.operator.job_changed()

    def _load(self, manifest):
        try:
            workload = self.kind.load(manifest, others=REFERENCED)
            self.job, self.loaded = workload.job, (workload.job, Builder(workload))
        except InvalidJob as error:
            blocked = self.kind.load_blocked(manifest, Obstacle(Cause.INVALID, str(error)))
            self.job, self.loaded = self.job or blocked, (blocked, None)

    def create(self, builder, action, peers):
        if builder.workload.pod_name(action.replica) in self.pods:
            return None
        delivery = DELIVERY if action.agent else None
        body = builder.pod(action.replica, action.attempt, peers, agent=delivery)
        body["metadata"] |= {
            "uid": f"pod-{next(self._order)}",
            "creationTimestamp": format_time(self.now),
        }
        pod = self.pods[body["metadata"]["name"]] = SimulatedPod(body, action.replica)
        self.new_run(pod, action.attempt)
        if action.agent:
            pod.agent = Agent(self, pod, in_place=body["metadata"]["annotations"][AGENT_ANNOTATION])
        if len(body["spec"]["containers"]) > 1:
            pod.sidecar = pod.state
        self.publish(pod)
        self.after(self.random.uniform(0.1, 3), self._place, pod, action.avoid)
        return pod

    def find(self, seen):
        pod = self.pods.get(seen.name)
        return pod if pod and pod.uid == seen.uid else None

    def open_gate(self, pod, peers):
        if pod.held:
            pod.body["metadata"]["annotations"][GATE_ANNOTATION] = peers
            self.publish(pod)
            self.kubelet(0.5, self._start_container, pod)

    def relabel(self, pod, attempt):
        pod.body["metadata"]["labels"][ATTEMPT_LABEL] = str(attempt)
        self.publish(pod)

    def stop(self, pod):
        pod.run.fate = pod.run.fate or "removed"
        pod.body["spec"]["activeDeadlineSeconds"] = 1
        self.publish(pod)
        self.kubelet(self.random.uniform(1, 5), self._terminate, pod, 143)

    def delete(self, pod, fate, grace=None):
        metadata = pod.body["metadata"]
        if "deletionTimestamp" in metadata and grace != 0:
            return
        if "deletionTimestamp" not in metadata and (fate == "disrupted" or pod.run.fate is None):
            pod.run.fate = fate
        self._mark_deleted(pod, 30 if grace is None else grace)
        if grace == 0:
            self.after(0.2, self.collect, pod)
        takes = self.random.choice([0.2, 1, 2, 45]) if pod.alive else 0
        # Many trainers exit 0 on SIGTERM.
        self.kubelet(takes, self._terminate, pod, self.random.choice([0, 143]))
        self.kubelet(takes + 0.1, self._mark_deleted, pod, 0)
        self.kubelet(takes + 0.2, self.collect, pod)

    def collect(self, pod):
        if self.pods.get(pod.name) is pod:
            del self.pods[pod.name], self.observed[pod.name]
            self.operator.pods_changed()

    # What goes wrong.

    def evict(self, pod):
        """A trainer may exit with 0, and that is reported before the eviction is."""
        pod.run.fate, pod.reason = "disrupted", "Evicted"
        if pod.agent and self.random.random() < 0.5:
            pod.agent.take_sigterm()  # It saves first.
            self.kubelet(self.random.choice([1, 25]), self._terminate, pod, 0)
            return
        self._terminate(pod, self.random.choice([0, 137]))
        self.spread(pod, politely=True)

    def crash(self, pod):
        code = self.random.choice([1, 7, 137])
        if pod.restarted_by_kubelet:
            pod.last_state = self._terminated(code)
            self._report(pod, {"waiting": {"reason": "CrashLoopBackOff"}})
            self.kubelet(10, self._restart_container, pod)
            return
        pod.run.fate = "crashed"
        pod.has_left_overs = self.random.random() < 0.2
        if code != 137:
            pod.run.log += OWN_ERROR
            if pod.agent:
                pod.agent.report()
        # Its news may come after its victims': the node is slow, or the launcher ends late.
        delay = self.random.choice([0, 1.5, 1.5 if code == 137 else 25])
        self.kubelet(delay, self._end_command, pod, pod.run, code, self.now)
        self.spread(pod)

    def crash_sidecar(self, pod):
        if pod.sidecar == RUNNING and not pod.restarted_by_kubelet:
            pod.sidecar = self._terminated(2)
            self._report(pod)

    def hang(self):
        """Every rank stops, until its attempt is ended or the cause goes away."""
        runs = [pod.run for pod in self.pods.values() if pod.run.started]
        if not runs or any(run.hung_at for run in runs):
            return
        for run in runs:
            run.hung_at, run.ever_hung = self.now, True
            run.sight = self.random.choice(["waits"] * 5 + ["holds the GIL"])
            self.after(100, setattr, run, "hung_at", None)
        # With no culprit, a link has failed.
        if sight := self.random.choice([None, *list(SIGHTS)[1:]]):
            culprit = self.random.choice(runs)
            culprit.sight, culprit.held_up = sight, True

    def stop_on_order(self, pod):
        run = pod.run
        self.referee.check_notice(run)
        if run.fate is None:
            leaving = (
                p.run for p in self.pods.values() if p.agent and p.agent.stopped_by == "signal"
            )
            run.culprit = next(leaving, None)
            run.fate = "victim" if run.culprit else "removed"
        self.kubelet(self.random.choice([0.1, 10]), self._end_command, pod, run, 143, self.now)

    def lose_node(self, pod):
        """Its node loses power or its network. Kubernetes notices late, and the node returns."""
        node, power_cut = pod.node, self.random.random() < 0.5
        self.silent[node], self.lost_a_node = [], True
        for there in [other for other in self.pods.values() if other.node == node and other.alive]:
            if power_cut:
                there.run.fate = there.run.fate or "stranded"
                self.silent[node].append((self._reboot, there))
            self.spread(there, waiting=True)
        noticed = self.random.choice([5, 45])
        outage = noticed + self.random.choice([35, 100, 400])
        self.after(noticed, self._mark_unreachable, node)
        self.after(outage, self._return, node)
        # A cut holds every rank up, and is no hang.
        for run in (other.run for other in self.pods.values() if not power_cut):
            if run.started and not run.hung_at:
                run.hung_at, run.sight = self.now, "waits"
                self.after(outage + 6, setattr, run, "hung_at", None)

    def spread(self, culprit, *, politely=False, waiting=False):
        """Its peers notice: they fail, or time out, or were told to stop too and exit with 0."""
        job = self.job
        if not culprit.run.started or job.replaces_alone(culprit.replica):
            return
        role = job.roles.get(culprit.replica.role)
        # Where a loss is tolerated, a peer that then exits with 0 has succeeded.
        tolerated = any(rule.response is Response.TOLERATE for rule in job.policy_rules)
        politely = politely and role and not role.is_server and not tolerated
        code = 0 if politely and self.random.random() < 0.3 else 1
        for peer in self.pods.values():
            if self.random.random() < 0.7 and peer.run.started:
                delay = self.random.choice([3, 20] if waiting else [0, 0.3, 2])
                error = TIMED_OUT if waiting else LOST_PEER
                self.after(delay, self._follow, peer.run, culprit.run, code, error)

    def _follow(self, run, culprit, code, error):
        if run.fate is None and not run.pod.restarted_by_kubelet and run is not culprit:
            run.fate, run.culprit = "victim", culprit
            run.log += error * code
            self.kubelet(0, self._end_command, run.pod, run, code, self.now)

    # A replica's command.

    def new_run(self, pod, attempt):
        pod.run = self.history[pod.replica, attempt] = Run(pod, attempt)

    def start_command(self, pod):
        if pod.alive and not (pod.run.started or pod.run.fate):
            self.referee.check_start(pod.run)
            pod.run.started = True
            if pod.has_left_overs and pod.agent:
                self._spoil(pod)
            else:
                pod.run.first_step_at = self.now + self.random.choice([0, 2])
                self._train(pod)

    def _spoil(self, pod):
        """It fails at its start, or waits for a lock. None of its peers makes a step either."""
        run = pod.run
        run.fate = "spoiled"
        if self.random.random() < 0.5:
            run.log += OWN_ERROR
            self.kubelet(1, self._end_command, pod, run, 1, self.now + 1)
        else:
            run.hung_at, run.sight, run.held_up = self.now, "asleep", True

    def _train(self, pod):
        role = self.job.roles.get(pod.replica.role)
        if not (role and role.is_server) and pod.body["spec"]["restartPolicy"] != "Always":
            self.kubelet(self.random.choice([20, 20, 22, 25, 40]), self._finish, pod, pod.run)

    def _finish(self, pod, run):
        if run.fate is None and run.hung_at:
            self.kubelet(20, self._finish, pod, run)
        elif run.fate is None:
            run.fate, run.finished = "finished", True
            self._end_command(pod, run, 0, self.now)
            # An uploader ends by itself, and a proxy never does.
            if pod.sidecar and self.random.random() < 0.7:
                self.kubelet(self.random.choice([1, 15]), self._end_sidecar, pod, 0)

    def _end_command(self, pod, run, code, at):
        if run is pod.run and not run.ended:
            run.ended = True
            if not (pod.agent and pod.agent.outlives(code, at)):
                self.end_container(pod, code, at)

    # The nodes and their kubelets.

    def kubelet(self, seconds, step, pod, *arguments):
        def attempt():
            if pod.node in self.silent:
                self.silent[pod.node].append((step, pod, *arguments))
            else:
                step(pod, *arguments)

        self.after(seconds, attempt) if seconds else attempt()

    def _mark_unreachable(self, node):
        for pod in self.pods.values():
            if pod.node == node:
                ready, _ = pod.body["status"]["conditions"]
                if ready["status"] == "True":
                    ready |= {"status": "False", "lastTransitionTime": format_time(self.now)}
                    self.publish(pod)

    def _return(self, node):
        for step, *arguments in self.silent.pop(node):
            step(*arguments)
        for pod in list(self.pods.values()):
            if pod.node == node:
                self._report(pod)

    def _reboot(self, pod):
        if pod.phase == "Pending":
            pod.run.fate = None if pod.run.fate == "stranded" else pod.run.fate
        elif pod.restarted_by_kubelet and pod.run.fate == "stranded":
            pod.run.fate, pod.last_state = None, self._terminated(255, "Unknown")
            self._restart_container(pod)
            if pod.run.started:
                self._train(pod)
        elif pod.alive:
            pod.alive, pod.phase = False, "Failed"
            pod.sidecar = pod.sidecar and self._terminated(255, "Unknown")
            self._report(pod, self._terminated(255, "Unknown"))

    def _place(self, pod, avoid):
        if not pod.alive:
            return
        if self.now < self.full_until and pod.replica.index:
            unschedulable = {"type": "PodScheduled", "status": "False", "message": "no room"}
            pod.body["status"] = {"phase": "Pending", "conditions": [unschedulable]}
            self.publish(pod)
            self.after(self.full_until - self.now + 1, self._place, pod, avoid)
            return
        up = [node for node in NODES if node not in self.silent]
        pod.body["spec"]["nodeName"] = self.random.choice([n for n in up if n not in avoid] or up)
        if self.rejects_pods:
            pod.body["spec"]["nodeName"] = NODES[0]
            pod.alive, pod.phase, pod.reason = False, "Failed", "OutOfcpu"
            pod.run.fate = "disrupted"
        self._report(pod)
        self.kubelet(self.random.uniform(0, 2), self._start_container, pod)

    def _start_container(self, pod):
        """An agent is its pod's gate, so its container starts while that is closed."""
        if not (pod.alive and pod.node) or pod.run.fate or (pod.held and not pod.agent):
            return
        if pod.agent and self.lacks_python:
            pod.run.fate, pod.run.log = "crashed", 'exec: "python3": not found'
            self.end_container(pod, 128, self.now, "StartError")
            return
        if pod.phase == "Pending":
            pod.phase, pod.sidecar = "Running", pod.sidecar and RUNNING
            self._report(pod, RUNNING)
        if pod.agent:
            pod.agent.look_at_gate()
        else:
            self.start_command(pod)

    def _restart_container(self, pod):
        if pod.run.fate is None:
            pod.restarts += 1
            self._report(pod, RUNNING)

    def _terminate(self, pod, code):
        """All of its containers are stopped."""
        if pod.sidecar and "terminated" not in pod.sidecar:
            pod.sidecar = self._terminated(143)
        self.end_container(pod, code, self.now)
        self._settle_soon(pod)

    def end_container(self, pod, code, at, reason=""):
        if pod.alive:
            pod.alive = False
            ended = self._terminated(code, reason)["terminated"] | {"finishedAt": format_time(at)}
            self._report(pod, {"terminated": ended | {"message": pod.run.log if code else ""}})
            self._settle_soon(pod)

    def _end_sidecar(self, pod, code):
        if pod.sidecar == RUNNING:
            pod.sidecar = self._terminated(code)
            self._report(pod)
            self._settle_soon(pod)

    def _settle_soon(self, pod):
        """The phase follows the last container a moment later, and the pod's reason with it."""
        if pod.sidecar != RUNNING and "terminated" in pod.state:
            late = pod.state["terminated"]["exitCode"] == 0
            self.kubelet(self.random.choice([0, 0.1]) * late, self._settle, pod)

    def _settle(self, pod):
        states = filter(None, (pod.state, pod.sidecar))
        failed = pod.reason or any(state.get("terminated", {}).get("exitCode") for state in states)
        pod.phase = "Failed" if failed else "Succeeded"
        self._report(pod)

    def _terminated(self, code, reason=""):
        return {
            "terminated": {"exitCode": code, "finishedAt": format_time(self.now), "reason": reason}
        }

    def _mark_deleted(self, pod, grace):
        deadline = format_time(self.now + grace)
        pod.body["metadata"] |= {"deletionTimestamp": deadline, "deletionGracePeriodSeconds": grace}
        self.publish(pod)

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
            "initContainerStatuses": [
                {"name": init["name"], "state": RUNNING if pod.phase == "Pending" else DONE}
                for init in pod.body["spec"].get("initContainers", ())
            ],
            "containerStatuses": [{"name": name, **status} for name, status in statuses],
        }
        self.publish(pod)

    def publish(self, pod):
        if self.pods.get(pod.name) is pod:
            self.observed[pod.name] = observe(self.kind, pod.body)
            self.operator.pods_changed()
