"""An agent as its runtime knows it: by the reports that it sends and the orders that it obeys."""

import orjson

from oarlock.agent import protocol

PACE = 4
ORDER_TIMEOUT = 40
LOOK_AFTER = 7
# What an agent may see of a rank that does not advance.
SIGHTS = {
    "waits": {"doing": "waits", "pending": {"world": "all_reduce"}},
    "in another collective": {"doing": "waits", "pending": {"world": "barrier"}},
    "blocked": {"doing": "blocked"},
    "asleep": {"doing": "works"},
    "stopped": {"doing": "unseen", "stopped": True, "silent": True},
    "holds the GIL": {"doing": "unseen", "silent": True, "groups": {"world": 1}},
}


class Agent:
    def __init__(self, world, pod, in_place):
        self.world, self.pod, self.in_place = world, pod, in_place
        self.first_attempt = pod.run.attempt
        self.phase, self.since = protocol.WAITING, None
        self.exit = self.next_attempt = None
        self.cut_off_until = 0
        # The life of the operator that it is connected to, and when it last was.
        self._link, self._linked_at = None, world.now
        self._log_sent = False
        self.stopped_by = self._last_start = None

    def look_at_gate(self):
        if self.since is None:
            self.since = self.world.now
            self._beat()
        if self.pod.run.attempt == self.first_attempt and not self.pod.held:
            self._start()

    def outlives(self, code, at):
        """Its command has ended. Returns whether it stays for an order."""
        if self.next_attempt is not None and not self.pod.is_going:
            return True
        self.exit = code, at
        stays = code and self.in_place and not (self.pod.is_going or self.stopped_by == "signal")
        self._enter(protocol.FAILED if stays else protocol.LEAVING)
        return stays

    def obey(self, order):
        run = self.pod.run
        if not (self._can_connect and self._link == self.world.operator.life):
            return
        if order["do"] == "start" and order["attempt"] == run.attempt:
            self._start()
        elif order["do"] == "restart" and order["attempt"] > run.attempt:
            if self.next_attempt is None:
                self.world.referee.check_removal(run)
                run.fate = run.fate or "removed"
                self.world.kubelet(self.world.random.choice([0.1, 2]), self._take_up, self.pod)
            self.next_attempt = max(order["attempt"], self.next_attempt or 0)
        elif order["do"] == "stop" and order["attempt"] >= run.attempt:
            if self.phase == protocol.RUNNING and not (self.stopped_by or run.ended):
                self.stopped_by = protocol.BY_ORDER
                self.world.stop_on_order(self.pod)
                self.report()
        elif order["do"] == "leave" and order["attempt"] >= run.attempt:
            self._leave("removed")

    def take_sigterm(self):
        self.stopped_by = protocol.BY_SIGNAL
        self._enter(protocol.LEAVING)

    def _start(self):
        if self.phase == protocol.WAITING and self.next_attempt is None:
            self.world.start_command(self.pod)
            if self.pod.run.started:
                self.started_at = self.world.now
                self._enter(protocol.RUNNING)

    def _take_up(self, pod):
        if pod.alive and not pod.is_going:
            pod.run.ended = True
            if pod.run.started:
                took = min(pod.run.first_step_at, self.world.now) - self.started_at
                self._last_start = {"took": took, "stepped": pod.run.has_stepped(self.world.now)}
            self.world.new_run(pod, self.next_attempt)
            self.exit = self.next_attempt = self.stopped_by = None
            self.since, self._log_sent = self.world.now, False
            self._enter(protocol.WAITING)

    def _leave(self, fate):
        self.pod.run.fate = self.pod.run.fate or fate
        self.world.end_container(self.pod, self.exit[0] if self.exit else 143, self.world.now)

    def _enter(self, phase):
        self.phase = phase
        self.report()

    @property
    def _can_connect(self):
        world = self.world
        reachable = self.pod.node not in world.silent and world.now >= self.cut_off_until
        return self.pod.alive and reachable and world.operator.up

    def _beat(self):
        world, run = self.world, self.pod.run
        is_over = world.referee.state.phase.final and not self.exit
        if not self.pod.alive or is_over or world.manifest is None:
            return
        self.report()
        waits = self.phase == protocol.WAITING and run.attempt != self.first_attempt
        deserted = world.now > self._linked_at + ORDER_TIMEOUT and self.pod.node not in world.silent
        if deserted and (waits or self.phase == protocol.FAILED):
            run.log += protocol.GAVE_UP if waits else ""
            self._leave("disrupted")
        world.after(PACE, self._beat)

    def report(self):
        if not self._can_connect:
            self._link = None
            return
        now, run, operator = self.world.now, self.pod.run, self.world.operator
        if self._link != operator.life:
            self._link, self._log_sent = operator.life, False
            operator.wake()
        self._linked_at = now
        report: protocol.ReportMessage = {
            "attempt": run.attempt,
            "phase": self.phase,
            "age": now - self.since,
        }
        if self.stopped_by:
            report["stopped_by"] = self.stopped_by
        if run.started:
            report |= self._describe(run, self.exit[1] if self.exit else now)
        if self.exit:
            report["exit"] = {"code": self.exit[0], "age": now - self.exit[1]}
        elif "Traceback" in run.log:
            report["raised"] = [
                {"errors": [run.log.splitlines()[-1]], "where": "train.py:12 in step"}
            ]
        if (self.exit[0] if self.exit else "Traceback" in run.log) and not self._log_sent:
            report["log"], self._log_sent = run.log, True
        if not operator.hear(self.pod, orjson.dumps(report)):
            self._link = None

    def _describe(self, run, until):
        now = self.world.now
        quiet = until - min(run.hung_at or until, until)
        said = {"quiet": quiet, "still": quiet}
        if run.has_stepped(until):
            first, last = now - run.first_step_at, now - until + quiet
            said["steps"] = {"count": 7, "first": first, "last": last, "rate": 1}
            if self.world.trains_apart:
                said["apart"] = {"lasted": first - last, "contacts": []}
        if self._last_start:
            said["trial"] = {**self._last_start, "ran": until - self.started_at}
        if quiet > LOOK_AFTER and not self.exit:
            said["ranks"] = [self._describe_rank(run, quiet)]
        return said

    def _describe_rank(self, run, quiet):
        job = self.world.job
        number = job.replicas.index(self.pod.replica) if job.has(self.pod.replica) else None
        rank = {"rank": number, "where": "train.py:1", "stack": ["a"], "steady": quiet}
        rank |= {"sizes": {"world": len(job.replicas)}, "pending": {}}
        return rank | SIGHTS[run.sight]
