"""A local copy of a collection, kept current by list and watch.

Updates arrive two ways: in order from the watch, and early from replies to our own requests.
Resource versions decide between them, so that an object never goes back in time.
"""

import asyncio
import time
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Generic, NoReturn, TypeVar

import structlog

from . import watch
from .api import Api, ListOptions
from .resources import Json, Resource

T = TypeVar("T")
_Key = tuple[str, str]

# A watch is stuck when it has failed again and again for this long,
FAILING_SECONDS = 15.0
# or has had no answer for this long. The server ends a healthy one every minute.
SILENT_SECONDS = 130.0
# A watch that fails is tried again well within this.
_RETRY_SECONDS = 6.0


@dataclass(slots=True)
class _Entry(Generic[T]):
    value: T
    uid: str
    version: int | None
    group: str | None


class Cache(Generic[T]):
    """Holds `project(obj)` for each object, indexed by `group(obj)`.

    `on_change(old, new)` is called after each change to what is held, with None for absence.
    When a name passes to a new UID, `old` and `new` may be different objects.
    """

    def __init__(
        self,
        api: Api,
        resource: Resource,
        *,
        namespace: str | None = None,
        labels: str | None = None,
        fields: str | None = None,
        project: Callable[[Json], T],
        group: Callable[[Json], str | None] = lambda _: None,
        on_change: Callable[[T | None, T | None], None] = lambda *_: None,
    ) -> None:
        self.resource = resource
        self.synced = asyncio.Event()
        self._heard_at = time.monotonic()
        self._outage: tuple[watch.Outage, float] | None = None
        self._namespace = namespace if resource.namespaced else None
        self._selectors = ListOptions(labels=labels, fields=fields)
        self._api = api
        self._project = project
        self._group = group
        self._on_change = on_change
        self._log = structlog.get_logger(resource=resource.plural)
        self._entries: dict[_Key, _Entry[T]] = {}
        self._groups: dict[str, dict[_Key, T]] = {}
        self._position = ""  # The version that the watch has reached.
        self._forgotten: set[str] = set()  # UIDs known to be gone before the watch says so.

    def __len__(self) -> int:
        return len(self._entries)

    @property
    def stuck(self) -> str | None:
        """Why the cache has stopped following the server, if it has."""
        now = time.monotonic()
        silent = now - self._heard_at > SILENT_SECONDS
        if self._outage:
            outage, at = self._outage
            if silent or (outage.seconds >= FAILING_SECONDS and now - at < _RETRY_SECONDS):
                return str(outage.error)
        return "the API server does not answer" if silent else None

    def get(self, namespace: str | None, name: str) -> T | None:
        entry = self._entries.get((namespace or "", name))
        return entry.value if entry else None

    def members(self, group: str) -> list[T]:
        return list(self._groups.get(group, {}).values())

    def values(self) -> list[T]:
        return [entry.value for entry in self._entries.values()]

    def remember(self, obj: Json) -> None:
        """Take in the reply to a write or a live read, ahead of the watch.

        A Status is ignored. So is an object outside the selection, which no event would remove.
        """
        version = _number(obj.get("metadata", {}).get("resourceVersion"))
        position = _number(self._position or "0")
        if version is None or position is None or version <= position:
            return
        if self._selects(obj):
            self._observe(_key(obj), obj, deleted=False)

    def forget(self, namespace: str | None, name: str, uid: str) -> None:
        """Drop an object that a live read proved gone. Late events do not bring it back."""
        key = (namespace or "", name)
        old = self._entries.get(key)
        if old and old.uid == uid:
            self._forgotten.add(uid)
            self._store(key, None)
            self._announce(old, None)

    async def run(self) -> NoReturn:
        """Follow the server until cancelled, through any outage."""
        before: dict[_Key, _Entry[T]] = {}
        listed: dict[_Key, _Entry[T]] = {}
        steps = watch.list_and_watch(self._api, self.resource, self._namespace, **self._selectors)
        async with aclosing(steps):
            while True:
                step = await anext(steps)
                if isinstance(step, (watch.WatchEvent, watch.WatchEnded, watch.ListEnded)):
                    self._outage = None
                    self._heard_at = time.monotonic()
                match step:
                    case watch.WatchEvent(event_type, obj):
                        self._position = obj["metadata"]["resourceVersion"]
                        if event_type != "BOOKMARK":
                            self._observe(_key(obj), obj, deleted=event_type == "DELETED")
                    case watch.ListStarted():
                        before = dict(self._entries)
                        listed = {}
                    case watch.ListPage():
                        # Projected page by page, so the raw list is never in memory whole.
                        for obj in step.objects:
                            if entry := self._entry(obj, before.get(_key(obj))):
                                listed[_key(obj)] = entry
                    case watch.ListEnded(version):
                        self._swap(listed, version, before)
                        before.clear()
                        listed.clear()
                    case watch.Outage(error):
                        self._outage = step, time.monotonic()
                        if not step.same_as_last:
                            self._log.warning("cannot watch; trying again", error=str(error))

    def _selects(self, obj: Json) -> bool:
        """Whether the watch surely covers it. Of selectors, only a bare label key is evaluated."""
        metadata = obj["metadata"]
        in_namespace = not self._namespace or self._namespace == metadata.get("namespace")
        label = self._selectors["labels"]
        has_label = not label or label in (metadata.get("labels") or {})
        return in_namespace and has_label and not self._selectors["fields"]

    def _swap(
        self, listed: dict[_Key, _Entry[T]], position: str, before: dict[_Key, _Entry[T]]
    ) -> None:
        # A list is as new as all we knew `before` it began, even if a restore reset the versions.
        for key, held in self._entries.items():
            if held is not before.get(key) and _is_newer(held.version, _number(position)):
                listed[key] = held
        self._forgotten &= {entry.uid for entry in listed.values()}
        previous = self._entries
        self._entries = {}
        self._groups = {}
        for key, entry in listed.items():
            if entry.uid not in self._forgotten:
                self._store(key, entry)
        self._position = position
        self.synced.set()
        for key in previous | self._entries:
            self._announce(previous.get(key), self._entries.get(key))

    def _observe(self, key: _Key, obj: Json, *, deleted: bool) -> None:
        metadata = obj["metadata"]
        if metadata["uid"] in self._forgotten:
            if deleted:
                self._forgotten.remove(metadata["uid"])
            return
        old = self._entries.get(key)
        if old and _is_newer(old.version, _number(metadata["resourceVersion"])):
            return
        new = None if deleted else self._entry(obj, old)
        if new is not old:
            self._store(key, new)
            self._announce(old, new)

    def _entry(self, obj: Json, old: _Entry[T] | None) -> _Entry[T] | None:
        uid = obj["metadata"]["uid"]
        version = _number(obj["metadata"]["resourceVersion"])
        if old and old.uid != uid:
            old = None
        if old and version is not None and old.version == version:
            return old
        try:
            return _Entry(self._project(obj), uid, version, self._group(obj))
        except Exception:
            self._log.exception("cannot read an object", object="/".join(_key(obj)))
            return old  # To drop it would report a deletion that did not happen.

    def _store(self, key: _Key, new: _Entry[T] | None) -> None:
        old = self._entries.get(key)
        if old and old.group is not None and (not new or new.group != old.group):
            del self._groups[old.group][key]
            if not self._groups[old.group]:
                del self._groups[old.group]
        if not new:
            del self._entries[key]
            return
        self._entries[key] = new
        if new.group is not None:
            self._groups.setdefault(new.group, {})[key] = new.value

    def _announce(self, old: _Entry[T] | None, new: _Entry[T] | None) -> None:
        before = old.value if old else None
        after = new.value if new else None
        if before is not after and before != after:
            self._on_change(before, after)


def _key(obj: Json) -> _Key:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


def _number(version: str | None) -> int | None:
    """Resource versions are ordered only if they are numbers, and then not as text."""
    return int(version) if version and version.isdecimal() else None


def _is_newer(version: int | None, other: int | None) -> bool:
    return version is not None and other is not None and version > other
