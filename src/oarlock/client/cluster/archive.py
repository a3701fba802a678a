"""Reads the evidence that the operator kept with a job."""

from oarlock.client.errors import ClusterError
from oarlock.kube.api import Api
from oarlock.kube.errors import Forbidden, NotFound
from oarlock.kube.resources import CONFIG_MAPS
from oarlock.model.archive import Entry, config_map_name, entries_in
from oarlock.model.job import Json


async def read_archive(api: Api, job: Json) -> list[Entry]:
    """Raises ClusterError if it may not be read."""
    metadata = job["metadata"]
    name = config_map_name(metadata["name"], metadata["uid"])
    try:
        stored = await api.get(CONFIG_MAPS, metadata["namespace"], name)
    except NotFound:
        return []
    except Forbidden:
        raise ClusterError(
            f"what was kept of deleted pods is in the ConfigMap {name}, which you may not read"
        ) from None
    return entries_in(stored.get("data") or {})
