"""The agent's loop: it runs the command, obeys orders, and reports.

Its settings come in the variable OARLOCK_AGENT:

    attempt      the first attempt of this pod
    fd           a connected socket; or else `operator`, with the files `ca` and `token`
    gate         a file. While it is empty and no order has come, the command does not start.
    variables    the names of those that may hold a peer's name
    in_place     whether to stay for an order when the command has failed
    scratch      a folder from which to remove what an attempt has added
    grace        the pod's grace period
    preload      modules to import ahead of the next attempt
    secrets      what `masking` takes for secrets, and the file of the termination message
    keep         the settings of `keeping`
    look_after   after how many quiet seconds to report the ranks unasked
"""

from __future__ import annotations

import json
import os
import select
import signal
import time
from contextlib import suppress
from typing import Any, NoReturn, cast

from . import delivery, peers, processes, protocol
from .attempt import Attempt
from .command import Command, write
from .keeping import Keeping
from .kept_log import KEPT_LOG
from .leftovers import Leftovers
from .link import Link
from .machine import PHASES, TRANSITIONS, Event, State
from .masking import Masker, TerminationMessage
from .meeting import Meeting
from .preload import Preload
from .probes import ANSWER_TIME, Probes
from .trainer_status import TrainerStatus
from .watch import SAMPLE_INTERVAL

# How long to stay for an order with no operator in reach. A new leader takes about 15 s.
ORDER_TIMEOUT = 40.0
# The same, for an operator that has never been heard.
FIRST_CONTACT = 3.0
# A process that is stuck in a driver outlives SIGKILL. Then only a new pod helps. Freeing a
# GPU's memory can take tens of seconds.
KILL_TIMEOUT = 90.0
# Preloading waits for the first step, or this long, so as not to slow the start.
PARK_AFTER = 20.0
# torchrun kills its ranks this long after it has asked them to stop, unless told otherwise.
TORCHRUN_GRACE = 30

_ANSWERS_ARRIVE = 0.15
_ENDING = (signal.SIGTERM, signal.SIGINT)
# These are about the agent itself. It passes every other signal on.
_OWN = "KILL STOP CHLD PIPE XFSZ SEGV BUS FPE ILL TRAP SYS TTIN TTOU"
_FORWARDED = signal.valid_signals() - {signal.Signals[f"SIG{name}"] for name in _OWN.split()}


