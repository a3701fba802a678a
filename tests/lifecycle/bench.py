"""One job on a bench: a test says what befalls its pods, and reads what the lifecycle does."""

from dataclasses import replace

from oarlock.kinds.registry import kind_of, state_of
from oarlock.lifecycle import decide
from oarlock.model.observation import Exit, Observation, Pod, Stage
from oarlock.model.plan import Create, Delete, Release, Stop
from oarlock.model.replica import Replica
from oarlock.model.state import State

START = 1_800_000_000.0


class Bench:
    """Pods are keyed by replica, such as `worker-0`. A deleted pod stays until `reap`."""

    def __init__(self, manifest, **settings):
        self.kind, self.manifest = kind_of(manifest), manifest
        manifest["metadata"].setdefault("annotations", {}).update(
            {f"oarlock/{name.replace('_', '-')}": value for name, value in settings.items()}
        )
        self.now, self.pods, self.circumstances = START, {}, {}
        self.job = self.kind.load(manifest).job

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
        self.job = self.kind.load(self.manifest).job
        return self.settle()

    def decide(self, live=True):
        seen = Observation(tuple(self.pods.values()), live, **self.circumstances)
        return decide(self.job, self.state, seen, self.now)

    def settle(self):
        """Decide, act and store until nothing changes. `actions` and `writes` tell what it took."""
        self.actions, self.writes = [], 0
        for _ in range(10):
            plan = self.decide()
            status = self.kind.status(self.manifest, self.job, plan, self.now)
            changed = status != self.manifest.get("status")
            self.manifest["status"], self.wake_at = status, plan.wake_at
            self.writes += changed
            self.actions += plan.actions
            if not sum(map(self._perform, plan.actions)) and not changed:
                return self
        raise AssertionError("the job does not settle")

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

    def _perform(self, action):
        match action:
            case Create(replica, attempt, released, avoid):
                self.avoided = avoid
                assert str(replica) not in self.pods
                held = bool(self.job.gate_of(replica)) and not released
                self.add(str(replica), attempt, held=held, shape=self.job.shape)
                return True
            case Release(pod):
                changes = {"held": False}
            case Stop(pod):
                changes = {"stopped": True}
            case Delete(pod, 0):
                changes = {"force_deleted": True, "deletion_deadline": self.now}
            case Delete(pod, grace):
                changes = {"deletion_deadline": self.now + (grace or 30)}
            case _:
                return False
        self.pods[str(pod.replica)] = replace(pod, **changes)
        return True
