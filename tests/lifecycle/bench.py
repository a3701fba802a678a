"""One job on a bench: a test says what befalls its pods, and reads what its loop does."""

from dataclasses import replace

from oarlock.diagnosis.failures import read_failure
from oarlock.kinds.registry import kind_of, state_of
from oarlock.lifecycle.rules import decide
from oarlock.model.observation import Exit, Observation, Pod, Stage
from oarlock.model.plan import Create, Delete, DeleteJob, Release, Stop
from oarlock.model.replica import Replica
from oarlock.model.state import State
from oarlock.pods.build import Builder
from oarlock.reconcile.loop import JobLoop

START = 1_800_000_000.0


class Bench:
    """Pods are keyed by replica, such as `worker-0`. A deleted pod stays until `reap`."""

    def __init__(self, manifest, **settings):
        self.kind, self.manifest = kind_of(manifest), manifest
        manifest["metadata"].setdefault("annotations", {}).update(
            {f"oarlock/{name.replace('_', '-')}": value for name, value in settings.items()}
        )
        self.now, self.pods, self.circumstances = START, {}, {}
        self.workload = self.kind.load(manifest)
        self.job = self.workload.job
        self.loop = JobLoop(self.kind, START, progress_delay=0)

    @property
    def state(self):
        return state_of(self.kind, self.manifest) or State()

    @property
    def status(self):
        return self.manifest["status"]

    @property
    def attempts(self):
        return {name: pod.attempt for name, pod in self.pods.items()}

    def reload(self):
        self.workload = self.kind.load(self.manifest)
        self.job = self.workload.job
        return self.settle()

    def observe(self, live=True):
        seen = self.loop.observe(Observation(tuple(map(_with_failures, self.pods.values())), live))
        return replace(seen, **{"may_have_missed_pods": False, **self.circumstances})

    def decide(self, live=True):
        """What the lifecycle would do now, without doing it."""
        self.loop.begin(self.manifest | {}, {})
        return decide(self.job, self.state, self.observe(live), self.now)

    def settle(self):
        """Make passes until nothing changes. `actions` and `writes` tell what it took."""
        self.steps, self.actions = [], []
        self.loop.load(self.job, None if self.job.blocked else Builder(self.workload))
        for _ in range(10):
            before = dict(self.pods), self.writes
            self._pass()
            if (self.pods, self.writes) == before:
                return self
        raise AssertionError("the job does not settle")

    def _pass(self):
        self.loop.begin(self.manifest | {}, self.manifest["metadata"].get("annotations", {}))
        while True:
            step = self.loop.step(self.observe(), self.now)
            self.steps.append(step)
            self._carry_out(step)
            if step.plan:
                self.wake_at = step.wake_at
                return

    @property
    def writes(self):
        return sum(bool(step.write) for step in self.steps)

    def wait(self, seconds):
        self.now += seconds
        return self.settle()

    def change(self, *names, **fields):
        for name in names:
            self.pods[name] = replace(self.pods[name], **fields)
        return self.settle()

    def start(self, *names):
        self.settle()
        return self.change(*names or self.pods, stage=Stage.RUNNING, node="node-1", address="::1")

    def exit(self, *names, code=0, log="", reason="", **fields):
        stage = Stage.FAILED if code else Stage.SUCCEEDED
        fields = {"alive": False, "exit": Exit(code, self.now, reason, log), **fields}
        return self.change(*names, stage=stage, **fields)

    def evict(self, *names):
        return self.exit(*names, code=137, disruption="The node was low on memory")

    def lose(self, *names):
        for name in names:
            del self.pods[name]
        return self.settle()

    def reap(self):
        return self.lose(*(name for name, pod in self.pods.items() if pod.deletion_deadline))

    def suspend(self, suspend=True):
        self.manifest["spec"].setdefault("runPolicy", {})["suspend"] = suspend
        return self.reload()

    def targets(self, action_type):
        return {str(each.pod.replica) for each in self.actions if isinstance(each, action_type)}

    def add(self, name, attempt=0, **fields):
        fields = {"created_at": self.now, **fields}
        uid = f"{name}/{attempt}"
        self.pods[name] = Pod(
            f"{self.job.name}-{name}", uid, Replica.parse(name), attempt, **fields
        )

    def _carry_out(self, step):
        releases = [Release(pod, pod.attempt) for pod in step.open_gates]
        self.actions += [*step.ends, *releases, *step.creates]
        for end in step.ends:
            self._end(end)
        for pod in step.open_gates:
            self._update(pod, held=False)
        for create in step.creates:
            self._create(create)
        if step.write:
            self.manifest["status"] = step.write.status
            self.loop.stored()
        if step.delete_job:
            self.actions.append(DeleteJob())

    def _create(self, action: Create):
        self.avoided = action.avoid
        assert str(action.replica) not in self.pods
        held = bool(self.job.gate_of(action.replica)) and not action.released
        fields = {"held": held, "shape": self.job.shape, "has_agent": action.agent}
        self.add(str(action.replica), action.attempt, **fields)

    def _end(self, action):
        match action:
            case Stop(pod):
                self._update(pod, stopped=True)
            case Delete(pod, 0):
                self._update(pod, force_deleted=True, deletion_deadline=self.now)
            case Delete(pod, grace):
                self._update(pod, deletion_deadline=self.now + (grace or 30))

    def _update(self, pod, **changes):
        self.pods[str(pod.replica)] = replace(self.pods[str(pod.replica)], **changes)


def _with_failures(pod):
    """Read its termination messages, as `observe` does."""
    ends = {name: getattr(pod, name) for name in ("exit", "last_crash", "failed_sidecar")}
    read = {
        name: replace(end, failure=read_failure(end.log, end.code))
        for name, end in ends.items()
        if end and end.log
    }
    return replace(pod, **read)
