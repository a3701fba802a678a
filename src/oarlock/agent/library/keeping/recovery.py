"""Finds the newest snapshot that is whole, and brings each rank its pieces.

Every rank goes through the same collectives here, and decides from the same facts.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import torch

from . import identity
from .errors import Damaged
from .folder import FILES, Folder, Stored
from .manifest import Manifest, read_manifest
from .piece import Piece, from_buffer, lay_out, scan, to_buffer
from .ranks import Ranks
from .slots import Slots

# After so many attempts that began from a snapshot and took no step, the one before is used.
MAX_TRIES = 2


class Recovered(NamedTuple):
    manifest: Manifest
    # This rank's, by key.
    pieces: dict[str, Piece]
    source: str
    tries: int


class _Candidate(NamedTuple):
    token: str
    step: int
    tries: int
    # A rank that has its manifest.
    known_to: int


class Recovery:
    """`leads_folder` and `leads_pod` are true for the first of the ranks that share one."""

    def __init__(
        self,
        ranks: Ranks,
        ours: dict[str, Any],
        slots: Slots | None,
        folder: Folder | None,
        leads_folder: bool,
        leads_pod: bool,
    ) -> None:
        self._ranks, self._slots, self._folder, self._leads_pod = ranks, slots, folder, leads_pod
        self._manifests: dict[str, Manifest] = {}
        self._stored: dict[str, Stored] = {}
        # What was passed over and why, each with the step that it was of.
        self._passed: list[tuple[float, str]] = []
        offers = self._offers(ours, leads_folder)
        every = ranks.gather([offers, self._passed])
        self._passed = [(step, text) for _, passed in every for step, text in passed]
        self._candidates: dict[str, _Candidate] = {}
        missing: dict[str, set[str]] = {}
        for rank, (offered, _) in enumerate(every):
            for token, (step, tries, lacking) in offered.items():
                known = self._candidates.get(token, _Candidate(token, step, 0, rank))
                self._candidates[token] = known._replace(tries=max(known.tries, tries))
                if lacking is not None:
                    missing[token] = missing.get(token, set(lacking)) & set(lacking)
        whole = [self._candidates[token] for token, keys in missing.items() if not keys]
        newest = max(whole, key=lambda each: each.step, default=None)
        # The token and the step of the newest snapshot whose files are all there.
        self.written = (newest.token, newest.step) if newest else None

    def run(self, start: int) -> tuple[Recovered | None, str]:
        """The snapshot to go on from, if one is no older than `start`; and what was passed over."""
        newest_first = sorted(self._candidates.values(), key=lambda each: (-each.step, each.token))
        usable = [each for each in newest_first if each.step >= start]
        found = None
        # If every one has been tried, the fault is not theirs, and the newest is the best.
        for candidate in sorted(usable, key=lambda each: each.tries >= MAX_TRIES):
            if found := self._fetch(candidate):
                break
        step = found.manifest.step if found else start
        for each in usable:
            if each.tries >= MAX_TRIES:
                text = f"{each.tries} attempts in a row failed from step {each.step} without a step"
                self._passed.append((each.step, text))
        newer = [(at, text) for at, text in self._passed if at > step]
        return found, max(newer, key=lambda each: each[0])[1] if newer else ""

    def _offers(self, ours: dict[str, Any], leads_folder: bool) -> dict[str, Any]:
        """By token: the step, the tries, and the pieces that the folder lacks, if it leads that."""
        stored, unreadable = self._folder.snapshots() if self._folder else ([], [])
        if leads_folder:
            self._passed += [(float("inf"), text) for text in unreadable]
        slots = self._slots.all if self._slots else []
        seen = [(slot.manifest, slot.tries) for slot in slots if slot.manifest]
        offers: dict[str, Any] = {}
        for manifest, tries in [*seen, *((each.manifest, each.tries) for each in stored)]:
            if difference := identity.difference(manifest.identity, ours):
                text = f"the snapshot of step {manifest.step} {difference}, so it is not loaded"
                self._passed.append((manifest.step, text))
                continue
            self._manifests[manifest.token] = manifest
            offer = offers.setdefault(manifest.token, [manifest.step, 0, None])
            offer[1] = max(offer[1], tries)
        for each in stored:
            if (token := each.manifest.token) in offers:
                self._stored[token] = each
                if leads_folder:
                    offers[token][2] = sorted(each.manifest.digests.keys() - set(each.keys))
        self._passed = sorted(set(self._passed))[-3:]
        return offers

    def _fetch(self, candidate: _Candidate) -> Recovered | None:
        ranks = self._ranks
        known = self._manifests[candidate.token] if candidate.known_to == ranks.rank else None
        manifest = read_manifest(ranks.share(known and known._asdict()))
        needed = [key for key in manifest.keys[ranks.rank] if not key.startswith(FILES)]
        if self._leads_pod:
            needed += [key for key in manifest.digests if key.startswith(FILES)]
        pieces: dict[str, Piece] = {}
        sources: set[str] = set()
        damage: list[str] = []

        def check(keys: list[str]) -> list[Any]:
            for key in keys:
                if key not in pieces and (found := self._local(manifest, key, damage)):
                    pieces[key] = found[0]
                    sources.add(found[1])
            sizes = {key: (each.size, len(each.outline)) for key, each in pieces.items()}
            return ranks.gather([sizes, needed, sorted(sources), damage])

        def nowhere(every: list[Any]) -> list[str]:
            return sorted(manifest.digests.keys() - {key for each in every for key in each[0]})

        every = check(needed)
        if wanted := nowhere(every):
            every = check(wanted)
        if nowhere(every):
            damaged = [text for each in every for text in each[3]]
            what = f"is damaged ({damaged[0]})" if damaged else "is not whole"
            text = f"the snapshot of step {manifest.step} {what}, so it is not loaded"
            self._passed.append((manifest.step, text))
            return None
        moved = self._transfer(manifest, pieces, [each[0] for each in every], [e[1] for e in every])
        in_folder = any("folder" in each[2] for each in every)
        source = "folder" if in_folder else "peer" if moved else "memory"
        return Recovered(manifest, {key: pieces[key] for key in needed}, source, candidate.tries)

    def _local(self, manifest: Manifest, key: str, damage: list[str]) -> tuple[Piece, str] | None:
        """The piece, if this rank has it with the right checksum, and where it lies."""
        readers = {}
        if slot := self._slots and self._slots.of(manifest.token).get(key):
            readers["memory"] = slot.piece
        folder, stored = self._folder, self._stored.get(manifest.token)
        if folder and stored and key in stored.keys:
            readers["folder"] = lambda: folder.read(manifest, key)
        for where, read in readers.items():
            try:
                if _is_intact(piece := read(), manifest.digests[key]):
                    return piece, where
                damage.append(f"{key} in the {where} has the wrong checksum")
            except Damaged as error:
                damage.append(str(error))
        return None

    def _transfer(
        self, manifest: Manifest, pieces: dict[str, Piece], held: list[Any], needs: list[Any]
    ) -> bool:
        """Add to `pieces` what only others have. Returns whether any rank lacked one."""
        me, moved = self._ranks.rank, False
        transfers, packed, coming = [], {}, {}
        for target, keys in enumerate(needs):
            for key in (key for key in keys if key not in held[target]):
                moved = True
                holders = [rank for rank, has in enumerate(held) if key in has]
                source = holders[target % len(holders)]
                size, outline = held[source][key]
                if source == me:
                    if key not in packed:
                        packed[key] = self._packed(manifest, key, pieces[key])
                    transfers.append((source, target, packed[key]))
                elif target == me:
                    body = torch.empty(size + outline, dtype=torch.uint8, device="cpu")
                    coming[key] = body, size
                    transfers.append((source, target, body))
        self._ranks.exchange(transfers)
        for key, (body, size) in coming.items():
            pieces[key] = lay_out(bytes(to_buffer(body[size:])).decode(), body)
            if not _is_intact(pieces[key], manifest.digests[key]):
                raise Damaged(f"{key} of step {manifest.step} was damaged on its way from a peer")
        return moved

    def _packed(self, manifest: Manifest, key: str, piece: Piece) -> Any:
        """As one tensor of bytes, which a piece in a slot is already."""
        slot = self._slots and self._slots.of(manifest.token).get(key)
        if slot and piece.tensors and piece.tensors[0].data_ptr() == slot.body.data_ptr():
            return slot.body
        body = torch.zeros(piece.size + len(piece.outline), dtype=torch.uint8, device="cpu")
        scan(piece, into=body)
        body[piece.size :].copy_(from_buffer(bytearray(piece.outline.encode())))
        return body


def _is_intact(piece: Piece, digest: str) -> bool:
    """The outline is part of the checksum, and the tensors must be those that it lists."""
    try:
        return piece.matches_outline() and scan(piece).digest == digest
    except (ValueError, LookupError, TypeError, AttributeError, RuntimeError):
        return False
