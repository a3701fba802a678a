"""A local copy of a collection, kept current by list and watch.

News arrives two ways: in order from the watch, and early from replies to our own requests.
Resource versions decide between them, so that an object never goes back in time.
"""

import asyncio
import random
import time
from collections.abc import Callable
from contextlib import aclosing
from dataclasses import dataclass
from typing import Generic, NoReturn, TypeVar

import structlog

from oarlock.kube.api import Api
from oarlock.kube.errors import Gone, KubeError
from oarlock.kube.resources import Json, Resource
from oarlock.kube.selectors import Selector

T = TypeVar("T")
_Key = tuple[str, str]

_FIRST_PAUSE = 0.05
_LONGEST_PAUSE = 3.0
_HEALTHY_SECONDS = 5.0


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
        group: Callable[[Json], str | None],
        on_change: Callable[[T | None, T | None], None],
    ) -> None:
        self.synced = asyncio.Event()
        self._api = api
        self._resource = resource
        self._namespace = namespace if resource.namespaced else None
        self._labels = labels
        self._fields = fields
        self._selector = Selector(labels, fields)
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
        key = _key(obj)
        if (not self._namespace or self._namespace == key[0]) and self._selector.matches(obj):
            self._observe(key, obj, deleted=False)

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
        pause, must_list, complaint = _FIRST_PAUSE, True, ""
        while True:
            started = time.monotonic()
            try:
                if must_list:
                    await self._list()
                    must_list = False
                await self._watch()
                complaint = ""
            except Gone:
                must_list = True
            except KubeError as error:
                # A server restored from a backup may never reach the version that we ask for.
                must_list = must_list or "Too large resource version" in str(error)
                if str(error) != complaint:
                    complaint = str(error)
                    self._log.warning("cannot watch; trying again", error=complaint)
            if time.monotonic() - started > _HEALTHY_SECONDS:
                pause = _FIRST_PAUSE
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(pause * 2, _LONGEST_PAUSE)

    async def _list(self) -> None:
        before = dict(self._entries)
        listed: dict[_Key, _Entry[T]] = {}
        position = ""
        async for page in self._api.pages(
            self._resource, self._namespace, labels=self._labels, fields=self._fields
        ):
            position = page["metadata"]["resourceVersion"]
            for obj in page.pop("items"):
                key = _key(obj)
                if entry := self._entry(obj, before.get(key)):
                    listed[key] = entry
        self._swap(listed, position, before)

    def _swap(
        self, listed: dict[_Key, _Entry[T]], position: str, before: dict[_Key, _Entry[T]]
    ) -> None:
        # A list is as new as all we knew `before` it began, even if a restore reset the versions.
        for key, held in self._entries.items():
            if held is not before.get(key) and _is_newer(held.version, _number(position)):
                listed[key] = held
        self._forgotten &= {entry.uid for entry in listed.values()}
        previous, self._entries, self._groups = self._entries, {}, {}
        for key, entry in listed.items():
            if entry.uid not in self._forgotten:
                self._store(key, entry)
        self._position = position
        self.synced.set()
        for key in previous | self._entries:
            self._announce(previous.get(key), self._entries.get(key))

    async def _watch(self) -> None:
        events = self._api.watch(
            self._resource,
            self._namespace,
            self._position,
            labels=self._labels,
            fields=self._fields,
        )
        async with aclosing(events):
            async for change, obj in events:
                self._position = obj["metadata"]["resourceVersion"]
                if change != "BOOKMARK":
                    self._observe(_key(obj), obj, deleted=change == "DELETED")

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
        uid, version = obj["metadata"]["uid"], _number(obj["metadata"]["resourceVersion"])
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
        before, after = old.value if old else None, new.value if new else None
        if before is not after and before != after:
            self._on_change(before, after)


def _key(obj: Json) -> _Key:
    return obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


def _number(version: str | None) -> int | None:
    """Resource versions are ordered only if they are numbers, and then not as text."""
    return int(version) if version and version.isdecimal() else None


def _is_newer(version: int | None, other: int | None) -> bool:
    return version is not None and other is not None and version > other
