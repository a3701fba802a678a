"""--code and --requirements: an archive in Secrets, and a pod that unpacks it.

A kubelet starts no container before every Secret of its volumes exists, so a pod sees the whole
archive or none of it. `pods/results.py` gives the working directory its volume.
"""

import base64
import copy
import hashlib
import os
import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from oarlock.model import results
from oarlock.model.job import Json
from oarlock.model.podspec import add_env, mount, new_object
from oarlock.model.results import ARCHIVE, CODE, CODE_VOLUME, PACKAGES, SETUP, size
from oarlock.model.text import counted
from .job_secrets import CODE_PREFIX, INIT_CONTAINER, new_secret
from .tarball import Listing, Unshippable, pack

_VOLUMES = {"oarlock-archive": ARCHIVE, CODE_VOLUME: CODE, "oarlock-packages": PACKAGES}
_VARIABLES = (results.FOLDER_VARIABLE, results.SHARED_VARIABLE, results.LOG_VARIABLE)
# A Secret holds 1 MiB, and the first also holds the script.
_PART_BYTES = 1_000_000
_INHERITED = ("image", "imagePullPolicy", "env", "envFrom", "resources", "securityContext")
_REQUIREMENT = re.compile(r"(?:(?P<option>-[rcef]|--[\w-]+)[\s=]*)?(?P<target>[^\s;\[]*)")
_NESTED = ("-r", "-c", "--requirement", "--constraint")
_FIND_LINKS = ("-f", "--find-links")
_PACKAGE_FILES = (".whl", ".tar.gz", ".zip")


class Shipment(NamedTuple):
    secrets: list[Json]
    has_code: bool
    has_requirements: bool
    # Such as "12 files, 40 KiB".
    summary: str
    left_out: list[str]
    # By their names in the archive.
    files: Mapping[str, Path]


def prepare(code: Path | None, requirements: Path | None, hidden: Collection[str] = ()) -> Shipment:
    """Pack the code and the requirements into Secrets. Raises Unshippable.

    Volumes are mounted at the `hidden` paths, and must not have code unpacked over their files.
    """
    if code and not code.is_dir():
        raise Unshippable(f"{code} is not a folder: give the one that holds your script, such as .")
    listing = Listing((code or Path()).resolve(), hidden)
    try:
        if code:
            listing.add_folder(listing.root)
        if code and not listing.files:
            raise Unshippable(f"{code} is empty, or .gitignore leaves nothing of it: give another")
        name = _add_requirements(listing, requirements) if requirements else ""
        archive = pack(listing.files)
    except OSError as error:
        what = f"{error.filename or 'a file'} cannot be read ({error.strerror or error})"
        raise Unshippable(f"{what}: make it readable, or list it in .gitignore") from None
    summary = f"{counted(len(listing.files), 'file')}, {size(len(archive))}"
    left_out = sorted(listing.secrets - listing.files.keys())
    secrets = _secrets(archive, has_code=bool(code), requirements=name, builds=listing.builds)
    return Shipment(list(secrets), bool(code), bool(name), summary, left_out, listing.files)


def deliver(shipment: Shipment, spec: Json, container: Json, *, local: bool, whole: bool) -> None:
    """Give the training container of a pod the code. Unless `whole`, the kind has no field for an
    init container or a working directory.

    An init container delays a pod by a second or more, so the command itself unpacks the code
    where it can. Installing takes long anyway, and an init container shows that in the status.
    A local run has one copy for all replicas and attempts.
    """
    _remove_earlier_code(spec, container)
    parts = [{"secret": {"name": secret["metadata"]["name"]}} for secret in shipment.secrets]
    for name, path in _VOLUMES.items():
        source: Json = {"persistentVolumeClaim": {"claimName": name}} if local else {"emptyDir": {}}
        source = {"projected": {"sources": parts}} if path == ARCHIVE else source
        mount(spec, {"name": name, **source}, [container], path)
    has_command = bool(container.get("command"))
    if not (whole or has_command):
        raise Unshippable("the job names no command: write the image's entry point as its command")
    if whole and (shipment.has_requirements or not has_command or spec.get("initContainers")):
        init = {key: container[key] for key in (*_INHERITED, "volumeMounts") if key in container}
        init = copy.deepcopy({"name": INIT_CONTAINER, **init, "command": SETUP})
        spec.setdefault("initContainers", []).append(init)
    if shipment.has_code and whole:
        container["workingDir"] = CODE
    if shipment.has_code and local:
        shared = {results.FOLDER_VARIABLE: CODE, results.SHARED_VARIABLE: "true"}
        add_env(container, {**shared, results.LOG_VARIABLE: ""})
    if has_command:
        container["command"] = [*SETUP, *container["command"]]
        return
    mounts = container["volumeMounts"]
    unused = (ARCHIVE,) if shipment.has_requirements else (ARCHIVE, PACKAGES)
    mounts[:] = [entry for entry in mounts if entry["mountPath"] not in unused]
    if shipment.has_requirements:
        env = container.setdefault("env", [])
        own = "$(PYTHONPATH):" if any(entry["name"] == "PYTHONPATH" for entry in env) else ""
        env.append({"name": "PYTHONPATH", "value": f"{own}{PACKAGES}/site"})


