"""The recorded releases, and how today's output is compared with theirs."""

import io
import json
import subprocess
import tarfile
from pathlib import Path

from oarlock.model.record import decode, encode

HERE = Path(__file__).parent
# Each has a recording of every format that it stored. The last also has its documented names.
RELEASES = sorted(path.parent.name for path in HERE.glob("*/jobs"))
LAST_RELEASE = "1f55181"
# Stands for the namespace in which a job was recorded.
NAMESPACE = "recorded-namespace"


def read(release, name):
    return json.loads((HERE / release / name).read_text())


def job_names(release):
    return sorted(path.stem for path in (HERE / release / "jobs").glob("*.json"))


def last_source(folder):
    """The last release's `src`, for PYTHONPATH. It needs a clone with the whole history."""
    archive = subprocess.check_output(["git", "archive", LAST_RELEASE, "src"], cwd=HERE.parents[1])
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder / "src"


def manual(checkout):
    return "\n".join(page.read_text() for page in sorted(checkout.glob("docs/**/*.md")))


def substitute(value, replacements):
    text = json.dumps(value)
    for old, new in replacements.items():
        text = text.replace(old, new)
    return json.loads(text)


def assert_survives_a_rewrite(record):
    """A rewrite may raise the version and add fields."""
    rewritten = encode(decode(record))
    assert decode(rewritten) == decode(record)
    assert losses(record | {"version": rewritten["version"]}, rewritten) == []


def losses(then, now, path=""):
    """What `now` lacks or has changed. It may have more keys, at any depth."""
    if isinstance(then, dict) and isinstance(now, dict):
        gone = [f"{path}/{key} is gone" for key in then if key not in now]
        pairs = [(key, then[key], now[key]) for key in then if key in now]
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        gone, pairs = [], zip(range(len(then)), then, now, strict=True)
    else:
        return [] if then == now else [f"{path} was {then!r} and is {now!r}"]
    return gone + [loss for key, old, new in pairs for loss in losses(old, new, f"{path}/{key}")]
