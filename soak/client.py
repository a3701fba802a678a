"""Just enough of a Kubernetes client, so that no bug of the operator's own can hide itself."""

import json
from collections.abc import Callable
from typing import Any, NoReturn

import aiohttp

Json = dict[str, Any]
Listener = Callable[[str, Json], None]

JOBS = "/apis/kubeflow.org/v1/namespaces/default/pytorchjobs"
PODS = "/api/v1/namespaces/default/pods"
SERVICES = "/api/v1/namespaces/default/services"


class Client:
    """Each write returns False if its object has gone, or has been replaced, in the meantime."""

    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session

    async def create(self, path: str, body: Json) -> bool:
        return await self._send("POST", path, body)

    async def patch(self, path: str, obj: Json, patch: Json, part: str = "") -> bool:
        name, uid = obj["metadata"]["name"], obj["metadata"]["uid"]
        body = patch | {"metadata": patch.get("metadata", {}) | {"uid": uid}}
        return await self._send("PATCH", f"{path}/{name}{part}", body, "merge-patch+json")

    async def delete(self, path: str, obj: Json, grace: int | None = None) -> bool:
        options = {"preconditions": {"uid": obj["metadata"]["uid"]}, "gracePeriodSeconds": grace}
        return await self._send("DELETE", f"{path}/{obj['metadata']['name']}", options)

    async def version(self, path: str) -> str:
        async with self._session.get(path, raise_for_status=True) as reply:
            return str((await reply.json())["metadata"]["resourceVersion"])

    async def watch(self, path: str, version: str, *listeners: Listener) -> NoReturn:
        """Every change, in order. A gap would blind the checker, so it is an error."""
        while True:
            query = {"watch": "1", "resourceVersion": version, "allowWatchBookmarks": "1"}
            async with self._session.get(path, params=query, raise_for_status=True) as reply:
                async for line in reply.content:
                    event = json.loads(line)
                    if event["type"] == "ERROR":
                        raise RuntimeError(f"the watch of {path} failed: {event['object']}")
                    version = event["object"]["metadata"]["resourceVersion"]
                    for listener in listeners if event["type"] != "BOOKMARK" else ():
                        listener(event["type"], event["object"])

    async def _send(self, method: str, path: str, body: Json, form: str = "json") -> bool:
        headers = {"Content-Type": f"application/{form}"}
        async with self._session.request(method, path, json=body, headers=headers) as reply:
            text = await reply.text()
        if reply.status in (404, 409) or (reply.status == 422 and "metadata.uid" in text):
            return False
        if not reply.ok:
            raise RuntimeError(f"{method} {path}: {text}")
        return True
