"""One job for each combination of some values. They share what the flags made, such as the code."""

import copy
import json
import math
import re
import shlex
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import product
from pathlib import PurePath

from oarlock.client.errors import ManifestError
from oarlock.model.experiment import GROUP, VALUES
from oarlock.model.job import Json
from oarlock.model.problem import InvalidJob
from .loading import Bundle, LoadedJob, at_flag, random_suffix

MAX_TRIALS = 1000

_VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
# ${NAME} is the shell's.
_PLACEHOLDER = re.compile(rf"(?<!\$)\{{({_VARIABLE.pattern})\}}")
_SHELLS = ("sh", "bash", "dash", "ash", "ksh", "zsh")
_SCRIPT_FLAGS = re.compile(r"(-\S+ |pipefail )*-[a-z]*c[a-z]*( -\S+)*")
_CLOSED_QUOTES = re.compile(r"""(?:\\.|[^\\'"]|'[^']*'|"(?:\\.|[^\\"])*")*+""", re.DOTALL)


def parse_sweep(flags: Iterable[str]) -> dict[str, list[str]]:
    r"""From NAME=A,B,C, in which `\,` is a comma."""
    values: dict[str, list[str]] = {}
    for flag in flags:
        name, _, text = flag.partition("=")
        if not text:
            raise _refusal(f"write NAME=A,B,C, not {flag!r}")
        if name in values:
            raise _refusal(f"{name} is given twice: list all its values once")
        values[name] = [value.replace(r"\,", ",") for value in re.split(r"(?<!\\),", text)]
    return values


def swept(bundle: Bundle, values: Mapping[str, Iterable[object]], name: str | None) -> Bundle:
    """The trials of the one job, named NAME-0 and so on. Raises ManifestError."""
    job = bundle.only_job()
    written = job.document.body["metadata"]
    stem = written.get("name") or written["generateName"].rstrip("-")
    name = name or f"{stem}-{random_suffix()}"
    others = [*(document.body for document in bundle.companions), *job.fetched]
    trials = []
    for number, chosen in enumerate(_combinations(values)):
        body = copy.deepcopy(job.document.body)
        metadata = body["metadata"]
        metadata.pop("generateName", None)
        metadata["name"] = f"{name}-{number}"
        metadata["labels"] = {GROUP: name, **(metadata.get("labels") or {})}
        metadata["annotations"] = (metadata.get("annotations") or {}) | {VALUES: json.dumps(chosen)}
        try:
            for _, container in job.workload.pods_to_edit(body):
                _fill_in(container, chosen)
            workload = job.workload.kind.load(body, others=others)
        except InvalidJob as invalid:
            errors = (problem for problem in invalid.problems if not problem.warning)
            raise _refusal(*(f"{metadata['name']}: {e.message}" for e in errors)) from None
        trials.append(LoadedJob(replace(job.document, body=body), workload, job.fetched))
    return replace(bundle, jobs=trials, sweep=trials[0].workload.metadata.labels[GROUP])


def _combinations(values: Mapping[str, Iterable[object]]) -> Iterator[dict[str, str]]:
    lists = {}
    for name, given in values.items():
        if not _VARIABLE.fullmatch(name):
            raise _refusal(f"{name!r} cannot be a variable's name: use letters, digits and _")
        is_list = isinstance(given, Iterable) and not isinstance(given, str)
        lists[name] = list(map(str, given)) if is_list else []
        if not lists[name]:
            raise _refusal(f"{name} needs a list of one value or more")
    if not lists:
        raise _refusal("give at least one name, with its values")
    if (count := math.prod(map(len, lists.values()))) > MAX_TRIALS:
        raise _refusal(
            f"that is {count:,} jobs, and the limit is {MAX_TRIALS:,}: give fewer values"
        )
    return (dict(zip(lists, chosen, strict=True)) for chosen in product(*lists.values()))


def _fill_in(container: Json, chosen: Mapping[str, str]) -> None:
    before: list[str] = []
    for key in ("command", "args"):
        words = []
        for word in container.get(key) or ():
            words.append(_filled(word, chosen, is_script=_takes_script(before)))
            before.append(word)
        if words:
            container[key] = words
    # First, since a later variable may be built from one of these.
    own = [entry for entry in container.get("env") or () if entry["name"] not in chosen]
    added = [{"name": name, "value": _escaped(value)} for name, value in chosen.items()]
    container["env"] = [*added, *own]


def _takes_script(words: list[str]) -> bool:
    """Whether the next word is the script of `sh -c`."""
    shells = [index for index, word in enumerate(words) if PurePath(word).name in _SHELLS]
    return bool(shells and _SCRIPT_FLAGS.fullmatch(" ".join(words[shells[-1] + 1 :])))


def _filled(word: str, chosen: Mapping[str, str], *, is_script: bool) -> str:
    def fill(found: re.Match[str]) -> str:
        name = found[1]
        if name not in chosen:
            return found[0]
        if not is_script or shlex.quote(chosen[name]) == chosen[name]:
            return _escaped(chosen[name])
        # A shell would parse the value, but not the variable that holds it.
        closed = _CLOSED_QUOTES.match(word, 0, found.start())
        assert closed
        open_quote = word[closed.end() : found.start()][:1]
        return f'{open_quote}"${{{name}}}"{open_quote}'

    return _PLACEHOLDER.sub(fill, word)


def _escaped(value: str) -> str:
    """Kubernetes expands $(VAR), and even a last $ could begin one with the text that follows."""
    return value.replace("$", "$$")


def _refusal(*messages: str) -> ManifestError:
    return ManifestError(at_flag("--sweep", message) for message in messages)
