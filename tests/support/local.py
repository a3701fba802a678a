"""Build small jobs, run them in this process, and look at what they did."""

import asyncio
import contextlib
from pathlib import Path

import psutil

from oarlock.kinds.registry import kind_of, state_of
from oarlock.local.preflight import Options
from oarlock.local.run import LocalRun
from oarlock.manifest import parse
from oarlock.model.events import Notice, Output, Snapshot
from tests.support.waiting import eventually_async

EXAMPLES = Path(__file__).parents[2] / "examples"


def documents_in(path):
    reading = parse(path.read_bytes(), path.name)
    assert not reading.findings
    return [document.body for document in reading.documents]


def shell(script, name="pytorch", **fields):
    """A container. Its script is passed as it is: `$$` is the shell's."""
    command = ["sh", "-c", script.replace("$$", "$$$$")]
    return {"name": name, "image": "unused", "command": command, **fields}


def role(*containers, replicas=1, restart="Never", **pod):
    template = {"spec": {"containers": list(containers), **pod}}
    return {"replicas": replicas, "restartPolicy": restart, "template": template}


def pytorch_job(master=None, worker=None, **spec):
    roles = {name: each for name, each in (("Master", master), ("Worker", worker)) if each}
    return {
        "apiVersion": "kubeflow.org/v1",
        "kind": "PyTorchJob",
        "metadata": {"name": "job"},
        "spec": {"pytorchReplicaSpecs": roles, **spec},
    }


def volcano_job(*tasks, **spec):
    return {
        "apiVersion": "batch.volcano.sh/v1alpha1",
        "kind": "Job",
        "metadata": {"name": "job"},
        "spec": {"tasks": list(tasks), **spec},
    }


def task(name, *containers, restart="Never", replicas=1, **fields):
    template = {"spec": {"containers": list(containers), "restartPolicy": restart}}
    return {"name": name, "replicas": replicas, "template": template, **fields}


def source(kind, name, **body):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **body}


def variables(**values):
    return [
        {"name": name, "value" if isinstance(value, str) else "valueFrom": value}
        for name, value in values.items()
    ]


def is_alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


class Trial:
    """A local run, and all that it told. Await it, or enter it to act while it runs."""

    def __init__(self, manifest, *companions, **options):
        self.kind, self.events = kind_of(manifest), []
        workload = self.kind.load(manifest, others=companions)
        self.run = LocalRun(workload, manifest, companions, Options(**options), self.events.append)

    def __await__(self):
        self.job = yield from self.run.execute().__await__()
        return self

    async def __aenter__(self):
        self.task = asyncio.ensure_future(self)
        return self

    async def __aexit__(self, error, *_):
        if error:
            self.task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await self.task

    async def printed(self, text, replica=None, count=1, timeout=90):
        """Wait for `count` lines that hold `text`, and return them."""

        def found():
            lines = [line for line in self.lines(replica) if text in line]
            if len(lines) < count and self.task.done():
                raise RuntimeError(f"the run ended without {text!r}: {self.report}")
            return lines if len(lines) >= count else None

        return await eventually_async(found, timeout, interval=0.01)

    async def until(self, condition, timeout=90):
        with contextlib.suppress(AssertionError):
            await eventually_async(lambda: condition() or self.task.done(), timeout)
        assert condition(), self.report

    def of(self, event_type):
        return [event for event in self.events if isinstance(event, event_type)]

    def lines(self, replica=None):
        return [each.text for each in self.of(Output) if replica in (None, str(each.replica))]

    @property
    def warnings(self):
        return [str(each) for each in self.of(Notice) if each.warning]

    @property
    def states(self):
        return [each.state for each in self.of(Snapshot)]

    @property
    def state(self):
        return state_of(self.kind, self.job)

    @property
    def report(self):
        output = (f"{each.replica}: {each.text}" for each in self.of(Output)[-60:])
        return "\n".join([*(state.message for state in self.states[-1:]), *output])

    def assert_succeeded(self):
        __tracebackhide__ = True
        assert self.state.phase == "Succeeded", self.report
        return self
