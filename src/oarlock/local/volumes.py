"""A pod's volumes, as folders of the run.

claims/<claim>                          one for the whole run
pods/<replica>/<attempt>/<volume>       one for each pod
secrets/<replica>/<attempt>/<volume>    the same, but private, and removed at the end
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from oarlock.local.paths import PathMap, normal
from oarlock.local.projection import (
    PROJECTED,
    beneath,
    files_of,
    holds_secrets,
    type_of,
    write_files,
)
from oarlock.local.sources import Sources
from oarlock.model.job import Json

SECRETS = "secrets"
SHARED_MEMORY = "/dev/shm"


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
                return Path(volume["hostPath"]["path"])
            case "persistentVolumeClaim":
                return self.root / "claims" / beneath(volume["persistentVolumeClaim"]["claimName"])
        parent = SECRETS if holds_secrets(volume) else "pods"
        return self.root / parent / self.own / beneath(volume["name"])

    def mounts(self, container: Json) -> list[Json]:
        """The mounts that need a folder: all but /dev/shm and the paths that the user mapped."""
        return [
            mount
            for mount in container.get("volumeMounts", ())
            if mount["name"] in self.by_name
            and normal(mount["mountPath"]) not in (SHARED_MEMORY, *self.path_map)
        ]

    def place(self, mount: Json, expand: Callable[[str], str]) -> Path:
        part = mount.get("subPath") or expand(mount.get("subPathExpr", ""))
        return self.folder(self.by_name[mount["name"]]) / beneath(part)

    def paths(self, container: Json, expand: Callable[[str], str]) -> PathMap:
        places = {mount["mountPath"]: self.place(mount, expand) for mount in self.mounts(container)}
        return PathMap({**places, **self.path_map})

    def prepare(self, container: Json, expand: Callable[[str], str]) -> None:
        """Make what the container mounts. Raises OSError and Unresolved."""
        for mount in self.mounts(container):
            volume = self.by_name[mount["name"]]
            if "hostPath" in volume:
                _prepare_host_path(volume["hostPath"])
                continue
            if not self.folder(volume).exists():
                self._make(volume)
            if not (place := self.place(mount, expand)).exists():
                place.mkdir(parents=True)

    def refresh(self) -> None:
        """Write projected files again, after a ConfigMap has changed."""
        for volume in self.by_name.values():
            if type_of(volume) in PROJECTED and self.folder(volume).exists():
                self._make(volume)

    def _make(self, volume: Json) -> None:
        if holds_secrets(volume):
            (self.root / SECRETS).mkdir(mode=0o700, exist_ok=True)
        self.folder(volume).mkdir(parents=True, exist_ok=True)
        if type_of(volume) in PROJECTED:
            write_files(self.folder(volume), files_of(volume, self.pod, self.sources))


def _prepare_host_path(source: Json) -> None:
    path = Path(source["path"])
    if source.get("type") == "DirectoryOrCreate":
        path.mkdir(parents=True, exist_ok=True)
    elif source.get("type") == "FileOrCreate" and not path.exists():
        path.touch()
