"""Looks on a cluster for the objects that a manifest names, such as a TrainJob's runtime."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from oarlock.client.cluster.connection import Target
from oarlock.kinds.kind import ObjectReference
from oarlock.kube.errors import Forbidden, NotFound
from oarlock.model.job import Json


def look_up_on(target: Target) -> Callable[[ObjectReference, str | None], Json | None]:
    """The function blocks, as loading does, and may be called where an event loop runs."""

    async def get(reference: ObjectReference, namespace: str | None) -> Json | None:
        async with target.connect() as cluster:
            with suppress(NotFound, Forbidden):
                place = namespace or cluster.namespace
                return await cluster.api.get(reference.resource, place, reference.name)
        return None

    def look_up(reference: ObjectReference, namespace: str | None) -> Json | None:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(asyncio.run, get(reference, namespace)).result()

    return look_up
