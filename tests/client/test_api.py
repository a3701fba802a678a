"""The Python API, as a user imports it."""

import _thread
import pickle
import re
import subprocess
import sys
import typing
from pathlib import Path

import psutil
import pytest

import oarlock
from oarlock.model.cause import Cause
from tests.support.manifests import pytorch_job


@pytest.fixture(autouse=True)
def _workplace(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def there(cluster):
    return {"kubeconfig": cluster.server.kubeconfig, "namespace": cluster.namespace}


def python(script, **options):
    return oarlock.command_job([sys.executable, "-c", script], **options)


def test_the_public_names():
    assert set(oarlock.__all__) == {
        *("run", "submit", "get", "jobs", "command_job", "__version__"),
        *("Run", "Job", "JobOptions", "Status", "LogLine", "Diagnosis", "Evidence", "Attempt"),
        *("sweep", "group", "Group", "report"),
        *("Progress", "Stacks", "Stack", "Transfer", "cp", "keep", "Kept", "CannotKeep"),
        *("Error", "ManifestError", "ClusterError", "JobNotFound", "WaitError"),
    }


@pytest.mark.parametrize("name", sorted(set(oarlock.__all__) - {"__version__"}))
def test_a_public_name_is_documented_and_speaks_only_of_public_types(name):
    public = getattr(oarlock, name)
    assert public.__doc__
    methods = [each for key, each in vars(public).items() if callable(each) and key[0] != "_"]
    hints = str([typing.get_type_hints(each) for each in (public, *methods)])
    assert set(re.findall(r"oarlock\.[\w.]+\.(\w+)", hints)) <= set(oarlock.__all__)


def test_importing_the_package_imports_nothing_else():
    script = "import oarlock, sys; print(*sorted(m for m in sys.modules if 'oarlock' in m))"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.split() == ["oarlock", "oarlock._version"]


def test_every_cause_has_a_remedy():
    for cause in Cause:
        _, meaning, remedy, *others = cause.about
        assert meaning and remedy != Cause("CosmicRay").about.remedy
        assert not any("{" in text.format(job="job", n="") for text in (remedy, *others))


async def test_run_works_inside_a_running_event_loop(capsys):
    run = oarlock.run(python("import os; print(os.environ['RANK'])", nodes=2))
    assert run.status().succeeded
    assert sorted(capsys.readouterr().out.splitlines()) == ["master-0 | 0", "worker-0 | 1"]
    assert list(run.logs(role="worker")) == [oarlock.LogLine("worker-0", None, 0, "1")]


def test_a_failed_run_is_a_result_and_not_an_error():
    run = oarlock.run(python("1 / 0"), on_log=None, run_dir="out")
    assert (run.status().phase, run.status().finished) == ("Failed", True)
    assert "ZeroDivisionError" in str(oarlock.Run(Path("out")).why())


def test_a_keyboard_interrupt_stops_the_run_and_is_raised():
    pids = []

    def interrupt(line):
        pids.append(int(line.text))
        _thread.interrupt_main()

    script = "import os, time; print(os.getpid()); time.sleep(600)"
    with pytest.raises(KeyboardInterrupt):
        oarlock.run(python(script), on_log=interrupt, run_dir="out")
    assert not psutil.pid_exists(pids[0])
    assert oarlock.Run(Path("out")).status().cause == "Interrupted"


def test_a_source_must_hold_exactly_one_job():
    with pytest.raises(oarlock.ManifestError, match="several jobs"):
        oarlock.run([pytorch_job("a"), pytorch_job("b")])
    with pytest.raises(oarlock.ManifestError, match="no such file"):
        oarlock.submit(Path("absent.yaml"))


async def test_a_jobs_life_on_a_cluster(cluster, there):
    job = oarlock.submit(pytorch_job(workers=0, restart="Never", cleanPodPolicy="All"), **there)
    with pytest.raises(oarlock.WaitError, match="still Created"):
        job.wait(timeout=0.1)
    job.suspend()
    assert job.wait("Suspended", timeout=30).cause == "Suspended"
    cluster.pods(job.status().manifest, 0)
    job.resume()
    cluster.start("train-master-0")
    assert job.wait("Running", timeout=30).running == 1
    cluster.finish("train-master-0", code=3, log="last words")
    assert job.wait(timeout=30).cause == "Crashed"
    with pytest.raises(oarlock.WaitError, match="has failed"):
        job.wait("Succeeded")
    assert oarlock.get("train", **there).why().attempts[-1].exit_code == 3
    assert [line.text for line in job.logs(follow=True)] == ["last words"]


def test_a_handle_does_not_pass_to_a_successor_of_the_same_name(there):
    first = oarlock.submit(pytorch_job(suspend=True), **there)
    first.delete()
    second = oarlock.submit(pytorch_job(suspend=True), **there)
    with pytest.raises(oarlock.JobNotFound, match="has been deleted"):
        first.delete()
    assert second.status().name == "train"


def test_a_missing_kubeconfig_is_a_cluster_error():
    with pytest.raises(oarlock.ClusterError, match="absent"):
        oarlock.get("train", kubeconfig="absent")


def test_a_command_without_an_image_is_not_submitted():
    with pytest.raises(oarlock.ManifestError, match="needs an image"):
        oarlock.submit(python("pass"))


def test_a_manifest_error_survives_pickling():
    with pytest.raises(oarlock.ManifestError) as raised:
        oarlock.run(pytorch_job("Bad"))
    copy = pickle.loads(pickle.dumps(raised.value))
    assert copy.problems == tuple(str(raised.value).splitlines())


def test_a_cause_from_a_later_release_gets_general_advice():
    run = oarlock.run(python("1 / 0"), on_log=None)
    stored = run.folder / "job.json"
    stored.write_text(stored.read_text().replace('"Crashed"', '"Whatever"'))
    why = run.why()
    assert (why.cause, why.attempts[-1].cause) == ("Whatever", "Whatever")
    assert "ZeroDivisionError" in why.message
    assert "does not know that cause" in str(why)


def test_a_log_of_many_batches_is_read_whole():
    run = oarlock.run(python("print(*range(2500), sep='\\n')"), on_log=None)
    assert [line.text for line in run.logs()] == list(map(str, range(2500)))
