"""The agent's loop: it runs the command, obeys orders, and reports.

Its settings come in the variable OARLOCK_AGENT:

    attempt      the first attempt of this pod
    fd           a connected socket; or else `operator`, with the files `ca` and `token`
    gate         a file. While it is empty and no order has come, the command does not start.
    variables    the names of those that may hold a peer's name
    in_place     whether to stay for an order when the command has failed
    preload      modules to import ahead of the next attempt
    look_after   after how many quiet seconds to report stacks unasked
"""

from __future__ import annotations

import json
import math
import os
import select
import signal
import socket
import time
from contextlib import suppress
from typing import Any, NoReturn

from . import peers, probes, processes, protocol
from .command import Command, why_not_preload, write
from .link import Link
from .machine import PHASES, TRANSITIONS, Event, State
from .probes import ProbeLink
from .trainer_status import TrainerStatus
from .watch import Watch

SAMPLE_INTERVAL = 1.0
# How long to stay for an order with no operator in reach. A new leader takes about 15 s.
ORDER_TIMEOUT = 40.0
# A process that is stuck in a driver outlives SIGKILL. Then only a new pod helps.
KILL_TIMEOUT = 20.0
# Preloading waits for the first step, or this long, so as not to slow the start.
PARK_AFTER = 20.0
RAISED_WINDOW = 3.0

_ENDING = (signal.SIGTERM, signal.SIGINT)
_FORWARDED = [*_ENDING, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2]
_FORWARDED += [signal.SIGWINCH, signal.SIGALRM]


def main(argv: list[str]) -> NoReturn:
    # Python adds to os.environ as it starts, and the command must not inherit that.
    entries = processes.read("/proc/self/environ").split("\0")
    env = dict(entry.split("=", 1) for entry in entries if "=" in entry) or dict(os.environ)
    supervisor = Supervisor(argv, env, json.loads(env.pop(protocol.CONFIG_VARIABLE)))
    try:
        supervisor.run()
    except Exception as error:
        write(2, f"oarlock: the agent failed, and the command goes on: {error!r}\n".encode())
        supervisor.run_blind()


