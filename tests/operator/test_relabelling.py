"""A pod is between its last update and its removal for only milliseconds, hence a fake."""

from unittest.mock import AsyncMock, Mock

import pytest

from oarlock.kinds.registry import kind_named
from oarlock.operator.batches import BUDGET
from oarlock.operator.pods import Pods
from oarlock.operator.watches import JobKey


@pytest.mark.parametrize(("grace", "is_cached"), [(30, True), (0, False)])
async def test_a_pod_that_its_relabelling_has_removed_is_not_cached(grace, is_cached):
    async def no_pages(*_, **__):
        yield {"items": []}

    owner = {"uid": "job", "controller": True}
    metadata = {"name": "train-master-0", "uid": "pod", "ownerReferences": [owner]}
    api = Mock(pages=no_pages, get=AsyncMock(return_value={"metadata": metadata}))
    api.patch = AsyncMock(
        return_value={"metadata": metadata | {"deletionGracePeriodSeconds": grace}}
    )
    cache = Mock(members=lambda _: [])

    BUDGET.set(Mock(is_superseded=lambda: False))

    await Pods(api, cache, JobKey(kind_named("pytorchjob"), "ml", "train"), "job").read_live(
        {"train-master-0"}
    )

    assert (api.patch.await_count, cache.remember.called) == (1, is_cached)
