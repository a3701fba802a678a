"""The product's own loop, in an operator whose caches lag and whose process dies in mid-pass."""

from oarlock.diagnosis.failures import summarize
from oarlock.model.agent import read_report
from oarlock.model.observation import Observation
from oarlock.model.plan import Delete
from oarlock.model.timing import TIMING
from oarlock.reconcile.loop import JobLoop


class Crash(Exception):
    pass


class OldCopy(Exception):
    """The job has changed since the pass began."""


class Operator:
    """Makes a pass only when a cache changes, an agent has news or a timer fires.

    So a lost wake-up leaves a job stuck. The job cache holds the operator's own writes, as the real
    one does. The pod cache holds live reads, but new pods only during the pass that made them.
    """

    def __init__(self, world, crashes_until):
        self.world, self.random, self.crashes_until = world, world.random, crashes_until
        self.life = self._timer = self._live_reads = 0
        self.interrupted = False
        self._lags = self.random.choice([(0,), (0, 0.1, 1), (0.1, 2, 9)])
        self._pods_arrive_at = 0
        self.up = False
        world.after(0, self._boot)

    def job_changed(self):
        self.world.after(self.random.choice(self._lags), self._hear_job, self._read_job())

    def pods_changed(self):
        lag = max(self.random.choice(self._lags), self._pods_arrive_at - self.world.now + 1e-4)
        self._pods_arrive_at = self.world.now + lag
        self.world.after(lag, self._hear_pods, self._live_reads, self._read_pods())

    def hear(self, pod, line):
        # The real endpoint knows only the pods in its cache.
        if any(seen.uid == pod.uid for seen in self.pods):
            if self.loop.hear(pod.uid, read_report(line, pod.replica, self.world.now)):
                self.wake()
            return True
        return False

    def wake(self, seconds=0):
        """Of several wake-ups only the last counts, so a later one must not be a longer one."""
        self._timer += 1
        self.world.after(seconds, self._reconcile, self._timer)

    def die(self):
        if self.up:
            self.up = False
            self.world.after(self.random.choice([0.1, 5, 20, 60]), self._boot)

    def _boot(self):
        self.up, self._pods_arrive_at = True, 0
        self.life += 1
        self._read_everything()
        self.loop = JobLoop(self.world.kind, self.world.now, TIMING.progress_delay)
        self._loaded = None
        self.wake()

    def _read_everything(self):
        """The caches never go back, so older news that is still on its way is dropped."""
        self.job, self.pods = self._read_job(), self._read_pods()
        self._live_reads += 1

    def _read_job(self):
        return self.world.version, self.world.manifest, self.world.loaded

    def _read_pods(self):
        return tuple(self.world.observed.values())

    def _hear_job(self, job):
        if self.up and job[0] > self.job[0]:
            self.job = job
            self.wake()

    def _hear_pods(self, live_reads, pods):
        if self.up and live_reads == self._live_reads:
            self.pods = pods
            self.wake()

    def _reconcile(self, timer):
        if not self.up or timer != self._timer or self.job[1] is None:
            return
        try:
            wake_at = self._pass()
        except Crash:
            self.die()
        except OldCopy:
            pass  # The newer job is on its way.
        else:
            if wake_at is not None and timer == self._timer:
                self.wake(wake_at - self.world.now + 1e-3)

    def _pass(self):
        self._version, manifest, loaded = self.job
        if loaded is not self._loaded:
            self._loaded = loaded
            self.loop.load(*loaded)
        self.loop.begin(manifest, manifest["metadata"]["annotations"])
        self._seen = list(self.pods)
        for _ in range(5):
            before = self.loop.state
            seen = self.loop.observe(Observation(tuple(self._seen), interrupted=self.interrupted))
            step = self.loop.step(seen, self.world.now)
            self._carry_out(step)
            if step.plan:
                self.world.referee.check_plan(before, step.plan)
                return step.wake_at
        raise AssertionError("the pass never ends")

    def _carry_out(self, step):
        world = self.world
        if step.read_live:
            self._read_live()
        for pod in filter(None, map(world.find, step.read_logs)):
            if pod.node not in world.silent:
                self.loop.hear_log(pod.uid, summarize(pod.run.log))
        for seen, order in step.orders:
            if pod := world.find(seen):
                pod.agent.obey(order)
                self._may_crash()
        for action in step.ends:
            self._end(action)
        for pod in filter(None, map(world.find, step.open_gates)):
            world.open_gate(pod, step.peers[pod.replica.role])
        if step.creates:
            self._create(step)
        if step.write:
            self._store(step.write, step.plan.rule)
        for member in step.relabel:
            if pod := world.find(member.pod):
                world.relabel(pod, member.attempt)
        if step.delete_job:
            assert world.referee.state.phase.final, "a live job was deleted"
            world.edit(None)

    def _read_live(self):
        self.world.referee.rules_used.add("read live")
        self._read_everything()
        self._seen = list(self.pods)
        if self.job[0] != self._version:
            self.wake()
            raise OldCopy

    def _store(self, write, rule):
        if self._version != self.world.version:
            raise OldCopy
        self.world.referee.check_change(write.after, rule)
        self.world.edit({**self.world.manifest, "status": write.status})
        self.job = self._read_job()
        self.loop.stored()
        self.wake()
        self._may_crash()

    def _end(self, action):
        if not (pod := self.world.find(action.pod)):
            return
        if isinstance(action, Delete):
            self.world.referee.check_removal(pod.run, force=action.grace == 0)
            self.world.delete(pod, "removed", action.grace)
        else:
            self.world.referee.check_removal(pod.run)
            self.world.stop(pod)
        self._may_crash()

    def _create(self, step):
        world = self.world
        made, refused = [], {}
        for action in step.creates:
            peers = step.peers[action.replica.role] if action.released else None
            if world.refusal:
                refused[action.replica.role] = world.refusal
            elif pod := world.create(self._loaded[1], action, peers):
                world.referee.check_creation(pod.run)
                self._seen.append(world.observed[pod.name])
                made.append(pod.replica)
                self._may_crash()
        self.loop.created(made, refused, world.now)

    def _may_crash(self):
        if self.world.now < self.crashes_until and self.random.random() < 0.03:
            raise Crash
