"""Writes a snapshot from the agent's slots to the folder, when the pod goes and no rank did."""

from __future__ import annotations

import sys

from .folder import Folder
from .piece import scan
from .slots import Slot


def main(arguments: list[str]) -> None:
    """The arguments are, for each slot, its folder, the snapshot's token and a descriptor."""
    for path, token, descriptor in zip(*[iter(arguments)] * 3):
        slot, folder = Slot(int(descriptor)), Folder(path)
        manifest = slot.manifest
        if manifest and manifest.token == token and not folder.has(manifest, slot.key):
            piece = slot.piece()
            try:
                if scan(piece).digest == manifest.digests[slot.key]:
                    folder.write(manifest, slot.key, piece)
            except OSError as error:
                sys.exit(f"oarlock: cannot write to {path}: {error.strerror or error}")
