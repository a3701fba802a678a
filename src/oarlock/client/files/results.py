"""What a job made or changed in its working directories, and bringing that here."""

import asyncio
import os
import posixpath
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from oarlock.client.errors import Error
from oarlock.model.results import CODE, LOGS, SETUP_STATE, SHIPPED_AT, Made
from oarlock.model.text import counted, listed
from .download import Download, open_destination
from .shell import File, NoFolder, Shell, literal_pattern
from .transfer import Tally

# Where a replica's copy goes if it differs from the first replica's.
APART = "replicas"


@dataclass(frozen=True)
class Wanted:
    """The arguments of a fetch."""

    paths: Sequence[str] = ()
    to: str | os.PathLike[str] | None = None
    overwrite: bool = False

    def folder(self, job_name: str) -> Path:
        if self.to == "":  # An unset shell variable must not mean the current directory.
            raise Error("--to is empty: give a folder")
        return Path(os.path.expanduser(self.to or f"results/{job_name}"))  # noqa: PTH111


class WorkingDirectory(NamedTuple):
    # Its replica, as the name of a folder.
    owner: str
    shell: Shell
    # The paths in it that are other volumes.
    mounted: Collection[str] = ()
    # Where the job saw it.
    seen_at: str = CODE


def inside(path: str) -> str:
    """A path that a user gave, relative to its folder. Raises Error."""
    relative = posixpath.normpath(path.lstrip("/") or ".")
    if relative.split("/")[0] == ".." or "\0" in relative:
        raise Error(f"{path} leads out of the folder: write it without ..")
    return relative


def _is_in_logs(path: str) -> bool:
    return f"{inside(path)}/".startswith(f"{LOGS}/")


async def made_in(
    directory: WorkingDirectory, paths: Sequence[str], tally: Tally
) -> dict[str, File]:
    """The files that are not as they were shipped. The logs count only if `paths` names them."""
    shell = directory.shell
    asks_for_logs = any(map(_is_in_logs, paths))
    ours = [SETUP_STATE, *directory.mounted, *([] if asks_for_logs else [LOGS])]
    without = ["*/__pycache__", *map(literal_pattern, ours)]
    try:
        found, unread = await shell.listing(paths or ["."], without)
    except NoFolder:
        return {}
    tally.failures += unread
    files = {name: file for name, file in found.items() if not file.is_folder}
    old = [name for name, file in files.items() if file.mtime == SHIPPED_AT or file.is_link]
    listing = await shell.read(f"cat {SETUP_STATE}/shipped 2>/dev/null; :") if old else b""
    shipped = {line.removeprefix("./") for line in os.fsdecode(listing).split("\n")}
    for name in old:
        # An image with no `find` leaves no list, and not every tar sets the time of a link.
        if name in shipped if listing else files[name].mtime == SHIPPED_AT:
            del files[name]
    return files


def summary_of(files: Collection[File]) -> Made:
    names = tuple(sorted({file.name.partition("/")[0] for file in files}))
    return Made(len(files), sum(file.size for file in files), 0, names)


async def fetch_from(
    directories: Sequence[WorkingDirectory], wanted: Wanted, folder: Path, tally: Tally
) -> None:
    """The first directory that has a file gives it its plain name."""
    paths = [inside(path.removeprefix(CODE)) for path in wanted.paths]
    listings = await asyncio.gather(*(made_in(each, paths, tally) for each in directories))
    for path in paths:
        names = (name for files in listings for name in files)
        if path != "." and not any(f"{name}/".startswith(f"{path}/") for name in names):
            made = summary_of([file for d in directories for file in await _all_of(d)])
            hint = f"it made {listed(made.names, 8)}" if made.files else "it made nothing"
            raise Error(f"the job made or changed nothing at {path}: {hint}")
    for path in {path for directory in directories for path in directory.mounted}:
        tally.warn(f"{path} is a volume of its own, and was left out")
    if not any(listings):
        return
    shares = await _without_repeats(directories, listings, tally)
    is_new = not folder.exists()  # noqa: ASYNC240
    with open_destination(folder) as destination:
        if is_new and wanted.to is None and not any(".gitignore" in files for files in listings):
            # So that neither Git nor the next --code takes the results for code.
            (folder / ".gitignore").write_text("*\n")
        downloads = [
            Download(
                d.shell, files, destination, tally, overwrite=wanted.overwrite, seen_at=d.seen_at
            )
            for d, files in zip(directories, shares, strict=True)
        ]
        for download in downloads:
            await download.run()


async def _all_of(directory: WorkingDirectory) -> Collection[File]:
    return (await made_in(directory, (), Tally())).values()


async def _without_repeats(
    directories: Sequence[WorkingDirectory], listings: Sequence[Mapping[str, File]], tally: Tally
) -> Sequence[Mapping[str, File]]:
    """For each directory, its files that no earlier one has, with the names that they get."""
    if len(listings) == 1:
        return listings
    holders: dict[tuple[str, int], int] = defaultdict(int)
    for files in listings:
        for file in files.values():
            holders[file.name, file.size] += 1

    async def digests(shell: Shell, files: Mapping[str, File]) -> dict[str, bytes | str]:
        """A link's is its target."""
        alike = [file for file in files.values() if holders[file.name, file.size] > 1]
        return {
            **await shell.digests([file.name for file in alike if not file.is_link]),
            **await shell.link_targets([file.name for file in alike if file.is_link]),
        }

    known = await asyncio.gather(*map(digests, (d.shell for d in directories), listings))
    versions: dict[str, set[bytes | str]] = {}
    shares: list[dict[str, File]] = []
    apart = set()
    for directory, files, digest in zip(directories, listings, known, strict=True):
        shares.append({})
        for name, file in files.items():
            if name not in versions:
                shares[-1][name] = file
            elif digest.get(name) not in versions[name]:
                shares[-1][name] = file._replace(name=f"{APART}/{directory.owner}/{name}")
                apart.add(name)
            versions.setdefault(name, set()).update([digest[name]] if digest.get(name) else [])
    if apart:
        tally.warn(
            f"the replicas have their own versions of {counted(len(apart), 'file')}"
            f" ({listed(sorted(apart), 3)}): all but the first are under {APART}/"
        )
    return shares