class Supervisor:
    def __init__(self, argv: list[str], env: dict[str, str], config: dict[str, Any]) -> None:
        self._argv, self._env, self._config = argv, env, config
        self._uid, self._address = env.pop("OARLOCK_POD_UID", ""), env.pop("OARLOCK_POD_IP", "")
        self._state = State.WAITING
        # The attempt, since when, and what the orders have said: the next one, and the peers.
        self._attempt: int = config["attempt"]
        self._since = time.monotonic()
        self._next_attempt = self._attempt
        self._peers = ""
        self._kill_at = math.inf
        self._command: Command | None = None
        self._watch: Watch | None = None
        # The command's exit code, when it came, and the kubelet's word for it.
        self._exit: tuple[int, float, str] | None = None
        self._start_error = ""
        self._log_sent: object = None
        self._parked: Command | None = None
        self._note = why_not_preload(argv) if config.get("preload") else ""
        self._longest_gap = 0.0
        # A request for stacks, and when to answer it.
        self._request: tuple[str, float] | None = None
        self._pace = SAMPLE_INTERVAL
        self._report_at = self._sample_at = 0.0
        self._probes: dict[socket.socket, ProbeLink] = {}
        self._listener: socket.socket | None = None
        self._metrics: dict[str, float] = {}
        self._oom_kills = processes.oom_kills()
        self._link: Link | None = None
        # A signal only puts its number into this pipe, so nothing changes behind the loop's back.
        self._signals, self._waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(self._waker, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, *_FORWARDED):
            signal.signal(number, lambda *_: None)
        processes.adopt_orphans()

    def run(self) -> NoReturn:
        self._listen()
        self._link = Link(self._config, self._greet)
        while True:
            self._advance()
            if time.monotonic() >= self._sample_at:
                self._sample()
            self._report_if_due(self._link)
            self._wait(self._link)

    def run_blind(self) -> NoReturn:
        """After a fault of our own: be a plain first process, which the runtime does not hear."""
        for connection in filter(None, (self._listener, *self._probes)):
            connection.close()
        self._link, self._probes = None, {}
        while True:
            self._advance()
            select.select([self._signals], [], [], 0.1)
            self._take_signals()

    def _fire(self, event: Event) -> None:
        if not (following := TRANSITIONS[self._state].get(event)):
            return
        self._state = following
        self._report_at = 0.0
        if following is State.WAITING:
            self._begin_next_attempt()
        elif following is State.RUNNING:
            self._start()
        elif following is State.STOPPING:
            self._stop()
        elif following is State.GONE:
            self._leave()

    def _advance(self) -> None:
        """Fire the events that no order and no signal brings."""
        self._reap()
        if self._state is State.WAITING and self._attempt == self._config["attempt"]:
            gate = self._config.get("gate")
            self._peers = processes.read(gate) if gate else ""
            if self._peers or not gate:
                self._fire(Event.START)
        elif self._state in (State.WAITING, State.FAILED) and self._is_deserted():
            if self._state is State.WAITING:
                write(2, f"{protocol.GAVE_UP}\n".encode())
            self._fire(Event.DESERTED)
        if self._exit and self._state is not State.FAILED:
            # Only the kubelet can say that a container ran out of memory, once that has ended.
            out_of_memory = os.getpid() == 1 and processes.oom_kills() > self._oom_kills
            stays = self._exit[0] and self._config["in_place"] and not out_of_memory
            self._fire(Event.CRASH if stays and self._clear() else Event.EXIT)
        elif time.monotonic() >= self._kill_at:
            self._kill_at = math.inf
            self._fire(Event.GRACE_OVER)

    def _listen(self) -> None:
        name = f"oarlock-{os.urandom(8).hex()}"
        self._listener = socket.socket(socket.AF_UNIX)
        self._listener.bind(f"\0{name}")
        self._listener.listen(128)
        path = os.pathsep.join(filter(None, [probes.FOLDER, self._env.get("PYTHONPATH")]))
        self._env.update(OARLOCK_PROBE=name, PYTHONPATH=path)
        status = TrainerStatus()
        self._metrics = status.metrics
        self._env.update(status.variables(self._env))

    def _greet(self) -> None:
        self._report_at = 0.0
        os.write(self._waker, b"\0")

    def _take_signals(self) -> None:
        with suppress(BlockingIOError):
            for number in os.read(self._signals, 4096):
                if number in _FORWARDED and self._command and not self._exit:
                    processes.send(self._command.pid, number)
                if number in _ENDING:
                    self._fire(Event.SIGTERM)

    def _wait(self, link: Link) -> None:
        """Sleep until something happens or is due, and take in what has arrived."""
        due = min(self._sample_at, self._report_at, self._kill_at)
        if self._request:
            due = min(due, self._request[1])
        if self._state is State.WAITING:
            due = min(due, time.monotonic() + 0.1)
        linked = link.socket
        poller = select.poll()
        for source in filter(None, (self._signals, self._listener, linked, *self._probes)):
            poller.register(source, select.POLLIN)
        ready = dict(poller.poll(max(due - time.monotonic(), 0.001) * 1000))
        self._take_signals()
        for probe in [probe for known, probe in self._probes.items() if known.fileno() in ready]:
            self._hear(probe)
        if self._listener and self._listener.fileno() in ready:
            connection = self._listener.accept()[0]
            self._probes[connection] = ProbeLink(connection)
            self._probes[connection].ask()
        if linked and linked.fileno() in ready:
            for order in link.receive(self._uid):
                self._obey(order)

    def _hear(self, probe: ProbeLink) -> None:
        if not probe.receive():
            del self._probes[probe.socket]
            probe.socket.close()
        elif watch := self._watch:
            before = watch.raised_at, watch.has_stepped
            watch.hear(probe)
            if before != (watch.raised_at, watch.has_stepped):
                self._report_at = min(self._report_at, time.monotonic() + 0.05)

    def _obey(self, order: protocol.Order) -> None:
        if order["do"] == "pace":
            self._pace = order["seconds"]
        elif order["do"] == "look":
            self._sample_at = 0.0
            self._request = order["look"], time.monotonic() + 2 * SAMPLE_INTERVAL
        elif order["do"] == "start" and order["attempt"] == self._attempt:
            self._peers = order["peers"]
            self._fire(Event.START)
        elif order["do"] == "leave" and order["attempt"] >= self._attempt:
            self._fire(Event.LEAVE)
        elif order["do"] == "restart" and order["attempt"] > self._next_attempt:
            self._next_attempt = order["attempt"]
            if self._state is State.RUNNING:
                self._kill_at = time.monotonic() + order["grace"]
            self._fire(Event.RESTART)

    def _is_deserted(self) -> bool:
        if not self._link or "fd" in self._config:
            return not (self._link and self._link.socket)
        heard_at = self._link.heard_at
        return heard_at is None or time.monotonic() - heard_at > ORDER_TIMEOUT

    def _filled_in(self, attempt: int) -> tuple[list[str], dict[str, str]]:
        def fill(text: str) -> str:
            return text.replace(protocol.ATTEMPT_PLACEHOLDER, str(attempt))

        env = {name: fill(value) for name, value in self._env.items()}
        return list(map(fill, self._argv)), {**env, "OARLOCK_ATTEMPT": str(attempt)}

    def _start(self) -> None:
        argv, env = self._filled_in(self._attempt)
        named = {name: env[name] for name in self._config.get("variables", ()) if name in env}
        env.update(peers.pin(self._peers, named))
        if self._parked and self._parked.argv != argv:
            self._parked.discard()
            self._parked = None
        self._metrics.clear()
        try:
            self._command, self._parked = self._parked or Command(argv, env), None
        except OSError as error:
            self._start_error = f"{argv[0]}: {error.strerror}"
            self._exit = protocol.START_ERROR, time.monotonic(), "StartError"
            write(2, os.fsencode(f"{self._start_error}\n"))
            return
        self._command.begin(env)
        self._watch = Watch(self._command, self._metrics)

    def _stop(self) -> None:
        if self._command and not self._exit:
            processes.send(self._command.pid, signal.SIGTERM)
        for pid, stat in self._members().items():
            if stat.state == "T":  # A stopped process would sit out the grace period.
                processes.send(pid)

    def _reap(self) -> None:
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                pid, status = ended
                code = 128 + os.WTERMSIG(status) if os.WIFSIGNALED(status) else status >> 8
                if self._command and pid == self._command.pid:
                    self._exit = code, time.monotonic(), "Error"
                elif self._parked and pid == self._parked.pid:
                    self._parked.discard()
                    self._parked, self._note = None, f"importing them ended with exit code {code}"

    def _members(self) -> dict[int, processes.Stat]:
        return processes.members(without=self._parked.pid if self._parked else None)

    def _clear(self) -> bool:
        """End every process of the attempt, as the end of a container would. Whether all went."""
        deadline = time.monotonic() + KILL_TIMEOUT
        while (left := self._members()) and time.monotonic() < deadline:
            for pid in left:
                processes.send(pid)
            time.sleep(0.005)
        self._reap()
        if self._command:
            self._command.drain(1.0)
        for probe in list(self._probes.values()):
            self._hear(probe)
        return not left

    def _begin_next_attempt(self) -> None:
        if not self._clear():
            self._leave()
        if "fd" not in self._config:
            if self._command and self._command.tail[-1:] not in (b"", b"\n"):
                write(1, b"\n")
            write(1, f"{protocol.ATTEMPT_MARK.format(self._next_attempt)}\n".encode())
        self._attempt, self._since = self._next_attempt, time.monotonic()
        self._command = self._watch = self._exit = None
        self._start_error = ""
        self._kill_at = math.inf

    def _sample(self) -> None:
        self._sample_at = time.monotonic() + SAMPLE_INTERVAL
        if not self._watch or self._exit:
            return
        self._watch.sample(list(self._probes.values()), self._members())
        self._longest_gap = max(self._longest_gap, self._watch.longest_gap)
        if self._request or self._watch.quiet >= self._config["look_after"]:
            self._watch.force_stacks()
        for probe in self._probes.values():
            probe.ask()
        modules = self._config["in_place"] and self._config.get("preload")
        settled = self._watch.has_stepped or time.monotonic() - self._since > PARK_AFTER
        is_due = settled and self._state is State.RUNNING and not (self._parked or self._note)
        if modules and is_due:
            try:
                self._parked = Command(*self._filled_in(self._attempt + 1), ",".join(modules))
            except OSError as error:
                self._note = str(error)

    def _report_if_due(self, link: Link) -> None:
        now = time.monotonic()
        request = None
        answered = all(probe.asked_at is None for probe in self._probes.values())
        if self._request and (answered or now >= self._request[1]):
            request, self._request = self._request[0], None
        if request or now >= self._report_at:
            self._report_at = now + self._pace
            link.send(self._report(link, request))

    def _report(self, link: Link, request: str | None = None) -> protocol.ReportMessage:
        now = time.monotonic()
        watch = self._watch
        report = watch.report() if watch else protocol.ReportMessage()
        report.update({"attempt": self._attempt, "phase": PHASES[self._state], "look": request})
        report.update({"age": now - self._since, "address": self._address})
        report.update({"gap": self._longest_gap, "note": self._note})
        if self._exit:
            code, at, reason = self._exit
            report["exit"] = {"code": code, "age": now - at, "reason": reason}
        # After an exception that the command outlives, its later output is no longer news.
        if self._exit[0] if self._exit else watch and now < watch.raised_at + RAISED_WINDOW:
            log = self._command.tail.decode(errors="ignore") if self._command else self._start_error
            if self._log_sent != (sent := (link.socket, self._attempt, log)):
                self._log_sent, report["log"] = sent, log
        if watch and not self._exit and (request or watch.quiet >= self._config["look_after"]):
            report["ranks"] = ranks = watch.describe_ranks()
            if len(json.dumps(report)) >= protocol.MAX_REPORT_BYTES:
                report["ranks"] = [{**rank, "stack": []} for rank in ranks[:64]]
        return report

    def _leave(self) -> NoReturn:
        self._state = State.GONE
        self._clear()
        if self._link:
            self._link.send(self._report(self._link))
        if self._parked:
            processes.send(self._parked.pid)
        os._exit(self._exit[0] if self._exit else 128 + signal.SIGTERM)