def local_claims() -> list[Json]:
    return [new_object("v1", "PersistentVolumeClaim", name) for name in _VOLUMES]


def _remove_earlier_code(spec: Json, container: Json) -> None:
    """The manifest may be the export of a job that was given other code."""
    if "command" in container:
        container["command"] = results.without_setup(container["command"])
    for holder, key, ours in (
        (spec, "volumes", _VOLUMES),
        (spec, "initContainers", (INIT_CONTAINER,)),
        (container, "volumeMounts", _VOLUMES),
        (container, "env", _VARIABLES),
    ):
        if key in holder:
            holder[key] = [entry for entry in holder[key] if entry["name"] not in ours]


def _secrets(archive: bytes, **variables: str | bool) -> Iterator[Json]:
    variables["checksum"] = hashlib.sha256(archive).hexdigest()
    header = "".join(f"{key}={shlex.quote(str(value or ''))}\n" for key, value in variables.items())
    script = os.fsencode(header) + files(__package__).joinpath("setup.sh").read_bytes()
    stem = CODE_PREFIX + hashlib.sha256(script).hexdigest()[:20]
    for number, start in enumerate(range(0, len(archive), _PART_BYTES)):
        content = {f"part-{number:02}": archive[start : start + _PART_BYTES]}
        if number == 0:
            content["setup.sh"] = script
        data = {key: base64.b64encode(value).decode() for key, value in content.items()}
        yield new_secret(f"{stem}-{number}", data)


def _add_requirements(listing: Listing, file: Path) -> str:
    """Add the file and the local ones that it names, even ignored. Returns its shipped name."""
    path = file.resolve()
    inside = path.is_relative_to(listing.root)
    name = str(path.relative_to(listing.root)) if inside else ".oarlock-requirements.txt"
    listing.files[name] = path
    _add_named(listing, path, (listing.root / name).parent, {path})
    return name


def _add_named(listing: Listing, file: Path, beside: Path, seen: set[Path]) -> None:
    """pip looks for another requirements file `beside` this one, and for the rest in its cwd."""
    for number, line in enumerate(file.read_text(errors="replace").splitlines(), start=1):
        match = _REQUIREMENT.match(re.sub(r"(^|\s)#.*", "", line).strip())
        assert match
        option, target = match["option"], match["target"].removeprefix("file:")
        is_path = target.startswith(".") or target.endswith(_PACKAGE_FILES)
        # An absolute path may be in the image, or on a volume.
        if re.match(r"[\w+]+:|/", target) or "@" in target or "$" in target:
            continue
        if not (is_path or option in (*_NESTED, *_FIND_LINKS)):
            continue
        path = Path(os.path.normpath((beside if option in _NESTED else listing.root) / target))
        if not (path.is_relative_to(listing.root) and path.exists()):
            where = f"{file.name}:{number} names {target}, which is not in {listing.root}"
            raise Unshippable(f"{where}: put it there, or correct the line")
        if path.is_dir():
            listing.add_folder(path)
            listing.builds |= option not in _FIND_LINKS
        found = path.iterdir() if path.is_dir() and option in _FIND_LINKS else ()
        for package in (path, *(child for child in found if child.name.endswith(_PACKAGE_FILES))):
            if package.is_file():
                listing.files[str(package.relative_to(listing.root))] = package.resolve()
        if option in _NESTED and path not in seen:
            _add_named(listing, path, path.parent, seen | {path})
