"""Container images made from this machine's files, since the node can pull none.

A stand-in image weighs a few kilobytes. Every container has this machine's programs mounted
read-only under /host, and the image is a set of links that lead there. A self-contained image
has no such links: it holds copies of all that it runs.
"""

import hashlib
import io
import json
import platform
import re
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from testbed.cache import CACHE

_BUSYBOX = "/bin/busybox"
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


@dataclass(frozen=True)
class Image:
    add_files: Callable[[tarfile.TarFile], None]
    search_path: Sequence[str]

    def write(self, out: IO[bytes], name: str, entrypoint: Sequence[str], user: str = "") -> None:
        """Write the image in the format of `docker save`."""
        with tempfile.TemporaryFile() as layer:
            with tarfile.open(fileobj=layer, mode="w") as files:
                _add_basics(files)
                self.add_files(files)
            layer.seek(0)
            digest = hashlib.file_digest(layer, "sha256").hexdigest()
            config = {
                "architecture": _ARCHITECTURES[platform.machine()],
                "os": "linux",
                "config": {
                    "Env": [f"PATH={':'.join(self.search_path)}"],
                    "Entrypoint": list(entrypoint),
                    "User": user,
                },
                "rootfs": {"type": "layers", "diff_ids": [f"sha256:{digest}"]},
            }
            manifest = [{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]
            with tarfile.open(fileobj=out, mode="w|") as image:
                _add_text(image, "config.json", json.dumps(config))
                _add_text(image, "manifest.json", json.dumps(manifest))
                layer.seek(0)
                image.addfile(image.gettarinfo(arcname="layer.tar", fileobj=layer), layer)


def shared_folders() -> list[Path]:
    """What containers see under /host: the system's programs, Python, the cache, the checkout."""
    wanted = ("/usr", "/etc/alternatives", sys.base_prefix, sys.prefix, CACHE)
    folders = {Path(__file__).parents[1], *(Path(path) for path in wanted if Path(path).exists())}
    return sorted(folder for folder in folders if not folders & set(folder.parents))


def stand_in(environment: Path) -> Image:
    """This machine's programs, with those of the prefix `environment` first on PATH."""

    def add_files(layer: tarfile.TarFile) -> None:
        for folder in shared_folders():
            _add_link(layer, str(folder), f"/host{folder}")
        for name in ("bin", "sbin", "lib", "lib64"):
            _add_link(layer, name, f"usr/{name}")

    return Image(add_files, [f"{environment}/bin", "/usr/bin"])


def self_contained(folders: Sequence[Path]) -> Image:
    """Busybox, copies of `folders` at their own paths, and the libraries that these load."""

    def add_files(layer: tarfile.TarFile) -> None:
        layer.add(Path(_BUSYBOX).resolve(), _BUSYBOX)
        for applet in subprocess.check_output([_BUSYBOX, "--list"], text=True).split():
            if applet != "busybox":
                _add_link(layer, f"bin/{applet}", "busybox")
        for library in _libraries(folders):
            layer.add(library.resolve(), str(library))
        for folder in folders:
            layer.add(folder)

    return Image(add_files, [*(f"{folder}/bin" for folder in folders), "/bin"])


def _libraries(folders: Sequence[Path]) -> list[Path]:
    programs = [path for f in folders for path in (*f.rglob("*.so*"), *f.glob("bin/*"))]
    if not programs:
        return []
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    found = {Path(name) for name in re.findall(r"(/\S+) \(0x", listing)}
    return sorted(p for p in found if not any(p.resolve().is_relative_to(f) for f in folders))


def _add_basics(layer: tarfile.TarFile) -> None:
    for name, mode in (("tmp", 0o1777), ("etc", 0o755), ("root", 0o755)):
        entry = tarfile.TarInfo(name)
        entry.type, entry.mode = tarfile.DIRTYPE, mode
        layer.addfile(entry)
    _add_text(layer, "etc/passwd", "root:x:0:0:root:/root:/bin/sh\n")
    _add_text(layer, "etc/group", "root:x:0:\n")
    _add_text(layer, "etc/nsswitch.conf", "hosts: files dns\n")


def _add_link(layer: tarfile.TarFile, path: str, target: str) -> None:
    entry = tarfile.TarInfo(path.lstrip("/"))
    entry.type, entry.linkname = tarfile.SYMTYPE, target
    layer.addfile(entry)


def _add_text(archive: tarfile.TarFile, path: str, text: str) -> None:
    entry = tarfile.TarInfo(path)
    entry.size = len(text.encode())
    archive.addfile(entry, io.BytesIO(text.encode()))
