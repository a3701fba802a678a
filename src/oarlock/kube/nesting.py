"""JSON that is nested deeper than orjson goes.

The API server stores 10,000 levels; orjson reads 1,024 and writes 255. One such object must not
make a whole list or watch unreadable, so what lies too deep in it becomes null. It is then still
deeper than any manifest may be, and is refused for that.
"""

import json
import re
from typing import Any

import orjson

KEPT_DEPTH = 200

_UP_TO_BRACKETS = re.compile(rb'(?:"(?:[^"\\]++|\\.)*+"|[^"\[\]{}]++)*+(?:([\[{]++)|([\]}]++))')


def loads(text: bytes) -> Any:
    """JSON of any depth. Raises orjson.JSONDecodeError."""
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError:
        return orjson.loads(_flattened(text))


def dumps(value: object) -> bytes:
    """The text of any value that `loads` gave."""
    try:
        # orjson's buffer is larger than its text; a copy is not.
        return bytes(memoryview(orjson.dumps(value)))
    except TypeError:
        return json.dumps(_cut(value, KEPT_DEPTH)).encode()


def _cut(value: object, levels: int) -> object:
    if isinstance(value, dict):
        return {key: _cut(item, levels - 1) for key, item in value.items()} if levels else None
    if isinstance(value, list):
        return [_cut(item, levels - 1) for item in value] if levels else None
    return value


def _flattened(text: bytes) -> bytes:
    kept = []
    keep_from = position = depth = 0
    while run := _UP_TO_BRACKETS.match(text, position):
        position = run.end()
        before = depth
        depth += len(run[1]) if run[1] else -len(run[2])
        if before <= KEPT_DEPTH < depth:
            kept += [text[keep_from : position - (depth - KEPT_DEPTH)], b"null"]
        elif depth <= KEPT_DEPTH < before:
            keep_from = position - (KEPT_DEPTH - depth)
    return b"".join([*kept, text[keep_from:]])
