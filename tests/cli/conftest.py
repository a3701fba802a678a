import json
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
import yaml

from oarlock.cli import main


@pytest.fixture(autouse=True)
def _workplace(tmp_path, monkeypatch):
    """An empty directory, this Python as `python`, and no cluster."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)  # noqa: PTH120
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))
    for name in ("KUBERNETES_SERVICE_HOST", "NO_COLOR", "COLUMNS", "LINES"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def oarlock(capsys):
    """Runs a command in this process, and checks its exit status."""

    def call(*words, exits=0):
        __tracebackhide__ = True
        status = main(list(map(str, words)))
        out, err = capsys.readouterr()
        assert status == exits, out + err
        return SimpleNamespace(out=out, err=err, json=lambda: json.loads(out))

    return call


@pytest.fixture
def spawn():
    """Starts a command as a process, with pipes unless told otherwise."""
    started = []

    def start(*words, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
        argv = [sys.executable, "-m", "oarlock", *map(str, words)]
        started.append(subprocess.Popen(argv, **options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def save(tmp_path):
    """Writes objects to a YAML file, and returns its name."""

    def write(*objects, name="job.yaml"):
        (tmp_path / name).write_text(yaml.safe_dump_all(objects, sort_keys=False))
        return name

    return write


@pytest.fixture
def aim(tmp_path, monkeypatch):
    """Points KUBECONFIG at a server, with a context that is set to `namespace`."""

    def at(server, namespace="default", token=None, url=None):
        endpoint = {"server": url or server.url, "certificate-authority": str(server.ca_file)}
        context = {"cluster": "test", "user": "test", "namespace": namespace}
        config = {
            "current-context": "test",
            "clusters": [{"name": "test", "cluster": endpoint}],
            "users": [{"name": "test", "user": {"token": token or server.token}}],
            "contexts": [{"name": "test", "context": context}],
        }
        (tmp_path / "kubeconfig").write_text(json.dumps(config))
        monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))

    return at


@pytest.fixture
def cluster(cluster, aim):
    aim(cluster.server, cluster.namespace)
    return cluster


@pytest.fixture
def live(live, aim):
    aim(live.server, live.namespace)
    return live
