"""The one list-and-watch loop, as in client-go's Reflector.

List a collection, then watch from the list's resource version. A watch ends every minute or so,
and the next resumes from the last version seen. Only when the server no longer has that version
is the collection listed again.

Bookmarks keep the version of a quiet watch fresh, but the server sends none for Events. Theirs
would expire every five minutes, and each new list reads every event of the cluster. So after a
watch that heard nothing, we ask for the present version, and adopt it once the next has ended.
"""

import asyncio
import random
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import NamedTuple, Unpack

from .api import Api, ListOptions
from .errors import Gone, KubeError, Overloaded, Unreachable
from .resources import Json, Resource

OUTAGE_SECONDS = 120.0

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 3.0
_HEALTHY_SECONDS = 5.0


class ListStarted:
    """A list is about to be requested. Discard the pages of one that never ended."""


class ListPage(NamedTuple):
    objects: list[Json]


class ListEnded(NamedTuple):
    version: str


class WatchEvent(NamedTuple):
    type: str
    obj: Json


class WatchEnded:
    """The server closed a watch in the ordinary way, so nothing was missed."""


class Outage(NamedTuple):
    """A request failed, and will be tried again."""

    error: KubeError
    seconds: float
    same_as_last: bool


Step = ListStarted | ListPage | ListEnded | WatchEvent | WatchEnded | Outage


async def list_and_watch(
    api: Api, resource: Resource, namespace: str | None, **options: Unpack[ListOptions]
) -> AsyncGenerator[Step, None]:
    """The loop's steps, without end. It raises no KubeError: the consumer decides when to stop."""
    version = last_error = ""
    pause = _FIRST_PAUSE
    failing_since = 0.0
    quiet = False
    while True:
        started = time.monotonic()
        try:
            if not version:
                yield ListStarted()
                async for page in api.pages(resource, namespace, **options):
                    yield ListPage(page.pop("items"))
                yield ListEnded(version := page["metadata"]["resourceVersion"])
            present = await _present_version(api, resource, namespace) if quiet else ""
            quiet = False
            watched_from = version
            watched_at = time.monotonic()
            events = api.watch(resource, namespace, version, **options)
            async with aclosing(events):
                async for event_type, obj in events:
                    version = obj["metadata"]["resourceVersion"]
                    last_error = ""
                    yield WatchEvent(event_type, obj)
            last_error = ""
            # A watch that ended early may not have caught up with the present.
            if version == watched_from and time.monotonic() - watched_at > _HEALTHY_SECONDS:
                version = present or version
                quiet = True
            yield WatchEnded()
        except Gone:
            version = ""
        except KubeError as error:
            # A server restored from a backup may never reach the version that we ask for.
            if "Too large resource version" in str(error):
                version = ""
            if not last_error:
                failing_since = time.monotonic()
            yield Outage(error, time.monotonic() - failing_since, str(error) == last_error)
            last_error = str(error)
        if time.monotonic() - started > _HEALTHY_SECONDS:
            pause = _FIRST_PAUSE
        await asyncio.sleep(pause * random.uniform(0.5, 1))
        pause = min(pause * 2, _LONGEST_PAUSE)


async def _present_version(api: Api, resource: Resource, namespace: str | None) -> str:
    async with aclosing(api.pages(resource, namespace, limit=1)) as pages:
        return str((await anext(pages))["metadata"]["resourceVersion"])


class Change(NamedTuple):
    present: list[Json]
    gone: list[Json]


async def changes(
    api: Api, resource: Resource, namespace: str | None, **options: Unpack[ListOptions]
) -> AsyncGenerator[Change, None]:
    """Every object, then each change. A transient error is raised only after OUTAGE_SECONDS."""
    known: dict[str, Json] = {}
    listed: dict[str, Json] = {}
    async with aclosing(list_and_watch(api, resource, namespace, **options)) as steps:
        async for step in steps:
            match step:
                case ListStarted():
                    listed = {}
                case ListPage(objects):
                    listed |= {obj["metadata"]["uid"]: obj for obj in objects}
                case ListEnded():
                    gone = [obj for uid, obj in known.items() if uid not in listed]
                    known = listed
                    yield Change(list(known.values()), gone)
                case WatchEvent("DELETED", obj):
                    known.pop(obj["metadata"]["uid"], None)
                    yield Change([], [obj])
                case WatchEvent("ADDED" | "MODIFIED", obj):
                    known[obj["metadata"]["uid"]] = obj
                    yield Change([obj], [])
                case Outage(error, seconds):
                    if seconds > OUTAGE_SECONDS or not isinstance(error, Unreachable | Overloaded):
                        raise error
