"""Volcano's `mpi` plugin, whose launcher reaches its workers through a real sshd."""

import pytest

from testbed.environments import environment
from tests.support.manifests import task, volcano_job

pytestmark = [pytest.mark.kubelet, pytest.mark.frameworks]

IMAGE = "oarlock.test/openssh:1"
SERVE = """
echo sshd:x:100:0::/:/bin/false >> /etc/passwd
mkdir -p /var/empty
ssh-keygen -q -t ed25519 -N '' -f /etc/host_key
exec $(command -v sshd) -D -e -h /etc/host_key
"""
CALL = """
for host in $(echo $MPI_HOST | tr , ' ') mpi-worker-0; do
  until ssh $host 'echo RESULT $(hostname)'; do sleep 1; done
done
"""


def shell_task(name, replicas, script, **fields):
    built = task(name, replicas, **fields)
    container = built["template"]["spec"]["containers"][0]
    container |= {"image": IMAGE, "command": ["sh", "-c", script.replace("$(", "$$(")]}
    return built


def test_the_master_logs_in_to_each_worker_by_its_long_and_its_short_name(live):
    live.server.load_image(IMAGE, environment("openssh"))
    ends_the_job = [{"event": "TaskCompleted", "action": "CompleteJob"}]
    tasks = [shell_task("master", 1, CALL, policies=ends_the_job), shell_task("worker", 2, SERVE)]
    job = live.create(volcano_job("mpi", tasks, plugins={"mpi": []}))

    live.wait(job, 90, phase="Succeeded")

    results = [each for each in live.log("mpi-master-0").splitlines() if "RESULT" in each]
    assert results == [f"RESULT mpi-worker-{index}" for index in (0, 1, 0)]
