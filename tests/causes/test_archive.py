"""The evidence that is kept with a job, and what reading logs for it may cost."""

import asyncio

import pytest

from oarlock.kube.errors import Forbidden, NotFound
from oarlock.local.folder import RunFolder
from oarlock.model.archive import MAX_BYTES, Entry, Importance, entries_in, with_entries
from oarlock.operator import logs as operator_logs
from oarlock.operator.evidence import ArchiveWriter
from oarlock.operator.logs import Logs
from oarlock.operator.watches import JobKey
from oarlock.reconcile.logs import MOST_PODS
from tests.causes.test_recordings import recorded
from tests.lifecycle.bench import Bench
from tests.support.manifests import pytorch_job


def attempt(number, size=40_000):
    importances = [Importance.CONTEXT] * 5 + [Importance.LEADER, Importance.CAUSE]
    return [
        Entry("log", number, f"w-{n}", "é" * (size // 2), importance)
        for n, importance in enumerate(importances)
    ]


def test_the_oldest_and_least_telling_go_first():
    data = {}
    for number in range(4):
        data = with_entries(data, attempt(number))

    assert sum(len(key) + len(text.encode()) for key, text in data.items()) <= MAX_BYTES
    kept = {
        importance: {e.attempt for e in entries_in(data) if e.importance == importance}
        for importance in Importance
    }
    assert kept == {
        Importance.CAUSE: {0, 1, 2, 3},
        Importance.LEADER: {1, 2, 3},
        Importance.CONTEXT: {2, 3},
    }


@pytest.mark.parametrize("index", ["", "[]", '{"log.0.a": null}', '{"log.0.a": 1e999}'])
def test_an_edited_archive_is_still_read(index):
    data = {"index.json": index, "log.0.a": "text", "notes": "mine"}

    assert entries_in(data) == [Entry("log", 0, "a", "text")]


def test_a_run_folder_keeps_the_same_entries(tmp_path):
    folder, data = RunFolder(tmp_path), {}
    for number in range(2):
        folder.keep(attempt(number, 60_000))
        data = with_entries(data, attempt(number, 60_000))

    assert sorted(folder.archive()) == sorted(entries_in(data))


class Server:
    """Stands in for kubelets that are slow, refuse or are many. `log` gives a pod's text."""

    def __init__(self, log):
        self._log, self.asked, self.data = log, [], None

    async def logs(self, namespace, pod, container, **_):
        self.asked.append(pod)
        for line in (await self._log(pod)).splitlines():
            yield f"2026-01-01T00:00:00.000000000Z {line}\n".encode()

    async def get(self, *_):
        raise NotFound(404, "NotFound", "")

    async def create(self, resource, namespace, body):
        self.data = body["data"]


async def restart(log, workers=1, culprit="worker-0"):
    """A replica fails, and the logs that its loop asks for are read and kept."""
    bench, server = Bench(pytorch_job(workers=workers, restart="OnFailure")).start(), Server(log)
    assert not any(step.read_logs or step.keep_logs for step in bench.steps)
    key = JobKey(bench.kind, "default", "train")
    logs = Logs(server, key, ArchiveWriter(server, key, "uid"))
    for step in bench.exit(culprit, code=1).steps:
        if step.read_logs:
            await logs.read(bench.job, step.read_logs)
        if step.keep_logs:
            await logs.keep(bench.job, step.keep_logs)
    assert bench.state.attempt == 1
    return server, {entry.name: entry for entry in entries_in(server.data or {})}


async def test_a_large_job_has_a_bounded_number_of_logs_read_once_and_kept():
    async def log(pod):
        return (
            recorded("plain2-raise-1.1") + " later output\n" * 900
            if pod.endswith("150")
            else "x" * 99
        )

    server, kept = await restart(log, workers=200, culprit="worker-150")

    assert len(server.asked) == len(kept) == MOST_PODS + 1
    assert (kept["worker-150"].importance, kept["master-0"].importance) == (
        Importance.CAUSE,
        Importance.LEADER,
    )
    assert "KeyError: 'labels'" in kept["worker-150"].text


async def test_a_kubelet_that_never_answers_holds_up_neither_the_restart_nor_the_others(
    monkeypatch,
):
    monkeypatch.setattr(operator_logs, "BUDGET", 0.2)
    monkeypatch.setattr(operator_logs, "_READ_SECONDS", 0.1)

    async def log(pod):
        return await asyncio.Future() if "master" in pod else "ValueError: bad"

    assert list((await restart(log))[1]) == ["worker-0"]


async def test_without_the_permission_the_job_restarts_all_the_same():
    async def log(pod):
        raise Forbidden(403, "Forbidden", "")

    assert (await restart(log))[0].data is None
