"""A local run's archive of evidence: a file for each entry, under `evidence/` in its folder."""

from collections.abc import Iterable
from contextlib import suppress

from oarlock.local.folder import RunFolder
from oarlock.model.archive import Entry, entries_in, with_entries

_FOLDER = "evidence"


def keep(folder: RunFolder, entries: Iterable[Entry]) -> None:
    """Raises OSError."""
    path, before = folder.path / _FOLDER, _files(folder)
    after = with_entries(before, entries)
    path.mkdir(exist_ok=True)
    for name, text in after.items():
        if text != before.get(name):
            draft = folder.path / f"{_FOLDER}.new"
            draft.write_bytes(text.encode())
            draft.replace(path / name)
    for entry in entries_in(before):
        if entry.key not in after:
            (path / entry.key).unlink(missing_ok=True)


def kept(folder: RunFolder) -> list[Entry]:
    return entries_in(_files(folder))


def _files(folder: RunFolder) -> dict[str, str]:
    files = {}
    for path in sorted(folder.path.glob(f"{_FOLDER}/*")):
        with suppress(OSError):  # A run that is under way may just have dropped it.
            files[path.name] = path.read_bytes().decode(errors="replace")
    return files
