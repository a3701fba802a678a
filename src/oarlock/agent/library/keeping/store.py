"""Where one loop's snapshots are: in memory, on a peer and in the folder.

All ranks call each method together. A new snapshot never overwrites the latest, and every rank has
finished one before any begins the next, since they meet in between.
"""

from __future__ import annotations

import math
import os
from typing import Any, Callable, Mapping, NamedTuple

from . import identity
from .errors import CannotKeep, NoRoom
from .folder import Folder
from .link import Link
from .manifest import Manifest
from .notes import Notes
from .piece import Piece, scan
from .ranks import Ranks, mirrors
from .recovery import Recovered, Recovery
from .slots import Slot, Slots
from .writer import Writer

# The role of the piece that no other rank can have.
OWN = "own"

_NOT_LASTING = (
    "no folder outlives the pods, so a suspension or the loss of all pods starts from step 0"
)


class Captured(NamedTuple):
    piece: Piece
    # The tensors that must be finite, by position, with their names.
    checked: dict[int, str]


class NotFinite(Exception):
    pass


Capture = Callable[[], "dict[str, Captured]"]


class Store:
    """`path` is the folder, and `lasts` says whether that outlives the pods."""

    def __init__(
        self,
        ranks: Ranks,
        link: Link | None,
        name: str,
        own_identity: dict[str, Any],
        path: str | None,
        lasts: bool,
    ) -> None:
        self.name, self.ranks, self._link = name, ranks, link
        self.notes = Notes(link, ranks.rank)
        folder = Folder(f"{path}/{name}") if path else None
        own = {"identity": own_identity, "lasts": lasts, **_whereabouts(link, folder)}
        every = ranks.gather(own)
        self._identity = identity.combine([each["identity"] for each in every])
        pods, self._marks = [each["pod"] for each in every], [each["mark"] for each in every]
        neighbours = [rank for rank, pod in enumerate(pods) if pod == own["pod"]]
        # The first of the ranks in this rank's pod.
        self.pod_leader = neighbours[0]
        self._mirrors = mirrors([each["node"] for each in every], pods)
        self._slots: Slots | None = None
        if link and all(pods):
            self._slots = Slots(link, f"{name}/{neighbours.index(ranks.rank)}", len(neighbours))
        self.in_memory = bool(self._slots)
        self._leads_folder = self._marks.index(own["mark"]) == ranks.rank
        # One that cannot be written may still hold snapshots.
        self._folder = folder
        self._writer = Writer(folder, self._leads_folder) if folder and all(self._marks) else None
        self.lasts = bool(self._writer) and all(each["lasts"] for each in every)
        if error := next((each["error"] for each in every if each["error"]), ""):
            self.notes.set("folder", error)
        elif not self.lasts:
            self.notes.set("lasting", _NOT_LASTING)
        if folder and self.lasts:
            self.notes.tell(folder=folder.path)
        self.latest: Manifest | None = None
        # The snapshot on its way to the folder; the token and step of the last that got there.
        self._writing: Manifest | None = None
        self._written: tuple[str, int] | None = None
        self._tried: Manifest | None = None
        # Whether a pod could be lost now without the latest snapshot being lost too.
        self.is_mirrored = True

    @property
    def can_save(self) -> bool:
        return self.in_memory or bool(self._writer)

    @property
    def growing(self) -> float:
        return self._slots.growing if self._slots else 0.0

    @property
    def is_writing(self) -> bool:
        """Whether this rank's part of a write is still under way."""
        return bool(self._writer and self._writer.busy)

    @property
    def writes_the_older(self) -> bool:
        """Then no slots are free for a new snapshot."""
        return self._writing is not None and self._writing is not self.latest

    def restore(self, start: int) -> Recovered | None:
        leads_pod = self.pod_leader == self.ranks.rank
        recovery = Recovery(
            self.ranks, self._identity, self._slots, self._folder, self._leads_folder, leads_pod
        )
        found, passed_over = recovery.run(start)
        self.notes.set("resume", passed_over)
        self._written = recovery.written
        if found:
            self.latest = self._tried = found.manifest
            self._set_tries(found.tries + 1)
            self.is_mirrored = not self.in_memory or self._has_all(found.manifest)
        self._tell(self._where() if found and self.in_memory and self.is_mirrored else "")
        return found

    def clear_tries(self) -> None:
        """A step has followed the snapshot that this attempt began from."""
        self._set_tries(0)
        self._tried = None

    def save(self, step: int, capture: Capture) -> None:
        """Take a snapshot. If that fails, a note says why, and the latest stays."""
        held: dict[str, Slot] = {}
        pieces: dict[str, Piece] = {}
        said: dict[str, Any] = {"token": os.urandom(4).hex(), "pieces": {}}
        if self._slots:
            self._slots.protect(*(each.token for each in (self.latest, self._writing) if each))
        try:
            for role, (piece, checked) in capture().items():
                sizes, body = (piece.size, len(piece.outline)), None
                if self._slots and self.in_memory:
                    held[role] = slot = self._slots.take(sizes)
                    slot.put_outline(piece.outline)
                    body = slot.body
                digest, not_finite = scan(piece, body, finite=bool(checked))
                if names := [checked[position] for position in not_finite if position in checked]:
                    raise NotFinite(names[0])
                key = f"rank-{self.ranks.rank}" if role == OWN else f"{role}-{digest}"
                pieces[key], said["pieces"][key] = piece, (digest, *sizes)
                if role in held:
                    held[key] = held.pop(role)
        except NoRoom:
            said["short"] = True
        except NotFinite as error:
            said["problem"] = f"{error} is not finite"
        except (OSError, CannotKeep) as error:
            said["problem"] = str(error)
        every = self.ranks.gather(said)
        if any("short" in each for each in every):
            self.give_up_memory()
            if self.can_save:
                self.save(step, capture)
            return
        problem = next((each["problem"] for each in every if "problem" in each), "")
        self.notes.set("snapshot", problem and f"no new snapshot is kept: {problem}")
        if problem:
            return
        described = {key: about for each in every for key, about in each["pieces"].items()}
        digests = {key: about[0] for key, about in described.items()}
        keys = [list(each["pieces"]) for each in every]
        manifest = Manifest(every[0]["token"], step, self._identity, digests, keys)
        if self._slots and self.in_memory:
            for key, slot in held.items():
                slot.commit(manifest, key)
            self._mirror(self._slots, manifest, {k: (v[1], v[2]) for k, v in described.items()})
            self._slots.release_free()
            self.latest, self.is_mirrored = manifest, True
            self._tell(self._where())
        else:
            self._start_writing(manifest, pieces, keys)
            self.finish_writing()

    def give_up_memory(self) -> None:
        """What the slots hold stays, until the folder has something newer."""
        self.finish_writing()
        self.in_memory, self.is_mirrored = False, True
        rest = "only the folder is used" if self._writer else "with no folder, no more is kept"
        self.notes.set("memory", f"too little memory is free for snapshots, so {rest}")
        if self._link and self.ranks.highest([self._link.given_up])[0]:
            self.latest = None
            self._tell("")

    def write_latest(self) -> None:
        """Begin to write it to the folder, if that outlives the pods and does not have it yet."""
        manifest = self.latest
        is_new = manifest and manifest.token != (self._written or ("",))[0]
        if manifest and is_new and self.lasts and not self._writing and self._has_all(manifest):
            self._start_writing(manifest, self._held(manifest), self._holdings(manifest))

    def finish_writing(self) -> float | None:
        """Wait for the write that is under way, if one is. Returns its CPU time."""
        if not (self._writer and (manifest := self._writing)):
            return None
        self._writer.wait()
        every = self.ranks.gather([self._writer.error, self._writer.seconds])
        self._writing = None
        error = next((error for error, _ in every if error), "")
        self.notes.set("folder", error and f"cannot write to {self._writer.folder.path}: {error}")
        if error:
            self._writer.discard(manifest)
        else:
            self._written = manifest.token, manifest.step
            if not (self.in_memory or (self.latest and self.latest.step > manifest.step)):
                self.latest = manifest
                self._release()
            self._tell(self._where() if self.in_memory else "")
        return float(max(seconds for _, seconds in every))

    def tidy(self) -> None:
        """When the loop has ended, only its last snapshot is of any use."""
        if self._slots:
            self._slots.protect(*([self.latest.token] if self.latest else []))
            self._slots.release_free()
        if self._writer and self._written:
            self._writer.tidy(self._identity, self._written[1], {self._written[0]})

    def discard(self) -> None:
        """Remove every snapshot, and take no more."""
        self._release()
        if self._writer:
            self._writer.tidy(self._identity, math.inf, set())
        self.close()
        self._slots = self._folder = self._writer = None
        self.in_memory = self.lasts = False

    def close(self) -> None:
        """The one method that a rank may call alone."""
        if self._slots:
            self._slots.close()

    def _held(self, manifest: Manifest) -> dict[str, Slot]:
        return self._slots.of(manifest.token) if self._slots else {}

    def _has_all(self, manifest: Manifest) -> bool:
        """Whether every rank has in its slots what belongs there. A collective."""
        lacking = set(self._holdings(manifest)[self.ranks.rank]) - self._held(manifest).keys()
        return not self.ranks.highest([len(lacking)])[0]

    def _holdings(self, manifest: Manifest) -> list[list[str]]:
        """For each rank, the pieces that belong in its slots: its own, and those it mirrors."""
        holdings = [list(keys) for keys in manifest.keys]
        for keys, holder in zip(manifest.keys, self._mirrors):
            if holder is not None:
                holdings[holder] += [key for key in keys if key not in holdings[holder]]
        return holdings

    def _mirror(self, slots: Slots, manifest: Manifest, sizes: dict[str, tuple[int, int]]) -> None:
        """A piece that the holder has itself, as replicas do, is not sent."""
        if self._mirrors[0] is None:
            return
        me, held = self.ranks.rank, self._held(manifest)
        coming, transfers, is_short = {}, [], False
        has = [set(keys) for keys in manifest.keys]
        for rank, holder in enumerate(self._mirrors):
            assert holder is not None
            for key in (key for key in manifest.keys[rank] if key not in has[holder]):
                has[holder].add(key)
                if rank == me:
                    transfers.append((rank, holder, held[key].body))
                elif holder == me:
                    try:
                        coming[key] = slots.take(sizes[key])
                        transfers.append((rank, holder, coming[key].body))
                    except NoRoom:
                        is_short = True
        if self.ranks.highest([is_short])[0]:
            self._mirrors = [None] * self.ranks.count
            self.notes.set("memory", "too little memory is free to mirror snapshots on a peer")
            for slot in coming.values():
                slot.release()
            return
        self.ranks.exchange(transfers)
        for key, slot in coming.items():
            slot.commit(manifest, key)

    def _start_writing(
        self, manifest: Manifest, pieces: Mapping[str, Piece | Slot], holdings: list[list[str]]
    ) -> None:
        """Of the ranks that share a folder, the first that holds a piece writes it."""
        assert self._writer
        me, link = self.ranks.rank, self._link
        from_slots = any(isinstance(each, Slot) for each in pieces.values())
        earlier = [rank for rank in range(me) if self._marks[rank] == self._marks[me]]
        taken = {key for rank in earlier for key in holdings[rank]}
        mine = {key: piece for key, piece in pieces.items() if key not in taken}
        spared = {each[0] for each in (self._written, self.latest) if each}
        self._writing = manifest
        self._writer.start(
            manifest, mine, spared, lambda: not (from_slots and link and link.given_up)
        )

    def _release(self) -> None:
        if self._slots:
            self._slots.protect()
            self._slots.release_free()

    def _set_tries(self, count: int) -> None:
        if self._tried:
            for slot in self._held(self._tried).values():
                slot.set_tries(count)
            if self._folder and self._leads_folder:
                self._folder.set_tries(self._tried, count)

    def _where(self) -> str:
        return "memory" if self._mirrors[0] is None else "mirrored"

    def _tell(self, where: str) -> None:
        """`where` is empty if the latest snapshot is not known to be in memory."""
        token, written = self._written or ("", None)
        latest = self.latest
        self.notes.tell(
            step=latest.step if latest else written,
            where=where or ("memory" if latest and latest.token != token else "folder"),
            written=written,
            unwritten=latest.token if latest and latest.token != token else "",
        )


def _whereabouts(link: Link | None, folder: Folder | None) -> dict[str, str]:
    answer = link.answer if link else {}
    found = {"pod": answer.get("pod", ""), "node": answer.get("node", ""), "mark": "", "error": ""}
    if folder:
        try:
            found["mark"] = folder.mark()
        except OSError as error:
            found["error"] = f"cannot write to {folder.path}: {error.strerror}"
    return found
