"""What a snapshot consists of. A copy goes with each of its pieces."""

from __future__ import annotations

from typing import Any, NamedTuple

# Of slots and of files. Another is never read.
FORMAT = 1


class Manifest(NamedTuple):
    # Tells two snapshots of one step apart.
    token: str
    step: int
    # As `identity` makes it.
    identity: dict[str, Any]
    # Each piece's checksum, by its key.
    digests: dict[str, str]
    # For each rank, the keys of its pieces.
    keys: list[list[str]]
    format: int = FORMAT

    @property
    def name(self) -> str:
        return f"step-{self.step:09}-{self.token}"


def read_manifest(fields: Any) -> Manifest:
    """Raises ValueError."""
    if not isinstance(fields, dict) or "format" not in fields:
        raise ValueError("it has no manifest")
    if fields["format"] != FORMAT:
        raise ValueError(f"it has format {fields['format']}, and this Oarlock reads {FORMAT}")
    kinds = {"token": str, "step": int, "identity": dict, "digests": dict, "keys": list}
    if not all(isinstance(fields.get(name), kind) for name, kind in kinds.items()):
        raise ValueError("its manifest is damaged")
    return Manifest(*(fields[name] for name in kinds))
