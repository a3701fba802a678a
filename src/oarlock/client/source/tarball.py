"""A folder of code as one tarball: which files go in, and the same bytes for the same files."""

import gzip
import io
import os
import re
import stat
import subprocess
import tarfile
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from oarlock.model.results import SHIPPED_AT, size

MIB = 1024 * 1024
MAX_BYTES = 8 * MIB
# These two are checked before anything is read, so that a home folder is refused at once.
MAX_UNPACKED_BYTES = 256 * MIB
MAX_FILES = 20_000

_NEVER = (".git", ".oarlock", "__pycache__", ".ipynb_checkpoints")
_SECRETS = (
    *(".env", ".env.*", "*.env", ".envrc", ".netrc", ".npmrc", ".pypirc", ".git-credentials"),
    *(".aws", ".azure", ".docker", ".gnupg", ".kube", ".ssh", "kubeconfig", "*.kubeconfig"),
    *("*.key", "*.p12", "*.pem", "*.pfx", "id_dsa", "id_ecdsa", "id_ed25519", "id_rsa"),
    *("credentials", "credentials.json", "kaggle.json", "service[-_]account*.json"),
    *("secrets.json", "secrets.toml", "secrets.yaml", "secrets.yml"),
)
_SAMPLES = (".example", ".sample", ".template")


class Unshippable(Exception):
    """The code cannot be shipped. The message names the files and the remedy."""


class _Rules(NamedTuple):
    """One .gitignore."""

    folder: Path
    lines: list[str]
    spec: GitIgnoreSpec

    def verdict(self, path: Path, is_folder: bool) -> bool | None:
        """True to ignore it, False to keep it, and None if no line speaks of it."""
        name = str(path).removeprefix(str(self.folder)).lstrip("/")
        return self.spec.check_file(f"{name}/" if is_folder else name).include


class Listing:
    """The files to ship from `root`, by their names in the archive."""

    def __init__(self, root: Path, hidden: Collection[str] = ()) -> None:
        self.root = root
        self._hidden = {root / name for name in hidden}
        # A requirement is one of its folders, in which pip builds.
        self.builds = False
        self.files: dict[str, Path] = {}
        self.secrets: set[str] = set()

    def add_file(self, path: Path) -> None:
        self.files[str(path.relative_to(self.root))] = path
        if len(self.files) > MAX_FILES:
            raise _too_large(f"has over {MAX_FILES:,} files", self.files)

    def add_folder(self, folder: Path) -> None:
        """Add a folder that was asked for by name, even if a .gitignore above ignores it."""
        above = [rules for rules in _rules_above(folder) if not rules.verdict(folder, True)]
        self._walk(folder, above)
        for path in _tracked(folder):
            self._add_tracked(path)

    def _add_tracked(self, path: Path) -> None:
        """Git keeps a file that it tracks, whatever .gitignore says."""
        name = path.relative_to(self.root)
        if str(name) in self.files or not set(_NEVER).isdisjoint(name.parts):
            return
        if not self._hidden.isdisjoint((path, *path.parents)):
            return
        if not (path.is_file() or path.is_symlink()) or path.parent.resolve() != path.parent:
            return
        private = [part for part in name.parents if _looks_secret(part.name, True)]
        if private or _looks_secret(path.name, False):
            self.secrets.add(str(private[-1] if private else name))
        else:
            self.add_file(path)

    def _walk(self, folder: Path, above: list[_Rules]) -> None:
        every = [*above, *_read_rules(folder, ".gitignore")]
        for path in sorted(folder.iterdir()):
            mode = path.lstat().st_mode
            is_folder = stat.S_ISDIR(mode)
            verdicts = (rules.verdict(path, is_folder) for rules in reversed(every))
            ignored = next((verdict for verdict in verdicts if verdict is not None), False)
            if path.name in _NEVER or path in self._hidden:
                continue
            if _looks_secret(path.name, is_folder) and not _asked_for(path, every):
                self.secrets.add(str(path.relative_to(self.root)))
            elif ignored:
                continue
            elif is_folder and not (path / "pyvenv.cfg").exists():
                self._walk(path, every)
            elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                self.add_file(path)


