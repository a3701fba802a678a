"""What is wrong between a command and the code that is shipped, found before anything runs."""

import os
import posixpath
import re
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from oarlock.manifest.schema.advice import suggest
from oarlock.model.job import Json
from oarlock.model.problem import Problem
from oarlock.model.results import CODE, without_setup
from .job_secrets import INIT_CONTAINER
from .tarball import link_target

# The programs whose first script among their arguments is the one that they run.
_RUNS_SCRIPT = re.compile(r"python[\d.]*|torchrun|accelerate|deepspeed|bash|sh")
_SCRIPT = re.compile(r"[^\s=${-][^\s=${]*\.(py|sh)")
# After these, the rest of the words are another program's.
_NO_SCRIPT = re.compile(r"-[a-z]*[cm]|--module|--no[-_]python")
# Images that are known to hold nobody's own script.
_PUBLIC_IMAGE = re.compile(
    r"((docker\.io/)?((library/)?(python|ubuntu|debian|alpine)|pytorch/pytorch|nvidia/cuda)"
    r"|nvcr\.io/nvidia/(pytorch|tensorflow|jax|cuda))([:@]|$)"
)


def in_shipped(root: Path, files: Mapping[str, Path], pod: Json, main: Json) -> Iterator[Problem]:
    """The problems of a pod whose `main` container runs in a copy of these files of `root`."""
    words = _words(main)
    if path := next((word for word in words if word.startswith(f"{root}/")), None):
        yield Problem((), f"{path} is not the shipped copy: write a relative path", warning=True)
    yield from _links_out(files, words, main)
    # An init container may write the script.
    if all(init["name"] == INIT_CONTAINER for init in pod.get("initContainers", ())):
        yield from _missing_script(root, files, words, main)


def without_code(pod: Json, main: Json) -> Iterator[Problem]:
    """A command for a cluster names a script of this machine, and nothing ships it."""
    script = _script(_words(main))
    if not script or not Path(script).is_file() or main.get("workingDir"):
        return
    remedy = f"{script} is on this machine, and only --code ships it: add `--code .`"
    if _PUBLIC_IMAGE.match(main.get("image", "")) and not pod.get("initContainers"):
        yield Problem((), remedy)
    else:
        yield Problem((), f"{remedy}, unless the image has it", warning=True)


def _words(container: Json) -> list[str]:
    return [*without_setup(container.get("command", ())), *container.get("args", ())]


def _script(words: list[str]) -> str | None:
    """The relative path of the file that the command runs, where that is certain."""
    if words and words[0].startswith("./") and "$" not in words[0]:
        return words[0]
    if words and _RUNS_SCRIPT.fullmatch(posixpath.basename(words[0])):
        for word in words[1:]:
            if _NO_SCRIPT.fullmatch(word):
                break
            if _SCRIPT.fullmatch(word):
                return None if word.startswith("/") else word
            if "$" in word or (word is words[1] and word[:1] != "-" and word != "launch"):
                break
    return None


def _missing_script(
    root: Path, files: Mapping[str, Path], words: list[str], main: Json
) -> Iterator[Problem]:
    if not (script := _script(words)):
        return
    name = posixpath.normpath(script)
    behind_link = any(str(folder) in files for folder in PurePosixPath(name).parents)
    if behind_link or _is_mounted(posixpath.normpath(f"{CODE}/{name}"), main):
        return
    if name in files:
        if script == words[0] and not os.access(files[name], os.X_OK) and files[name].exists():
            yield Problem((), f"{script} is not executable: run `chmod +x {script}`")
    elif name.startswith("../"):
        yield Problem((), f"{script} is outside the folder: ship one that holds it")
    elif (root / name).is_file():
        yield Problem((), f"{script} is left out, as .gitignore says: `git add -f` it")
    else:
        elsewhere = (other for other in files if Path(other).name == Path(name).name)
        nearest = next(elsewhere, None) or suggest(name, files)
        hint = f"did you mean {nearest}?" if nearest else "correct its name"
        yield Problem((), f"{root} has no {script}: {hint}")


def _links_out(files: Mapping[str, Path], words: list[str], main: Json) -> Iterator[Problem]:
    """A link is shipped without what it leads to. That is an error where the job must need it."""
    for name, path in files.items():
        if not path.is_symlink() or not path.exists():
            continue
        target = link_target(name, path)
        there = posixpath.normpath(posixpath.join(CODE, posixpath.dirname(name), target))
        if PurePosixPath(there).is_relative_to(CODE) or _is_mounted(there, main):
            continue
        is_code = name.endswith((".py", ".sh")) or (path / "__init__.py").exists()
        is_named = any(word.removeprefix("./").split("/")[0] == name for word in words)
        # The image may have what an absolute path names.
        is_certain = (is_code or is_named) and not target.startswith("/")
        remedy = "copy it in, put it on a --volume, or list the link in .gitignore"
        message = f"{name} is a link to {target}, which is not shipped: {remedy}"
        yield Problem((), message, warning=not is_certain)


def _is_mounted(path: str, container: Json) -> bool:
    mounts = (mount["mountPath"] for mount in container.get("volumeMounts", ()))
    return any(PurePosixPath(path).is_relative_to(at) for at in mounts if at != CODE)
