"""A container with no agent that the kubelet stops has not succeeded, whatever its exit code."""

import pytest

from tests.support.manifests import pytorch_job

pytestmark = pytest.mark.kubelet

EXITS_WELL = """
import signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
time.sleep({})
"""


def probed(name, kind, command, seconds, failures=1):
    job = pytorch_job(name, workers=0, script=EXITS_WELL.format(seconds), restart="Never")
    (container,) = job["spec"]["pytorchReplicaSpecs"]["Master"]["template"]["spec"]["containers"]
    timing = {"initialDelaySeconds": 2, "periodSeconds": 1, "failureThreshold": failures}
    container[kind] = {"exec": {"command": command.split()}, "timeoutSeconds": 10, **timing}
    return job


def test_a_failed_probe_is_no_success_and_one_that_passes_is_no_failure(live):
    # A probe that is running when its container exits counts as one failure.
    healthy = live.create(probed("healthy", "livenessProbe", "sleep 1", 4, failures=3))
    kinds = ("livenessProbe", "startupProbe")
    for job in [live.create(probed(kind.lower(), kind, "false", 600)) for kind in kinds]:
        live.wait(job, 60, phase="Failed", saying="failed probe")
    live.wait(healthy, 60, phase="Succeeded")
