from dataclasses import replace

from oarlock.kinds.registry import kind_of
from oarlock.model.plan import Plan
from oarlock.model.replica import Replica
from oarlock.operator.status import StatusWriter
from oarlock.operator.watches import JobKey
from tests.lifecycle.bench import Bench
from tests.support.manifests import pytorch_job


async def test_a_success_that_waits_to_be_written_is_not_forgotten_meanwhile():
    job = Bench(pytorch_job()).start()
    # With no API, a write would raise.
    key = JobKey(kind_of(job.manifest), "default", "train")
    status = StatusWriter(None, None, None, key, job.job)
    progress = replace(status.read(job.manifest), succeeded=frozenset({Replica("master", 0)}))
    assert await status.store(Plan("run", progress, counts={})) is not None
    assert status.read(job.manifest) == progress
