"""A pod's volumes, as folders of the run.

claims/<claim>                          one for the whole run
host/<path>                             a hostPath that would have to be created
pods/<replica>/<attempt>/<volume>       one for each pod
secrets/<replica>/<attempt>/<volume>    the same, but private, and removed at the end
"""

import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from oarlock.model.job import Json
from .environment import expand, field_value, resource_value
from .sources import Sources, Unresolved

# Not the tail of another path or of a URL; but `${DIR:-/data}` and `file:///data` are paths.
_BEFORE = r"(?:(?<![\w./~*})-])|(?<=:-)|(?<=file://))"
_AFTER = r"(?![\w.+@~-])"

PROJECTED = frozenset({"configMap", "secret", "downwardAPI", "projected"})

_KINDS = {"configMap": "ConfigMap", "secret": "Secret"}

SECRETS = "secrets"
SHARED_MEMORY = "/dev/shm"


class File(NamedTuple):
    content: bytes
    mode: int


@dataclass(frozen=True)
class Volumes:
    pod: Json
    root: Path
    # <replica>/<attempt>: the part of a volume's path that is this pod's alone.
    own: Path
    sources: Sources
    path_map: Mapping[str, Path]

    @property
    def by_name(self) -> dict[str, Json]:
        return {volume["name"]: volume for volume in self.pod["spec"].get("volumes", ())}

    def folder(self, volume: Json) -> Path:
        """Raises Unresolved."""
        match type_of(volume):
            case "hostPath":
                source = volume["hostPath"]
                stand_in = self.root / "host" / normal(source["path"]).lstrip("/")
                made = source.get("type", "").endswith("OrCreate") and exists(stand_in)
                return stand_in if made or is_made_in_run(source) else Path(source["path"])
            case "persistentVolumeClaim":
                return self.root / "claims" / _beneath(volume["persistentVolumeClaim"]["claimName"])
        parent = SECRETS if _holds_secrets(volume) else "pods"
        return self.root / parent / self.own / _beneath(volume["name"])

    def mounts(self, container: Json) -> list[Json]:
        """The mounts that need a folder: all but /dev/shm and the paths that the user mapped."""
        return [
            mount
            for mount in container.get("volumeMounts", ())
            if mount["name"] in self.by_name
            and normal(mount["mountPath"]) not in (SHARED_MEMORY, *self.path_map)
        ]

    def place(self, mount: Json, env: Mapping[str, str]) -> Path:
        return self.folder(self.by_name[mount["name"]]) / sub_path(mount, env)

    def files(self, volume: Json) -> dict[PurePosixPath, File]:
        """What is projected into the volume. Raises Unresolved."""
        if type_of(volume) not in PROJECTED:
            return {}
        default = volume[type_of(volume)].get("defaultMode", 0o644)
        allowed = 0o700 if _holds_secrets(volume) else 0o777
        return {
            _beneath(item["path"]): File(content, item.get("mode", default) & allowed)
            for part in parts_of(volume)
            for item, content in _items(part, self.pod, self.sources)
        }

    def prepare(self, container: Json, env: Mapping[str, str]) -> None:
        """Make what the container mounts. Raises OSError and Unresolved."""
        for mount in self.mounts(container):
            volume = self.by_name[mount["name"]]
            if "hostPath" in volume:
                _prepare_host_path(volume["hostPath"], self.folder(volume))
                continue
            if not self.folder(volume).exists():
                self._make(volume)
            if not (place := self.place(mount, env)).exists():
                place.mkdir(parents=True)
        self._link_nested(container, env)

    def _link_nested(self, container: Json, env: Mapping[str, str]) -> None:
        """Link a mount that lies in a claim from there, so that a relative path reaches it too."""
        mounts = {normal(mount["mountPath"]): mount for mount in self.mounts(container)}
        types = {path: type_of(self.by_name[mount["name"]]) for path, mount in mounts.items()}
        # An emptyDir is one pod's own, and a link in the claim would serve every pod.
        places = {at: self.place(mounts[at], env) for at in mounts if types[at] != "emptyDir"}
        places |= {normal(inside): Path(outside) for inside, outside in self.path_map.items()}
        for inside, place in places.items():
            outer = next((str(p) for p in PurePosixPath(inside).parents if str(p) in places), "")
            if types.get(outer) == "persistentVolumeClaim":
                link = places[outer] / PurePosixPath(inside).relative_to(outer)
                link.parent.mkdir(parents=True, exist_ok=True)
                with suppress(FileExistsError):
                    link.symlink_to(place.resolve())

    def refresh(self) -> None:
        """Write projected files again, after a ConfigMap has changed."""
        for volume in self.by_name.values():
            if type_of(volume) in PROJECTED and self.folder(volume).exists():
                self._make(volume)

    def _make(self, volume: Json) -> None:
        if _holds_secrets(volume):
            (self.root / SECRETS).mkdir(mode=0o700, exist_ok=True)
        self.folder(volume).mkdir(parents=True, exist_ok=True)
        for name, file in self.files(volume).items():
            path = self.folder(volume) / name
            path.parent.mkdir(parents=True, exist_ok=True)
            # Replaced atomically, so that a reader never sees half of a file.
            draft = path.with_name(f"..{path.name}")
            draft.write_bytes(file.content)
            draft.chmod(file.mode)
            draft.replace(path)


