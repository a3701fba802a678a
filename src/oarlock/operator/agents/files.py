"""The agent's files, in one ConfigMap that the jobs of a namespace share."""

import hashlib
from contextlib import suppress
from functools import cache
from pathlib import Path

import orjson

from oarlock import agent
from oarlock.kube.api import Api
from oarlock.kube.errors import AlreadyExists, NotFound
from oarlock.kube.resources import CONFIG_MAPS
from oarlock.model.cluster import AgentDelivery
from oarlock.model.podspec import new_object
from oarlock.pods.agent import CA_FILE, config_map_key


class NoAgents(Exception):
    """Pods cannot be given the agent. The message follows "since"."""


async def put_files(api: Api, namespace: str, address: str, certificate: str) -> AgentDelivery:
    """Make the ConfigMap unless it is there. Its name has a digest, so an upgrade makes another."""
    contents = _source() | {CA_FILE: certificate}
    data = {config_map_key(path): text for path, text in contents.items()}
    name = f"oarlock-agent-{hashlib.blake2b(orjson.dumps(data), digest_size=6).hexdigest()}"
    try:
        if (await api.get(CONFIG_MAPS, namespace, name)).get("data") != data:
            raise NoAgents(f"the ConfigMap {name} holds other files than the agent's")
    except NotFound:
        config_map = new_object("v1", "ConfigMap", name, data=data, immutable=True)
        config_map["metadata"]["labels"] = {"app.kubernetes.io/name": "oarlock-agent"}
        with suppress(AlreadyExists):
            await api.create(CONFIG_MAPS, namespace, config_map)
    return AgentDelivery(address, name, tuple(contents))


@cache
def _source() -> dict[str, str]:
    root = Path(agent.__file__).parent
    paths = (path for path in root.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {str(path.relative_to(root)): path.read_text() for path in sorted(paths)}
