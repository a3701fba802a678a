"""Writes a job's archive of evidence to a ConfigMap that the job owns."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

import structlog

from oarlock.kube.api import Api
from oarlock.kube.errors import AlreadyExists, Conflict, KubeError, NotFound
from oarlock.kube.resources import CONFIG_MAPS
from oarlock.model.archive import Entry, config_map_name, with_entries
from oarlock.model.podspec import new_object
from .watches import JobKey, controller_of

log = structlog.get_logger()

# In place of the job's label, by which the operator would watch it and receive its contents.
EVIDENCE_LABEL = "oarlock/evidence"
_TRIES = 4

# The loop itself holds its tasks only weakly.
_writes: set[asyncio.Task[None]] = set()


class ArchiveWriter:
    def __init__(self, api: Api, key: JobKey, job_uid: str) -> None:
        self._api, self._key, self._uid = api, key, job_uid
        self._one_at_a_time = asyncio.Lock()

    def add(self, entries: Sequence[Entry]) -> asyncio.Task[None]:
        """Write in the background. A job goes on without its evidence, so a failure is logged."""
        write = asyncio.create_task(self._keep(entries))
        _writes.add(write)
        write.add_done_callback(_writes.discard)
        return write

    async def _keep(self, entries: Sequence[Entry]) -> None:
        try:
            async with self._one_at_a_time:
                for _ in range(_TRIES - 1):
                    with suppress(AlreadyExists, Conflict):
                        return await self._write(entries)
                await self._write(entries)
        except KubeError as error:
            log.warning(f"cannot keep evidence: {error}")

    async def _write(self, entries: Sequence[Entry]) -> None:
        kind, namespace, job_name = self._key
        name = config_map_name(job_name, self._uid)
        try:
            stored = await self._api.get(CONFIG_MAPS, namespace, name)
        except NotFound:
            created = new_object("v1", "ConfigMap", name, data=with_entries({}, entries))
            owner = {"apiVersion": kind.resource.api_version, "kind": kind.name, "name": job_name}
            created["metadata"] |= {
                "labels": {EVIDENCE_LABEL: self._uid},
                "ownerReferences": [owner | {"uid": self._uid, "controller": True}],
            }
            await self._api.create(CONFIG_MAPS, namespace, created)
            return
        if controller_of(stored).get("uid") != self._uid:
            raise KubeError(f"the ConfigMap {name} is another's")
        stored["data"] = with_entries(stored.get("data") or {}, entries)
        await self._api.replace(CONFIG_MAPS, namespace, name, stored)