def pack(files: Mapping[str, Path]) -> bytes:
    """A .tar.gz that holds no time, owner or umask. Raises Unshippable and OSError."""
    if sum(path.lstat().st_size for path in files.values()) > MAX_UNPACKED_BYTES:
        raise _too_large(f"is over {size(MAX_UNPACKED_BYTES)} before compression", files)
    packed = _Bounded()
    try:
        with (
            gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=3, mtime=0) as zipped,
            tarfile.open(fileobj=zipped, mode="w", format=tarfile.GNU_FORMAT) as archive,
        ):
            for name, path in sorted(files.items()):
                _add(archive, name, path)
    except OverflowError:
        raise _too_large(f"is over the limit of {size(MAX_BYTES)} compressed", files) from None
    return packed.getvalue()


def link_target(name: str, path: Path) -> str:
    """What a link holds. An absolute path into the shipped folder follows the copy."""
    target = path.readlink()
    root = path.parents[name.count("/")]
    return os.path.relpath(target, path.parent) if target.is_relative_to(root) else str(target)


class _Bounded(io.BytesIO):
    def write(self, data: bytes, /) -> int:  # type: ignore[override]
        if self.tell() + len(data) > MAX_BYTES:
            raise OverflowError
        return super().write(data)


def _add(archive: tarfile.TarFile, name: str, path: Path) -> None:
    facts = path.lstat()
    entry = tarfile.TarInfo(name)
    entry.mtime = SHIPPED_AT
    entry.mode = 0o755 if facts.st_mode & stat.S_IXUSR else 0o644
    if stat.S_ISLNK(facts.st_mode):
        entry.type = tarfile.SYMTYPE
        entry.linkname = link_target(name, path)
        archive.addfile(entry)
        return
    entry.size = facts.st_size
    with path.open("rb") as file:
        archive.addfile(entry, file)


def _too_large(how: str, files: Mapping[str, Path]) -> Unshippable:
    sizes = {name: path.lstat().st_size for name, path in files.items()}
    largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:5]
    named = ", ".join(f"{name} ({size(sizes[name])})" for name in largest)
    remedy = "List what the job does not need in .gitignore, and put data on a --volume"
    return Unshippable(f"the folder {how}. Its largest files are {named}. {remedy}")


def _looks_secret(name: str, is_folder: bool) -> bool:
    """Only hidden folders count: one called `credentials` is most likely a Python package."""
    if name.endswith(_SAMPLES) or (is_folder and not name.startswith(".")):
        return False
    return any(fnmatch(name, pattern) for pattern in _SECRETS)


def _asked_for(path: Path, every: list[_Rules]) -> bool:
    """Whether a `!` line names the path outright. A wildcard may not have meant a secret."""
    named = re.compile(rf"!(.*/)?{re.escape(path.name)}/?\s*")
    return any(
        any(map(named.fullmatch, rules.lines)) and rules.verdict(path, path.is_dir()) is False
        for rules in every
    )


def _tracked(folder: Path) -> list[Path]:
    """Nothing, if there is no Git or no repository."""
    argv = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--recurse-submodules"]
    try:
        names = subprocess.run(argv, cwd=folder, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        return []
    return [folder / os.fsdecode(name) for name in names.split(b"\0") if name]


def _rules_above(folder: Path) -> Iterator[_Rules]:
    """The rules of the Git repository that holds `folder`, the weakest first."""
    top = next((path for path in (folder, *folder.parents) if (path / ".git").exists()), None)
    if top is None:
        return
    yield from _read_rules(top, ".git/info/exclude")
    for parent in reversed(folder.parents):
        if parent.is_relative_to(top):
            yield from _read_rules(parent, ".gitignore")


def _read_rules(folder: Path, name: str) -> Iterator[_Rules]:
    if (folder / name).is_file():
        lines = os.fsdecode((folder / name).read_bytes()).removeprefix("\ufeff").splitlines()
        yield _Rules(folder, lines, GitIgnoreSpec.from_lines(filter(_is_pattern, lines)))


def _is_pattern(line: str) -> bool:
    """Git passes over a line that it cannot read."""
    try:
        GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):
        return False
    return True
