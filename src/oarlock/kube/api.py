"""The Kubernetes verbs, over plain dictionaries. Every failure is a `KubeError`."""

import builtins
import random
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager, suppress
from typing import TypedDict, Unpack

from .errors import Conflict, Forbidden, Gone, NotFound, Unreachable, api_error
from .exec import PROTOCOLS, Execution
from .resources import ACCESS_REVIEWS, PODS, SELF_REVIEWS, Json, Resource, discovery_path
from .transport import Transport

# A dead connection looks like a quiet one, so this is also how long one can go unnoticed.
WATCH_SECONDS = (45, 60)
WATCH_GRACE_SECONDS = 5.0

_LIST_RESTARTS = 3


class ListOptions(TypedDict, total=False):
    """Selectors as kubectl takes them, and the size of a page."""

    labels: str | None
    fields: str | None
    limit: int


class Api(Transport):
    """The verbs of one API server, which can be used inside `async with`."""

    async def get(self, resource: Resource, namespace: str | None, name: str) -> Json:
        return await self._request("GET", resource.path(namespace, name))

    async def pages(
        self, resource: Resource, namespace: str | None = None, **options: Unpack[ListOptions]
    ) -> AsyncGenerator[Json, None]:
        """The pages of one consistent list. Raises `Gone` if it expires before the last."""
        query = _selectors(options) | {"limit": options.get("limit", 500)}
        while True:
            page = await self._request("GET", resource.path(namespace), query)
            page["items"] = page.get("items") or []
            for item in page["items"]:  # Lists of built-in types leave these out.
                item.update(apiVersion=resource.api_version, kind=resource.kind)
            query["continue"] = page["metadata"].get("continue")
            yield page
            if not query["continue"]:
                return

    async def list(
        self, resource: Resource, namespace: str | None = None, **options: Unpack[ListOptions]
    ) -> builtins.list[Json]:
        async def read() -> builtins.list[Json]:
            pages = self.pages(resource, namespace, **options)
            return [item async for page in pages for item in page["items"]]

        for _ in range(_LIST_RESTARTS):
            with suppress(Gone):
                return await read()
        return await read()

    async def create(
        self, resource: Resource, namespace: str | None, body: Json, *, dry_run: bool = False
    ) -> Json:
        query = {"dryRun": "All"} if dry_run else None
        return await self._request("POST", resource.path(namespace), query, body)

    async def replace(
        self,
        resource: Resource,
        namespace: str | None,
        name: str,
        body: Json,
        *,
        subresource: str | None = None,
    ) -> Json:
        return await self._request("PUT", resource.path(namespace, name, subresource), body=body)

    async def patch(
        self,
        resource: Resource,
        namespace: str | None,
        name: str,
        body: Json | builtins.list[Json],
        *,
        subresource: str | None = None,
        strategic: bool = False,
    ) -> Json:
        """A list is a JSON patch, and a dictionary a merge patch: if `strategic`, of lists too."""
        merge = "strategic-merge" if strategic else "merge"
        style = merge if isinstance(body, dict) else "json"
        path = resource.path(namespace, name, subresource)
        return await self._request("PATCH", path, body=body, media=f"{style}-patch+json")

    async def apply(
        self,
        resource: Resource,
        namespace: str | None,
        name: str,
        body: Json,
        *,
        dry_run: bool = False,
    ) -> Json:
        """Server-side apply. It takes over the fields in `body` from any other manager."""
        query = {"fieldManager": "oarlock", "force": "True", "dryRun": "All" if dry_run else None}
        path = resource.path(namespace, name)
        return await self._request("PATCH", path, query, body, "apply-patch+yaml")

    async def delete(
        self,
        resource: Resource,
        namespace: str | None,
        name: str,
        *,
        uid: str,
        grace: int | None = None,
    ) -> Json | None:
        """Delete the object with this UID, and never a successor of the same name.

        Returns None if it was already gone. Otherwise the reply is the object or a Status.
        """
        options: Json = {"preconditions": {"uid": uid}, "propagationPolicy": "Background"}
        if grace is not None:
            options["gracePeriodSeconds"] = grace
        try:
            return await self._request("DELETE", resource.path(namespace, name), body=options)
        except NotFound:
            return None
        except Conflict as conflict:
            if "UID" not in conflict.message:
                raise
            return None

    async def version(self) -> str:
        return str((await self._request("GET", "/version"))["gitVersion"])

    async def serves(self, resource: Resource) -> bool:
        served = await self._discover(resource.api_version)
        return any(entry["name"] == resource.plural for entry in served)

    async def resource_for(self, api_version: str, kind: str) -> Resource | None:
        group, _, version = api_version.rpartition("/")
        for entry in await self._discover(api_version):
            if entry["kind"] == kind and "/" not in entry["name"]:
                return Resource(group, version, entry["name"], kind, entry["namespaced"])
        return None

    async def may(
        self,
        verb: str,
        resource: Resource,
        namespace: str | None,
        *,
        subresource: str | None = None,
        subject: Json | None = None,
    ) -> bool:
        """Whether RBAC permits this in `namespace`, or with None in all of them.

        The question is about us, unless `subject` gives another `user` and its `groups`.
        """
        attributes = {
            "verb": verb,
            "group": resource.group,
            "resource": resource.plural,
            "subresource": subresource,
            "namespace": namespace if resource.namespaced else None,
        }
        body = {"spec": {"resourceAttributes": attributes, **(subject or {})}}
        reviews = ACCESS_REVIEWS if subject else SELF_REVIEWS
        review = await self._request("POST", reviews.path(), body=body)
        return bool(review["status"]["allowed"])

    async def signing_keys(self) -> Json:
        """The public keys of service accounts' tokens, as a JSON Web Key Set."""
        return await self._request("GET", "/openid/v1/jwks")

    def logs(
        self,
        namespace: str,
        pod: str,
        container: str | None,
        *,
        follow: bool = False,
        tail: int | None = None,
        since: str | None = None,
        timestamps: bool = False,
    ) -> AsyncGenerator[bytes, None]:
        """A container's log lines, each with its newline if it has one."""
        query = {
            "container": container,
            "follow": follow,
            "tailLines": tail,
            "sinceTime": since,
            "timestamps": timestamps,
        }
        return self._lines(PODS.path(namespace, pod, "log"), query, seconds=None)

    @asynccontextmanager
    async def exec(
        self,
        namespace: str,
        pod: str,
        container: str,
        argv: Sequence[str],
        *,
        stdin: bool = False,
        tty: bool = False,
    ) -> AsyncIterator[Execution]:
        streams = {"stdin": stdin, "stdout": True, "stderr": not tty, "tty": tty}
        query = [("container", container), *(("command", word) for word in argv)]
        query += [(name, "true") for name, wanted in streams.items() if wanted]
        connected = False
        try:
            async with self._socket(PODS.path(namespace, pod, "exec"), query, PROTOCOLS) as socket:
                connected = True
                yield Execution(socket)
        except Forbidden:
            if connected:
                raise
            message = f'you cannot get and create "pods/exec" in the namespace "{namespace}"'
            raise Forbidden(403, "Forbidden", message) from None

    async def watch(
        self, resource: Resource, namespace: str | None, version: str, **only: Unpack[ListOptions]
    ) -> AsyncGenerator[tuple[str, Json], None]:
        """ADDED, MODIFIED, DELETED and BOOKMARK events after `version`, from one connection.

        It ends within about a minute: watch again from the last version seen. An ERROR event is
        raised, so an expired version is `Gone` whichever way the server reports it.
        """
        seconds = random.randint(*WATCH_SECONDS)
        query: Json = _selectors(only) | {
            "watch": True,
            "resourceVersion": version,
            "allowWatchBookmarks": True,
            "timeoutSeconds": seconds,
        }
        deadline = seconds + WATCH_GRACE_SECONDS
        lines = self._lines(resource.path(namespace), query, deadline)
        async with aclosing(lines):
            async for line in lines:
                if not line.endswith(b"\n"):
                    raise Unreachable(f"{self.credentials.server} cut a watch off in mid-event")
                event = self._decode(line)
                obj = event["object"]
                if event["type"] == "ERROR":
                    code = obj.get("code", 500)
                    raise api_error(code, obj.get("reason", ""), obj.get("message", ""))
                yield event["type"], obj

    async def _discover(self, api_version: str) -> builtins.list[Json]:
        # Never cached, since a CRD can be installed or removed at any time.
        try:
            listing = await self._request("GET", discovery_path(api_version))
        except NotFound:
            return []
        return listing.get("resources") or []


def _selectors(options: ListOptions) -> Json:
    return {"labelSelector": options.get("labels"), "fieldSelector": options.get("fields")}
