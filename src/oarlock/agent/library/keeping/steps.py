"""A plain PyTorch loop, kept."""

from __future__ import annotations

import re
from typing import Any, Iterator, Sequence

from . import buckets, identity, streams
from .errors import CannotKeep
from .keeper import Keeper
from .opening import has_agent, open_store
from .outline import Encoder, decode
from .piece import Piece, all_finite
from .place import Place
from .store import OWN, Captured
from .strays import Strays, refuse_unfit
from .things import Things

SHARED = "shared"

_FINISHED = (
    "the loop had finished, and is not run again. If this is another one, such as the next fold, "
    "it has the wrong state: give each loop its own name="
)
# A scaler lets gradients overflow, and a loader may hold any data.
_UNCHECKED = ("gradients.", "place.")


class Steps:
    def __init__(
        self, passed: Sequence[Any], loader: Any, folder: str | None, name: str, version: str | None
    ) -> None:
        if not re.fullmatch(r"[\w.=-]{0,100}", name):
            raise CannotKeep(f"the name {name!r} may have only letters, digits and any of _.=-")
        self._things = Things(passed)
        self._place = None if loader is None else Place(loader, self._things.generators)
        self._generators = self._place.generators if self._place else self._things.generators
        self._folder, self._name, self._version = folder, name, version
        # The tensors that were not finite to begin with, such as a mask.
        self._infinite: list[str] = []
        self._size = 0

    @property
    def epoch(self) -> int:
        return self._place.epoch if self._place else 0

    def run(self, start: int, count: int) -> Iterator[Any]:
        return (
            self._kept(start, count) if self._folder or has_agent() else self._plain(start, count)
        )

    def _plain(self, start: int, count: int) -> Iterator[Any]:
        if place := self._place:
            place.go_to(start)
        for step in range(start, count):
            yield (step, place.next()) if place else step

    def _kept(self, start: int, count: int) -> Iterator[Any]:
        things, place = self._things, self._place
        refuse_unfit(things)
        if place:
            place.watch()
        store, link = open_store(self._identity(start), self._name, self._folder)
        keeper, strays = Keeper(store, link, self._capture, things.is_settled), None
        try:
            first = keeper.restore(start, lambda found: self._load(found.pieces, keeper))
            if first is None:
                first, strays = start, Strays(things)
                self._survey()
                if place:
                    place.go_to(start)
            elif first >= count and not self._name:
                store.notes.set("resume", _FINISHED)
            keeper.begin(first, count, self._size)
            for step in range(first, count):
                yield (step, place.next()) if place else step
                if strays:
                    strays.check()
                    if step == first:
                        self._capture()  # Raises now if the step has made what cannot be kept.
                keeper.stepped(step + 1)
            keeper.finish(max(first, count))
        finally:
            if strays:
                strays.close()
            keeper.close()

    def _identity(self, start: int) -> dict[str, Any]:
        shape = identity.digest([self._things.shape(), bool(self._place)])
        if self._version is not None:
            return {"code": {}, "shape": shape, "version": identity.digest(self._version)}
        settings = identity.digest(
            [self._things.settings(), self._place and self._place.describe()]
        )
        return {
            "code": identity.code(),
            "shape": shape,
            "arguments": identity.digest(identity.arguments()),
            "settings": None if start else settings,
        }

    def _survey(self) -> None:
        """Before the first step: how large the state is, and what in it is not finite."""
        captured = self._capture().values()
        self._infinite = [
            name
            for piece, checked in captured
            for position, name in checked.items()
            if piece.tensors[position].is_floating_point()
            and not all_finite(piece.tensors[position])
        ]
        self._size = sum(piece.size for piece, _ in captured)

    def _capture(self) -> dict[str, Captured]:
        shared, own = self._things.state()
        own.update(streams=streams.get(self._generators), infinite=self._infinite)
        if self._place:
            own["place"] = self._place.state()
        layouts, captured = self._things.layouts(), {}
        for role, state in ((SHARED, shared), (OWN, own)):
            if state:
                encoder = Encoder(layouts, devices=role == OWN)
                piece = encoder.encode(state)
                checked = {
                    position: path
                    for position, path in enumerate(encoder.paths)
                    if not path.startswith(_UNCHECKED) and path not in self._infinite
                }
                captured[role] = Captured(piece, checked)
        return captured

    def _load(self, pieces: dict[str, Piece], keeper: Keeper) -> None:
        self._size = sum(piece.size for piece in pieces.values())
        layouts = self._things.layouts()
        states = {key.startswith(SHARED): decode(piece, layouts) for key, piece in pieces.items()}
        shared, own = states.get(True, {}), states[False]
        same_sums = self._things.load_weights(shared, own)
        doubt = self._place.load(own["place"]) if self._place else ""
        # Going forward in the data may have changed these.
        self._things.load_others(own)
        streams.put(own["streams"], self._generators)
        self._infinite = own["infinite"]
        keeper.doubt(doubt or ("" if same_sums else buckets.INEXACT))
