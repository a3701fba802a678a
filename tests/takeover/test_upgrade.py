"""A rolling upgrade from the operator of the last release, which is taken from the history."""

import os
import signal
import subprocess
import sys

import pytest

from oarlock.install.manifests import manifests
from oarlock.manifest.writer import to_yaml
from testbed.apiserver import ApiServer
from tests.release.recorded import last_source
from tests.support.cluster import Tenant
from tests.support.manifests import kubeflow_job, pytorch_job, volcano_job
from tests.support.operator import Operator
from tests.support.waiting import eventually

pytestmark = pytest.mark.slow


def test_running_jobs_pass_to_the_new_leader_with_no_restart(tmp_path, monkeypatch):
    with ApiServer(tmp_path / "server") as server:
        tenant = Tenant(server)
        with monkeypatch.context() as patched:
            patched.setenv("PYTHONPATH", str(last_source(tmp_path)))
            command = [sys.executable, "-m", "oarlock", "manifests", "--crds", "--volcano-jobs"]
            server.kubectl("apply", "-f", "-", input=subprocess.check_output(command, text=True))
            server.wait_for_crds()
            old = Operator(server, "--leader-elect", opt_in=["--volcano-jobs"], forked=False)
        with old:
            jobs = {
                3: pytorch_job("static"),
                2: pytorch_job("elastic", master=False, spec={"elasticPolicy": {}}),
                4: kubeflow_job("TFJob", "servers", {"PS": 1, "Worker": 3}),
                5: kubeflow_job("MPIJob", "mpi", {"Launcher": 1, "Worker": 4}),
            }
            running = [*jobs.items(), (3, volcano_job("volcano", plugins={"pytorch": []}))]
            for size, job in running:
                tenant.start(*tenant.pods(tenant.create(job), size))
                tenant.wait(job, phase="Running")
            pods = uids(tenant)
            server.kubectl("apply", "-f", "-", input=to_yaml(manifests(image=None)))
            with Operator(server, "--leader-elect", opt_in=["--volcano-jobs"]) as new:
                old.process.send_signal(signal.SIGTERM)
                eventually(lambda: new.metric("controller_runtime_reconcile_total") >= 5, 60)
                for _, job in running:
                    tenant.wait(job, phase="Running", restarts=0)
                assert uids(tenant) == pods
                tenant.finish(*pods)
                for _, job in running:
                    tenant.wait(job, phase="Succeeded", restarts=0)


def test_applying_the_new_manifests_keeps_the_namespace_that_the_last_ones_made(tmp_path):
    printing = [sys.executable, "-m", "oarlock", "manifests", "--image=oarlock"]
    old = os.environ | {"PYTHONPATH": str(last_source(tmp_path))}
    with ApiServer(tmp_path / "server") as server:

        def apply(env, *flags):
            printed = subprocess.check_output(printing, text=True, env=env)
            server.kubectl("apply", *flags, "-f", "-", input=printed)
            return server.kubectl("get", "namespace", "kubeflow", "-o", "json").stdout

        before = apply(old)
        assert apply(None) == before
        assert apply(None, "--prune", "-l", "app.kubernetes.io/name=oarlock") == before


def uids(tenant):
    return {name: pod["metadata"]["uid"] for name, pod in tenant.list("pods").items()}
