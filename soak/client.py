"""Just enough of a Kubernetes client, so that no bug of the operator's own can hide itself."""

import json
from collections.abc import Callable
from typing import Any, NoReturn

import aiohttp

Json = dict[str, Any]
Listener = Callable[[str, Json], None]


def path_of(api_version: str, plural: str) -> str:
    root = "api" if api_version == "v1" else "apis"
    return f"/{root}/{api_version}/namespaces/default/{plural}"


PODS = path_of("v1", "pods")
SERVICES = path_of("v1", "services")
CONFIG_MAPS = path_of("v1", "configmaps")
EVENTS = path_of("v1", "events")
ACCOUNTS = path_of("v1", "serviceaccounts")
# What jobs own, beside their pods.
OWNED = (
    SERVICES,
    CONFIG_MAPS,
    ACCOUNTS,
    path_of("v1", "secrets"),
    path_of("networking.k8s.io/v1", "networkpolicies"),
    path_of("rbac.authorization.k8s.io/v1", "roles"),
    path_of("rbac.authorization.k8s.io/v1", "rolebindings"),
)


class Client:
    """Each write returns False if its object has gone, or has been replaced, in the meantime."""

    def __init__(self, session: aiohttp.ClientSession) -> None:
        self._session = session

    async def create(self, path: str, body: Json) -> bool:
        return bool(await self._send("POST", path, body))

    async def patch(self, path: str, obj: Json, patch: Json, part: str = "") -> bool:
        name, uid = obj["metadata"]["name"], obj["metadata"]["uid"]
        body = patch | {"metadata": patch.get("metadata", {}) | {"uid": uid}}
        return bool(await self._send("PATCH", f"{path}/{name}{part}", body, "merge-patch+json"))

    async def delete(self, path: str, obj: Json, grace: int | None = None) -> bool:
        options = {"preconditions": {"uid": obj["metadata"]["uid"]}, "gracePeriodSeconds": grace}
        return bool(await self._send("DELETE", f"{path}/{obj['metadata']['name']}", options))

    async def token(self, pod: Json, audience: str) -> str | None:
        """As a kubelet asks for it. None if the pod or its service account is not there."""
        bound = {key: pod["metadata"][key] for key in ("name", "uid")}
        bound |= {"apiVersion": "v1", "kind": "Pod"}
        path = f"{ACCOUNTS}/{pod['spec']['serviceAccountName']}/token"
        request = {"spec": {"audiences": [audience], "boundObjectRef": bound}}
        reply = await self._send("POST", path, request)
        return json.loads(reply)["status"]["token"] if reply else None

    async def list(self, path: str, listener: Listener) -> str:
        """Returns the version to watch from."""
        async with self._session.get(path, raise_for_status=True) as reply:
            listed = await reply.json()
        for item in listed["items"]:
            listener("ADDED", item)
        return str(listed["metadata"]["resourceVersion"])

    async def watch(self, path: str, version: str, listener: Listener) -> NoReturn:
        """Every change, in order. A gap would blind the checker, so it is an error."""
        while True:
            query = {"watch": "1", "resourceVersion": version, "allowWatchBookmarks": "1"}
            async with self._session.get(path, params=query, raise_for_status=True) as reply:
                async for line in reply.content:
                    event = json.loads(line)
                    if event["type"] == "ERROR":
                        raise RuntimeError(f"the watch of {path} failed: {event['object']}")
                    version = event["object"]["metadata"]["resourceVersion"]
                    if event["type"] != "BOOKMARK":
                        listener(event["type"], event["object"])

    async def _send(self, method: str, path: str, body: Json, form: str = "json") -> str | None:
        headers = {"Content-Type": f"application/{form}"}
        async with self._session.request(method, path, json=body, headers=headers) as reply:
            text = await reply.text()
        if reply.status in (404, 409) or (reply.status == 422 and "metadata.uid" in text):
            return None
        if not reply.ok:
            raise RuntimeError(f"{method} {path}: {text}")
        return text
