"""An MPIJob of v2beta1 on this machine, where the launcher forks the ranks and no sshd runs."""

import os

import pytest

from testbed.environments import environment
from tests.support.examples import assert_results
from tests.support.local import EXAMPLES, Trial, documents_in

pytestmark = [pytest.mark.frameworks, pytest.mark.timeout(900)]

KILLED_AT_FIRST = """
import os
if os.environ["OARLOCK_ATTEMPT"] == "0":
    from mpi4py import MPI
    if MPI.COMM_WORLD.rank == 1:
        os.kill(os.getpid(), 9)
"""


@pytest.mark.parametrize("version", ["openmpi4", "openmpi5", "mpich"])
async def test_the_example_computes_its_value_after_a_rank_was_killed(version, monkeypatch):
    monkeypatch.setenv("PATH", str(environment(version) / "bin"), prepend=os.pathsep)
    job, script = documents_in(EXAMPLES / "mpi-v2beta1.yaml")
    job["spec"]["mpiImplementation"] = "MPICH" if version == "mpich" else "OpenMPI"
    script["data"]["allreduce.py"] = KILLED_AT_FIRST + script["data"]["allreduce.py"]

    trial = (await Trial(job, script)).assert_succeeded()

    assert_results("mpi-v2beta1", "\n".join(trial.lines()))
    assert (trial.state.retries, trial.warnings) == (1, [])
