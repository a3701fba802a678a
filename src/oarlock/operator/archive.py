"""Writes a job's archive of evidence to a ConfigMap that the job owns."""

from collections.abc import Sequence
from contextlib import suppress

import structlog

from oarlock.kube.api import Api
from oarlock.kube.errors import AlreadyExists, Conflict, KubeError, NotFound
from oarlock.kube.resources import CONFIG_MAPS
from oarlock.model.archive import Entry, config_map_name, with_entries
from oarlock.model.podspec import new_object
from oarlock.operator.watches import JobKey, controller_of

log = structlog.get_logger()

# In place of the job's label, by which the operator would watch it and receive its contents.
EVIDENCE_LABEL = "oarlock/evidence"
_TRIES = 4


async def keep(api: Api, key: JobKey, job_uid: str, entries: Sequence[Entry]) -> bool:
    """Returns whether they were stored. A job goes on without, so a failure is only logged."""
    try:
        for _ in range(_TRIES - 1):
            with suppress(AlreadyExists, Conflict):
                return await _write(api, key, job_uid, entries)
        return await _write(api, key, job_uid, entries)
    except KubeError as error:
        log.warning(f"cannot keep evidence: {error}", job=str(key))
        return False


async def _write(api: Api, key: JobKey, job_uid: str, entries: Sequence[Entry]) -> bool:
    name, resource = config_map_name(key.name, job_uid), key.kind.resource
    try:
        stored = await api.get(CONFIG_MAPS, key.namespace, name)
    except NotFound:
        created = new_object("v1", "ConfigMap", name, data=with_entries({}, entries))
        owner = {"apiVersion": resource.api_version, "kind": resource.kind, "name": key.name}
        created["metadata"] |= {
            "labels": {EVIDENCE_LABEL: job_uid},
            "ownerReferences": [owner | {"uid": job_uid, "controller": True}],
        }
        await api.create(CONFIG_MAPS, key.namespace, created)
        return True
    if controller_of(stored).get("uid") != job_uid:
        log.warning(f"cannot keep evidence: the ConfigMap {name} is another's", job=str(key))
        return False
    stored["data"] = with_entries(stored.get("data") or {}, entries)
    await api.replace(CONFIG_MAPS, key.namespace, name, stored)
    return True
