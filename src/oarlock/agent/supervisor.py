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
from .probes import Probe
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
START_ERROR = 128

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
        self._attempt: int = config["attempt"]
        self._phase, self._since = protocol.WAITING, time.monotonic()
        self._command: Command | None = None
        self._watch: Watch | None = None
        # The command's exit code, when it came, and the kubelet's word for it.
        self._exit: tuple[int, float, str] | None = None
        self._log = ""
        self._sent: object = None
        # While the command is being stopped: the attempt that follows, and when to kill.
        self._stopping: tuple[int, float] | None = None
        self._parked: Command | None = None
        self._note = why_not_preload(argv) if config.get("preload") else ""
        self._longest_gap = 0.0
        # A request for stacks, and when to answer it.
        self._look: tuple[str, float] | None = None
        self._pace, self._report_at, self._sample_at = SAMPLE_INTERVAL, 0.0, 0.0
        self._probes: dict[socket.socket, Probe] = {}
        self._listener: socket.socket | None = None
        self._metrics: dict[str, float] = {}
        self._oom_kills = processes.oom_kills()
        self._link: Link
        self._woken, self._waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(self._waker, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in _FORWARDED:
            signal.signal(number, self._forward)
        processes.adopt_orphans()

    def run(self) -> NoReturn:
        self._listen()
        self._link = Link(self._config, self._greet)
        while True:
            self._reap()
            self._advance()
            self._wait()

    def run_blind(self) -> NoReturn:
        """After a fault of our own: be a plain first process, which the runtime does not hear."""
        for connection in (self._listener, *self._probes):
            if connection:
                connection.close()
        while self._at_first_gate and self._phase == protocol.WAITING:
            self._pass_gate()
            time.sleep(0.1)
        while self._command and not self._exit:
            self._reap()
            time.sleep(0.1)
        self._clear()
        self._quit()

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

    def _forward(self, number: int, _: object) -> None:
        if number in _ENDING:
            self._phase, self._report_at = protocol.LEAVING, 0.0
        if self._command and not self._exit:
            processes.send(self._command.pid, number)

    def _wait(self) -> None:
        """Sleep until something happens or is due, and take in what has arrived."""
        due = [self._sample_at, self._report_at]
        due += [pending[1] for pending in (self._stopping, self._look) if pending]
        if self._at_first_gate and self._phase == protocol.WAITING:
            due.append(time.monotonic() + 0.1)
        link, poller = self._link.socket, select.poll()
        for source in filter(None, (self._woken, self._listener, link, *self._probes)):
            poller.register(source, select.POLLIN)
        ready = dict(poller.poll(max(min(due) - time.monotonic(), 0.001) * 1000))
        if self._woken in ready:
            os.read(self._woken, 4096)
        for connection in [known for known in self._probes if known.fileno() in ready]:
            self._hear(self._probes[connection])
        if self._listener and self._listener.fileno() in ready:
            connection = self._listener.accept()[0]
            self._probes[connection] = Probe(connection)
            self._probes[connection].ask()
        if link and link.fileno() in ready:
            for order in self._link.receive():
                if order.get("uid", "") == self._uid:
                    self._obey(order)

    def _hear(self, probe: Probe) -> None:
        if not probe.receive():
            del self._probes[probe.socket]
            probe.socket.close()
        elif watch := self._watch:
            before = watch.raised_at, watch.has_stepped
            watch.hear(probe)
            if before != (watch.raised_at, watch.has_stepped):
                self._report_at = min(self._report_at, time.monotonic() + 0.05)

    def _obey(self, order: dict[str, Any]) -> None:
        verb, attempt, now = order["do"], order.get("attempt", -1), time.monotonic()
        if verb == "pace":
            self._pace = order["seconds"]
        elif verb == "look":
            self._sample_at, self._look = 0.0, (order["look"], now + 2 * SAMPLE_INTERVAL)
        elif verb == "start" and (attempt, self._phase) == (self._attempt, protocol.WAITING):
            self._start(order["peers"])
        elif verb == "leave" and attempt >= self._attempt:
            self._clear()
            self._leave()
        elif verb == "restart" and attempt > self._attempt and self._phase != protocol.LEAVING:
            if not self._stopping and self._command and not self._exit:
                processes.send(self._command.pid, signal.SIGTERM)
                for pid, stat in self._members().items():
                    if stat.state == "T":  # It would sit out the grace period.
                        processes.send(pid)
            following, kill_at = self._stopping or (attempt, now + order["grace"])
            self._stopping = max(attempt, following), kill_at

    def _advance(self) -> None:
        now, over = time.monotonic(), bool(self._exit or not self._command)
        if self._phase == protocol.LEAVING:
            self._stopping = None
            if over:
                self._clear()
                self._leave()
        elif self._stopping:
            if over or now >= self._stopping[1]:
                self._take_up(self._stopping[0])
        elif self._phase == protocol.RUNNING and self._exit:
            self._conclude()
        elif self._phase == protocol.WAITING and self._at_first_gate:
            self._pass_gate()
        elif self._phase != protocol.RUNNING and self._deserted:
            if self._phase == protocol.WAITING:
                write(2, f"{protocol.GAVE_UP}\n".encode())
            self._leave()
        if now >= self._sample_at:
            self._sample_at = now + SAMPLE_INTERVAL
            self._sample()
        self._report_if_due()

    @property
    def _at_first_gate(self) -> bool:
        return bool(self._attempt == self._config["attempt"])

    @property
    def _deserted(self) -> bool:
        heard_at = self._link.heard_at
        if "fd" in self._config:
            return not self._link.socket
        return heard_at is None or time.monotonic() - heard_at > ORDER_TIMEOUT

    def _pass_gate(self) -> None:
        gate = self._config.get("gate")
        lines = processes.read(gate) if gate else ""
        if lines or not gate:
            self._start(lines)

    def _filled_in(self, attempt: int) -> tuple[list[str], dict[str, str]]:
        def fill(text: str) -> str:
            return text.replace(protocol.ATTEMPT_PLACEHOLDER, str(attempt))

        env = {name: fill(value) for name, value in self._env.items()}
        return list(map(fill, self._argv)), {**env, "OARLOCK_ATTEMPT": str(attempt)}

    def _start(self, peer_lines: str) -> None:
        argv, env = self._filled_in(self._attempt)
        named = {name: env[name] for name in self._config.get("variables", ()) if name in env}
        env.update(peers.pin(peer_lines, named))
        if self._parked and self._parked.argv != argv:
            self._parked.discard()
            self._parked = None
        if self._phase == protocol.WAITING:  # A signal may just have changed it.
            self._phase, self._report_at = protocol.RUNNING, 0.0
        self._metrics.clear()
        try:
            self._command, self._parked = self._parked or Command(argv, env), None
        except OSError as error:
            self._log = f"{argv[0]}: {error.strerror}"
            self._exit = START_ERROR, time.monotonic(), "StartError"
            write(2, os.fsencode(f"{self._log}\n"))
            return
        self._command.begin(env)
        self._watch = Watch(self._command, self._metrics)
        if self._phase == protocol.LEAVING:  # The signal came while there was nobody to pass it to.
            processes.send(self._command.pid, signal.SIGTERM)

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

    def _conclude(self) -> None:
        """The command has ended by itself."""
        assert self._exit
        # Only the kubelet can say that a container ran out of memory, and only once it has ended.
        out_of_memory = os.getpid() == 1 and processes.oom_kills() > self._oom_kills
        stays = self._clear() and self._exit[0] and self._config["in_place"] and not out_of_memory
        if not stays or self._phase == protocol.LEAVING:
            self._leave()
        self._phase, self._report_at = protocol.FAILED, 0.0

    def _take_up(self, attempt: int) -> None:
        if not self._clear() or self._phase == protocol.LEAVING:
            self._leave()
        if "fd" not in self._config:
            unfinished = self._command and self._command.tail[-1:] not in (b"", b"\n")
            mark = "\n" * bool(unfinished) + protocol.ATTEMPT_MARK.format(attempt)
            write(1, f"{mark}\n".encode())
        self._attempt, self._phase, self._since = attempt, protocol.WAITING, time.monotonic()
        self._command = self._watch = self._exit = self._stopping = None
        self._log, self._report_at = "", 0.0

    def _sample(self) -> None:
        if not self._watch or self._exit:
            return
        self._watch.sample(list(self._probes.values()), self._members())
        self._longest_gap = max(self._longest_gap, self._watch.longest_gap)
        if self._look or self._watch.quiet >= self._config["look_after"]:
            self._watch.force_stacks()
        for probe in self._probes.values():
            probe.ask()
        modules = self._config["in_place"] and self._config.get("preload")
        settled = self._watch.has_stepped or time.monotonic() - self._since > PARK_AFTER
        if modules and settled and not (self._parked or self._note or self._stopping):
            try:
                self._parked = Command(*self._filled_in(self._attempt + 1), ",".join(modules))
            except OSError as error:
                self._note = str(error)

    def _report_if_due(self) -> None:
        now, look = time.monotonic(), None
        answered = all(probe.asked_at is None for probe in self._probes.values())
        if self._look and (answered or now >= self._look[1]):
            look, self._look = self._look[0], None
        if look or now >= self._report_at:
            self._report_at = now + self._pace
            self._link.send(self._report(look))

    def _report(self, look: str | None = None) -> dict[str, Any]:
        now, watch = time.monotonic(), self._watch
        report = {"attempt": self._attempt, "phase": self._phase, "age": now - self._since}
        report.update(address=self._address, gap=self._longest_gap, note=self._note, look=look)
        report.update(watch.report() if watch else {})
        if self._exit and not self._stopping:
            code, at, reason = self._exit
            report["exit"] = {"code": code, "age": now - at, "reason": reason}
        # After an exception that it outlives, its later output is no longer news.
        if self._exit[0] if self._exit else watch and now < watch.raised_at + RAISED_WINDOW:
            tail = self._command.tail.decode(errors="ignore") if self._command else ""
            if self._sent != (sent := (self._link.socket, self._attempt, self._log or tail)):
                self._sent, report["log"] = sent, self._log or tail
        if watch and not self._exit and (look or watch.quiet >= self._config["look_after"]):
            report["ranks"] = ranks = watch.describe_ranks()
            if len(json.dumps(report)) >= protocol.MAX_REPORT_BYTES:
                report["ranks"] = [{**rank, "stack": []} for rank in ranks[:64]]
        return report

    def _leave(self) -> NoReturn:
        self._phase = protocol.LEAVING
        self._link.send(self._report())
        self._quit()

    def _quit(self) -> NoReturn:
        if self._parked:
            processes.send(self._parked.pid)
        os._exit(self._exit[0] if self._exit else 128 + signal.SIGTERM)
