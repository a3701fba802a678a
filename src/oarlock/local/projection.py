"""The files of a configMap, secret, downwardAPI or projected volume."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from oarlock.local.downward import field_value, resource_value
from oarlock.local.sources import Sources, Unresolved
from oarlock.model.job import Json

PROJECTED = frozenset({"configMap", "secret", "downwardAPI", "projected"})

_KINDS = {"configMap": "ConfigMap", "secret": "Secret"}


class File(NamedTuple):
    content: bytes
    mode: int


def type_of(volume: Json) -> str:
    return next((key for key in volume if key != "name"), "emptyDir")


def parts_of(volume: Json) -> list[Json]:
    """A projected volume's sources. Any other volume is its own single source."""
    kind = type_of(volume)
    return list(volume[kind].get("sources", ())) if kind == "projected" else [volume]


def holds_secrets(volume: Json) -> bool:
    return any("secret" in part for part in parts_of(volume))


def beneath(path: str) -> PurePosixPath:
    relative = PurePosixPath(path)
    if relative.is_absolute() or ".." in relative.parts:
        raise Unresolved(f'"{path}" leads out of its folder: write a relative path without ..')
    return relative


def files_of(volume: Json, pod: Json, sources: Sources) -> dict[PurePosixPath, File]:
    """Raises Unresolved."""
    default = volume[type_of(volume)].get("defaultMode", 0o644)
    allowed = 0o700 if holds_secrets(volume) else 0o777
    return {
        beneath(item["path"]): File(content, item.get("mode", default) & allowed)
        for part in parts_of(volume)
        for item, content in _items(part, pod, sources)
    }


def write_files(folder: Path, files: dict[PurePosixPath, File]) -> None:
    """Each file is replaced atomically, so that a reader never sees half of one."""
    for name, file in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f"..{path.name}")
        draft.write_bytes(file.content)
        draft.chmod(file.mode)
        draft.replace(path)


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
