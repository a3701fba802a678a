"""The code of a job as it was shipped."""

import base64
import io
import stat
import tarfile
from collections.abc import Iterable
from dataclasses import replace

from oarlock.client.errors import Error
from oarlock.model.job import Json
from .destination import Destination, Unsafe
from .download import open_destination
from .results import Wanted, inside
from .shell import File
from .transfer import Tally, Transfer


def tarball_in(secrets: Iterable[Json]) -> bytes:
    """Joins the parts that `shipping` put into Secrets. Empty if there are none."""
    data = {key: value for secret in secrets for key, value in secret.get("data", {}).items()}
    return b"".join(base64.b64decode(data[key]) for key in sorted(data) if key.startswith("part-"))


def unpack(tarball: bytes, wanted: Wanted, job_name: str, tally: Tally) -> Transfer:
    """Raises Error unless all of it came."""
    if not tarball:
        raise Error(f"{job_name} has no shipped code: only a job with --code keeps a copy")
    folder = wanted.folder(f"{job_name}-code")
    is_new = not folder.exists()
    paths = tuple(f"{inside(path)}/".removeprefix("./") for path in wanted.paths) or ("",)
    try:
        with tarfile.open(fileobj=io.BytesIO(tarball)) as archive:
            members = [member for member in archive if f"{member.name}/".startswith(paths)]
            if not members:
                raise Error(f"the code of {job_name} has nothing at {', '.join(wanted.paths)}")
            with open_destination(folder) as destination:
                for member in members:
                    try:
                        _write(archive, member, destination, replace(wanted, to=folder), tally)
                    except (Unsafe, OSError) as error:
                        tally.failures.append(f"{member.name}: {error}")
    except (tarfile.TarError, EOFError) as error:
        raise Error(f"the code of {job_name} is damaged: {error}") from None
    if is_new and wanted.to is None and not (folder.parent / ".gitignore").exists():
        # So that neither Git nor the next --code takes it up. The copy itself stays as shipped.
        (folder.parent / ".gitignore").write_text("/.gitignore\n/*-code/\n")
    return tally.result(folder)


def _write(
    archive: tarfile.TarFile, member: tarfile.TarInfo, to: Destination, wanted: Wanted, tally: Tally
) -> None:
    name = member.name
    source = archive.extractfile(member) if member.isfile() else None
    content = source.read() if source else b""
    if there := to.look_up(name):
        if there.is_link:
            is_same = member.issym() and to.link_target(name) == member.linkname
        else:
            is_same = member.isfile() and (wanted.folder("") / name).read_bytes() == content
        if is_same:
            tally.present += 1
            return
        if not wanted.overwrite:
            tally.conflicts.append(name)
            return
    if member.issym():
        to.link(name, member.linkname)
    else:
        to.write(File(name, len(content), int(member.mtime), stat.S_IFREG | member.mode), content)
    tally.files += 1
    tally.bytes += len(content)