class Supervisor:
    def __init__(self, argv: list[str]) -> None:
        """Whatever this raises, the pod is made again without the agent."""
        # Python adds to os.environ as it starts, and the command must not inherit that.
        env = processes.variables("self") or dict(os.environ)
        config: dict[str, Any] = json.loads(env.pop(protocol.CONFIG_VARIABLE))
        KEPT_LOG.open(env)
        self._argv, self._env, self._config = argv, env, config
        self._uid, self._address = env.pop("OARLOCK_POD_UID", ""), env.pop("OARLOCK_POD_IP", "")
        secrets = config.get("secrets") or {}
        self._masker = Masker.of_container(env, secrets)
        self._message = TerminationMessage(None if "fd" in config else secrets.get("message"))
        self._state = State.WAITING
        self._attempt = Attempt(config["attempt"])
        # What the orders have said: the next attempt, and the peers.
        self._next_attempt: int = config["attempt"]
        self._peers = ""
        # A request for stacks, and from when and by when to answer it.
        self._request: tuple[str, float, float] | None = None
        self._pace = SAMPLE_INTERVAL
        self._report_at = self._sample_at = 0.0
        self._began_at = time.monotonic()
        self._oom_kills = processes.oom_kills()
        self._leftovers = Leftovers(config.get("scratch"))
        self._preload = Preload(argv, config["preload"] if config["in_place"] else [])
        self._probes: Probes | None = Probes()
        self._status = TrainerStatus(self._count_steps)
        self._keeping = Keeping(config.get("keep", {}), self._greet)
        env.update(self._keeping.variables)
        env.update(self._probes.variables, **self._preload.variables, **self._status.variables(env))
        env.update(delivery.variables(argv, env, in_container="fd" not in config))
        if config["grace"] > TORCHRUN_GRACE:
            env.setdefault("TORCH_ELASTIC_SHUTDOWN_TIMEOUT", str(config["grace"]))
        self._catch_signals()
        processes.adopt_orphans()
        processes.rename("oarlock-agent")
        self._link: Link | None = Link(config, self._greet)

    def run(self) -> NoReturn:
        self._message.reserve()
        try:
            while True:
                self._advance()
                if time.monotonic() >= self._sample_at:
                    self._sample()
                self._report_if_due()
                self._wait()
        except Exception as error:
            write(2, f"oarlock: the agent failed, and the command goes on: {error!r}\n".encode())
        self._run_blind()

    def _run_blind(self) -> NoReturn:
        """After a fault of our own: be a plain first process, which the runtime does not hear."""
        if self._probes:
            self._probes.close()
        self._link = self._probes = None
        while True:
            self._advance()
            select.select([self._signals], [], [], 0.1)
            self._take_signals()

    @property
    def _helpers(self) -> tuple[int | None, ...]:
        """The agent's own children, which belong to no attempt."""
        return self._preload.pid, self._keeping.rescuer

    def _count_steps(self) -> int:
        links = list(self._probes.links) if self._probes else []
        return max((probe.steps[0] for probe in links), default=0)

    def _fire(self, event: Event) -> None:
        if not (following := TRANSITIONS[self._state].get(event)):
            return
        if following is State.WAITING:
            self._begin_next_attempt()
        self._state = following
        self._report_at = 0.0
        if following is State.RUNNING:
            self._start()
        elif following is State.GONE:
            self._leave()

    def _advance(self) -> None:
        """Fire the events that no order and no signal brings."""
        self._reap()
        if self._state is State.WAITING and self._attempt.number == self._config["attempt"]:
            gate = self._config.get("gate")
            self._peers = processes.read(gate) if gate else ""
            if self._peers or not gate:
                self._fire(Event.START)
        elif self._state in (State.WAITING, State.FAILED) and self._is_deserted():
            if self._state is State.WAITING:
                write(2, f"{protocol.GAVE_UP}\n".encode())
                self._message.last_words = protocol.GAVE_UP
            self._fire(Event.DESERTED)
        attempt = self._attempt
        attempt.advance(self._probes.links if self._probes else [], self._helpers)
        if attempt.stop and attempt.stop.is_half_over:
            self._keeping.begin_rescue(self._env)
        if attempt.ended_at is not None and self._state is not State.FAILED:
            # Only the kubelet can say that a container ran out of memory, once that has ended.
            out_of_memory = os.getpid() == 1 and processes.oom_kills() > self._oom_kills
            stays = attempt.code and self._config["in_place"] and not out_of_memory
            self._fire(Event.CRASH if stays and self._clear() else Event.EXIT)
        elif attempt.stop and attempt.stop.is_overdue and self._state is not State.FAILED:
            self._end_stop()

    def _end_stop(self) -> None:
        """The kubelet ends a grace period of its own. If it does not, nobody was ending the pod."""
        attempt, stop = self._attempt, self._attempt.stop
        assert stop
        if self._state is State.STOPPING:
            self._fire(Event.GRACE_OVER)
        elif time.monotonic() < stop.ends_at:
            self._clear()  # Nothing is being saved.
        elif time.monotonic() > stop.ends_at + ORDER_TIMEOUT:
            stop.call_off()
            attempt.stop = attempt.stopped_by = None

    def _catch_signals(self) -> None:
        """A signal only puts its number into a pipe, so nothing changes behind the loop's back."""
        self._signals, self._waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(self._waker, warn_on_full_buffer=False)
        # One that is ignored, as SIGHUP is under nohup, stays so and is not passed on.
        heeded = (number for number in _FORWARDED if signal.getsignal(number) != signal.SIG_IGN)
        for number in (signal.SIGCHLD, signal.SIGTERM, *heeded):
            signal.signal(number, lambda *_: None)

    def _greet(self) -> None:
        self._report_at = 0.0
        os.write(self._waker, b"\0")

    def _take_signals(self) -> None:
        with suppress(BlockingIOError):
            for number in os.read(self._signals, 4096):
                if number in _ENDING:
                    self._ask_to_stop(protocol.BY_SIGNAL, self._config["grace"], number)
                    self._fire(Event.SIGTERM)
                elif number in _FORWARDED:
                    self._forward(number)

    def _forward(self, number: int) -> None:
        """As process 1, which it would have been, the command gets only what it handles."""
        command = self._attempt.command
        stat = command and self._attempt.code is None and processes.stat(command.pid)
        if command and stat and (os.getpid() != 1 or stat.handles(number) or number > 31):
            processes.send(command.pid, number)

    def _ask_to_stop(
        self,
        by: protocol.StoppedBy,
        grace: float,
        number: int = signal.SIGTERM,
        patience: float | None = None,
        hung: bool = False,
    ) -> None:
        self._reap()
        attempt = self._attempt
        if attempt.watch and (attempt.stop or attempt.code is None):
            stop = attempt.begin_stop(by, number, grace)
            stop.patience = min(stop.patience, patience or stop.patience)
            if patience or hung:
                stop.bare = self._keeping.holder.bare()

    def _wait(self) -> None:
        """Sleep until something happens or is due, and take in what has arrived."""
        assert self._link and self._probes
        now, stop = time.monotonic(), self._attempt.stop
        due = min(self._sample_at, self._report_at)
        if self._request:
            due = min(due, *(at for at in (*self._request[1:], now + ANSWER_TIME) if at > now))
        if self._state is State.WAITING or (stop and self._attempt.ended_at is None):
            due = min(due, now + (0.02 if stop and now < stop.began_at + 1 else 0.1))
        linked = self._link.socket
        poller = select.poll()
        for source in filter(None, (self._signals, linked, *self._probes.sockets)):
            poller.register(source, select.POLLIN)
        ready = {descriptor for descriptor, _ in poller.poll(max(due - now, 0.001) * 1000)}
        self._hear_probes(ready)
        self._take_signals()
        if linked and linked is self._link.socket and linked.fileno() in ready:
            for order in self._link.receive(self._uid):
                self._obey(order)

    def _hear_probes(self, ready: set[int] | None = None) -> None:
        watch = self._attempt.watch
        before = watch and (watch.raised, watch.has_stepped)
        for probe in self._probes.receive(ready) if self._probes else ():
            self._preload.hear(probe)
            if self._attempt.meeting:
                self._attempt.meeting.hear(probe)
            if watch and self._probes:
                watch.hear(probe, self._probes.links)
        if before != (watch and (watch.raised, watch.has_stepped)):
            # The traceback takes a moment to pass through.
            self._report_at = min(self._report_at, time.monotonic() + 0.05)

    def _obey(self, order: protocol.Order) -> None:
        number = self._attempt.number
        if order["do"] == "pace":
            self._pace = order["seconds"]
        elif order["do"] == "look" and not self._request:
            now = self._sample_at = time.monotonic()
            self._request = order["look"], now + _ANSWERS_ARRIVE, now + 2.5 * SAMPLE_INTERVAL
        elif order["do"] == "start" and order["attempt"] == number:
            self._peers = order["peers"]
            self._fire(Event.START)
        elif order["do"] == "leave" and order["attempt"] >= number:
            self._fire(Event.LEAVE)
        elif order["do"] == "stop" and order["attempt"] >= number:
            grace = self._config["grace"]
            patience, hung = order.get("patience"), order.get("hung", False)
            self._ask_to_stop(protocol.BY_ORDER, grace, patience=patience, hung=hung)
        elif order["do"] == "free":
            self._keeping.holder.give_up()
        elif order["do"] == "restart" and order["attempt"] > self._next_attempt:
            self._next_attempt = order["attempt"]
            self._ask_to_stop(protocol.BY_ORDER, order["grace"], patience=order.get("patience"))
            self._fire(Event.RESTART)

    def _is_deserted(self) -> bool:
        if not self._link or "fd" in self._config:
            return not (self._link and self._link.socket)
        if self._link.heard_at is None:
            return time.monotonic() > self._began_at + FIRST_CONTACT
        return time.monotonic() > self._link.heard_at + ORDER_TIMEOUT

    def _filled_in(self, attempt: int) -> tuple[list[str], dict[str, str]]:
        def fill(text: str) -> str:
            return text.replace(protocol.ATTEMPT_PLACEHOLDER, str(attempt))

        env = {name: fill(value) for name, value in self._env.items()}
        return list(map(fill, self._argv)), {**env, "OARLOCK_ATTEMPT": str(attempt)}

    def _start(self) -> None:
        argv, env = self._filled_in(self._attempt.number)
        named = {name: env[name] for name in self._config.get("variables", ()) if name in env}
        env.update(peers.pin(self._peers, named))
        self._status.metrics.clear()
        try:
            command = self._preload.take(argv) or Command(argv, env)
        except OSError as error:
            self._attempt.fail_to_start(said := f"{argv[0]}: {error.strerror}")
            write(2, os.fsencode(f"{said}\n"))
        else:
            self._attempt.start(command, env, self._status.metrics)
            self._attempt.meeting = Meeting(env, on_one_machine="fd" in self._config)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = ended
                code = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else status >> 8
                if self._attempt.command and pid == self._attempt.command.pid:
                    self._attempt.code = code
                elif pid == self._keeping.rescuer:
                    self._keeping.end_rescue(code)
                elif pid == self._preload.pid:
                    self._preload.give_up(f"importing them ended with exit code {code}")

    def _clear(self) -> bool:
        """End every process of the attempt, as the end of a container would. Whether all went."""
        deadline = time.monotonic() + KILL_TIMEOUT
        self._report_at = max(self._report_at, time.monotonic() + SAMPLE_INTERVAL)
        while (left := processes.members(self._helpers)) and time.monotonic() < deadline:
            for pid in left:
                processes.send(pid)
            time.sleep(0.005)
            if self._link and time.monotonic() >= self._report_at:
                self._link.keep_alive()
                self._report_if_due()
        self._reap()
        if self._attempt.command:
            self._attempt.command.drain(1.0)
        self._hear_probes()
        return not left

    def _begin_next_attempt(self) -> None:
        following = Attempt(self._next_attempt, self._attempt)
        if not self._clear():
            self._leave()
        self._leftovers.remove()
        if "fd" not in self._config:
            command = self._attempt.command
            if command and command.tail[-1:] not in (b"", b"\n"):
                write(1, b"\n")
            write(1, f"{protocol.ATTEMPT_MARK.format(following.number)}\n".encode())
        self._attempt = following
        self._keeping.begin_attempt()

    def _sample(self) -> None:
        self._sample_at = time.monotonic() + SAMPLE_INTERVAL
        attempt = self._attempt
        if not (self._probes and attempt.watch) or attempt.ended_at is not None:
            return
        members = processes.members(self._helpers)
        attempt.look(self._probes.links, members, self._config["look_after"], bool(self._request))
        if attempt.is_quiet and self._report_at:
            self._report_at = max(self._report_at, time.monotonic() + _ANSWERS_ARRIVE)
        settled = attempt.watch.has_stepped or time.monotonic() - attempt.since > PARK_AFTER
        if settled and self._state is State.RUNNING and not attempt.stop:
            self._preload.park(*self._filled_in(attempt.number + 1))

    def _report_if_due(self) -> None:
        now, request = time.monotonic(), None
        if self._request and self._probes:
            answered = all(probe.is_answered for probe in self._probes.links)
            if now >= (self._request[1] if answered else self._request[2]):
                request, self._request = self._request[0], None
        if self._link and (request or now >= self._report_at):
            self._report_at = now + self._pace
            self._link.send(self._report(self._link, request))

    def _report(self, link: Link, request: str | None = None) -> protocol.ReportMessage:
        attempt = self._attempt
        # Peers may be left waiting for ranks that have ended well.
        with_ranks = attempt.code == 0 if attempt.ended_at else bool(request or attempt.is_quiet)
        report = attempt.report(link.socket, with_ranks, self._helpers)
        self._keeping.amend(report)
        report.update({"phase": PHASES[self._state], "look": request, "address": self._address})
        report["note"] = self._preload.why_not
        report["masked"] = bool(self._config.get("secrets"))
        return cast(protocol.ReportMessage, self._masker.report(report))

    def _await_rescue(self) -> None:
        """One that began while the ranks lived may have written an older snapshot."""
        deadline = time.monotonic() + self._config["grace"]
        for _ in range(2):
            self._keeping.begin_rescue(self._env, again=True)
            while self._keeping.rescuer and time.monotonic() < deadline:
                time.sleep(0.02)
                self._reap()
        if self._keeping.rescuer:
            processes.send(self._keeping.rescuer)

    def _leave(self) -> NoReturn:
        self._state = State.GONE
        self._preload.discard()
        self._clear()
        if self._attempt.code != 0 or self._attempt.stopped_by:
            self._await_rescue()
        if self._link:
            if self._attempt.code == 0 and self._status.metrics:
                self._link.await_listener()  # Its last numbers are its result.
            self._link.send(self._report(self._link))
        code = self._attempt.code if self._attempt.ended_at else None
        self._message.finish(self._masker, "" if code == 0 else self._attempt.output)
        code = 128 + signal.SIGTERM if code is None else code
        KEPT_LOG.close(code)
        os._exit(code)