def sub_path(mount: Json, env: Mapping[str, str]) -> PurePosixPath:
    return _beneath(mount.get("subPath") or expand(mount.get("subPathExpr", ""), env))


def is_made_in_run(host_path: Json) -> bool:
    """A kubelet would create it on its node. We create nothing outside the run folder."""
    return host_path.get("type", "").endswith("OrCreate") and not exists(host_path["path"])


def _prepare_host_path(source: Json, path: Path) -> None:
    if source.get("type") == "DirectoryOrCreate":
        path.mkdir(parents=True, exist_ok=True)
    elif source.get("type") == "FileOrCreate" and not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()


def type_of(volume: Json) -> str:
    return next((key for key in volume if key != "name"), "emptyDir")


def parts_of(volume: Json) -> list[Json]:
    """A projected volume's sources. Any other volume is its own single source."""
    kind = type_of(volume)
    return list(volume[kind].get("sources", ())) if kind == "projected" else [volume]


def _holds_secrets(volume: Json) -> bool:
    return any("secret" in part for part in parts_of(volume))


def _beneath(path: str) -> PurePosixPath:
    relative = PurePosixPath(path)
    if relative.is_absolute() or ".." in relative.parts:
        raise Unresolved(f'"{path}" leads out of its folder: write a relative path without ..')
    return relative


def _items(part: Json, pod: Json, sources: Sources) -> Iterator[tuple[Json, bytes]]:
    for item in part.get("downwardAPI", {}).get("items", ()):
        if "fieldRef" in item:
            yield item, field_value(pod, item["fieldRef"]).encode()
        else:
            yield item, resource_value(pod, item.get("resourceFieldRef", {})).encode()
    if kind := _KINDS.get(type_of(part)):
        source = part[type_of(part)]
        everything = [{"key": key, "path": key} for key in sources.entries(kind, source)]
        for item in source.get("items") or everything:
            if (content := sources.entry(kind, source, item["key"])) is not None:
                yield item, content


def normal(path: str) -> str:
    return posixpath.normpath("/" + path.lstrip("/"))


def exists(path: str | Path) -> bool:
    """Unlike Path.exists, it returns False where permission is denied, and never raises."""
    return "\0" not in str(path) and os.access(path, os.F_OK)


def _without_parents(path: re.Match[str]) -> str:
    """In a container `/data/..` is the root, and not the folder that holds the volume."""
    return normal(path[0]) if ".." in path[0].split("/") else path[0]


class PathMap:
    """From paths in a container to this machine's. The longest match wins, as mounts nest."""

    def __init__(self, places: Mapping[str, Path]) -> None:
        self._places = {normal(inside): str(outside) for inside, outside in places.items()}
        # A lone slash in a script is more often a division sign than the root, so it is not mapped.
        self._places.pop("/", None)
        known = "|".join(map(re.escape, sorted(self._places, key=len, reverse=True)))
        self._pattern = re.compile(f"{_BEFORE}(?:{known or '(?!)'}){_AFTER}")
        self._with_tail = re.compile(rf"{self._pattern.pattern}[\w/.+@~-]*")

    def rewrite(self, text: str) -> str:
        if "/.." in text:
            text = self._with_tail.sub(_without_parents, text)
        return self._pattern.sub(lambda match: self._places[match[0]], text)

    def named_in(self, text: str) -> set[str]:
        return set(self._pattern.findall(text))
