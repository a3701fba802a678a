"""The recorded releases, and how today's output is compared with theirs."""

import json
from pathlib import Path

HERE = Path(__file__).parent
RELEASES = sorted(path.parent.name for path in HERE.glob("*/surface.json"))
# Stands for the namespace in which a job was recorded.
NAMESPACE = "recorded-namespace"


def read(release, name):
    return json.loads((HERE / release / name).read_text())


def job_names(release):
    return sorted(path.stem for path in (HERE / release / "jobs").glob("*.json"))


def substitute(value, replacements):
    text = json.dumps(value)
    for old, new in replacements.items():
        text = text.replace(old, new)
    return json.loads(text)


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
