"""Reads JSON, which YAML parsers nearly do: they fail on surrogate pairs and on streams."""

import json
import re
from itertools import islice

from .limits import MAX_VALUES
from .tree import TreeBuilder, Unreadable, too_many_values
from .yaml_text import resolve

_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\]\n]|[^\s,:{}\[\]"]+')
_VALUE = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{\[]|[^\s,:{}\[\]"]+')
_VISIBLE = re.compile(r"[^ \t\n]")


def json_error(text: str) -> Unreadable | None:
    """Why the text is not a stream of JSON values."""
    decoder = json.JSONDecoder(parse_int=str)
    position = 0
    try:
        while start := _VISIBLE.search(text, position):
            _, position = decoder.raw_decode(text, start.start())
    except json.JSONDecodeError as error:
        where = f"{error.msg.removesuffix(' at')} at column {error.colno}"
        message = f"is not valid JSON ({where}): check the quotes, commas and brackets"
        return Unreadable(error.lineno, message)
    except RecursionError:
        pass  # the builder refuses it, with the line
    return None


def build_json(text: str, builder: TreeBuilder) -> None:
    """Feed the builder from text that has no `json_error`."""
    if len(text) > MAX_VALUES:  # Counting costs a fraction of building.
        for excess in islice(_VALUE.finditer(text), MAX_VALUES, None):
            raise too_many_values(text.count("\n", 0, excess.start()) + 1)
    line = 1
    for match in _TOKEN.finditer(text):
        token = match.group()
        if token == "\n":
            line += 1
        elif token in ("{", "["):
            builder.open({} if token == "{" else [], line, None)
        elif token in ("}", "]"):
            builder.close()
        elif token.startswith('"'):
            builder.scalar(_string(token), line, None)
        else:
            value = resolve(token)
            if isinstance(value, str):
                builder.report(line, f'Kubernetes has no number {token}: write "{token}"')
            builder.scalar(value, line, None, token)


def _string(token: str) -> str:
    # Half a surrogate pair cannot be encoded later; kubectl makes it U+FFFD too.
    return re.sub("[\ud800-\udfff]", "\ufffd", json.loads(token)) if "\\" in token else token[1:-1]
