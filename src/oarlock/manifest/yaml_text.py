"""Reads YAML from the parser's events, since PyYAML's own composer recurses without a limit."""

import base64
import math
import re
from contextlib import suppress
from typing import Any

import yaml

from .limits import MAX_DEPTH, MAX_VALUES, TOO_DEEP
from .tree import Scalar, TreeBuilder, Unreadable, too_many_values

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_STANDARD = "tag:yaml.org,2002:"
_TEXT_TAGS = {"!", f"{_STANDARD}str", f"{_STANDARD}timestamp"}
_COLLECTION_TAGS = {None, "!", f"{_STANDARD}map", f"{_STANDARD}seq"}
_TYPED_TAGS: dict[str, tuple[type, ...]] = {
    f"{_STANDARD}int": (int,),
    f"{_STANDARD}float": (int, float),
    f"{_STANDARD}bool": (bool,),
    f"{_STANDARD}null": (type(None),),
    f"{_STANDARD}merge": (str,),
}

_KEYWORDS: dict[str, Scalar] = {
    spelling: value
    for value, keywords in (
        (True, ("y", "yes", "on", "true")),
        (False, ("n", "no", "off", "false")),
        (None, ("", "~", "null")),
    )
    for keyword in keywords
    for spelling in (keyword, keyword.title(), keyword.upper())
}
_NOT_FINITE = re.compile(r"[-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN)")
_OCTAL = re.compile(r"[-+]?0[0-7]{1,22}")
_INTEGER = re.compile(
    r"[-+]?(0[xX][0-9a-fA-F]{1,16}|0[oO][0-7]{1,22}|0[bB][01]{1,64}|[1-9][0-9]{0,19})"
)
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")

_TEMPLATE = "holds an unrendered {{ }} template: render the file first, or put the value in quotes"
_TAB = "a tab is used for indentation, which YAML forbids: use spaces"
_NO_BREAK = "a non-breaking space (U+00A0) stands where YAML needs a space: retype the spaces"
_CURLY = "curly quotes are not quotes in YAML: retype them as \" or '"
_CURLY_QUOTES = "\u201c\u201d\u201e\u2018\u2019"

_CAUSES = (
    (r"^[ -]*\t", _TAB),
    (r"^\s*\{%|(^|[:\[,-])\s*\{\{", _TEMPLATE),
    (r"^[ -]*\xa0|:\xa0", _NO_BREAK),
    (rf"(^|[:\[,-])\s*[{_CURLY_QUOTES}]", _CURLY),
    (r"^(<{7}|={7}|>{7})( |$)", "holds a merge conflict: resolve it"),
    (r"^```", "holds a Markdown code fence: remove the line"),
)
_LEFT_OPEN = "flow (sequence|mapping)|simple key|end of stream|indicator while"
_INDENT = "line it up with its neighbours, and look for a stray quote"
_REMEDIES = {
    "mapping values are not allowed": "check the indentation, and quote a value that holds ': '",
    "expected ':'": "write key: value, with a space after the colon",
    "escape": "double the backslash, or use single quotes",
    "hex": "double the backslash, or use single quotes",
    "quoted scalar": "close the quote",
    "flow sequence": "close the [ and put commas between its items",
    "flow mapping": "close the { and put commas between its items",
    "cannot start any token": "put the value in quotes",
    "document start": "put a line with --- between documents",
}


def build_yaml(text: str, builder: TreeBuilder) -> None:
    """Raises Unreadable at the first error that hides the rest."""
    if len(text) > MAX_VALUES:
        _count_values(text)
    try:
        for event in yaml.parse(text, _LOADER):
            _apply(event, builder)
    except (yaml.YAMLError, Unreadable) as error:
        raise _explain(error, text) from None


def _count_values(text: str) -> None:
    """Counting costs a fraction of building. Any other error is left for the building to find."""
    values = depth = 0
    with suppress(yaml.YAMLError):
        for event in iter(_LOADER(text).get_event, None):
            kind = type(event)
            if kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
                depth -= 1
            elif kind is yaml.ScalarEvent or isinstance(event, yaml.NodeEvent):
                values += 1
                if kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                    depth += 1
                if values > MAX_VALUES:
                    raise too_many_values(event.start_mark.line + 1)
                if depth > MAX_DEPTH:
                    return


def resolve(text: str) -> Scalar:
    """What a scalar without quotes means to kubectl.

    That is YAML 1.1 without timestamps, base-60 numbers and `=`, and with `1e-3` and `0o644`.
    """
    if text in _KEYWORDS:
        return _KEYWORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    if _NOT_FINITE.fullmatch(text):
        return float(text.replace(".", ""))
    digits = text.replace("_", "")
    if _OCTAL.fullmatch(digits):
        return int(digits, 8)
    if _INTEGER.fullmatch(digits):
        return int(digits, 0)
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        # kubectl sends 2.0 as 2.
        return int(number) if number.is_integer() and abs(number) < 2**63 else number
    return text


def _apply(event: Any, builder: TreeBuilder) -> None:
    line = event.start_mark.line + 1
    if isinstance(event, yaml.ScalarEvent) and (event.tag is not None or event.style):
        builder.scalar(_tagged(event.value, event.tag, line, builder), line, event.anchor)
    elif isinstance(event, yaml.ScalarEvent):
        text = event.value
        value = resolve(text)
        if isinstance(value, float) and not math.isfinite(value):
            builder.report(line, f'Kubernetes has no number {text}: write "{text}"')
            value = text
        if not text.isascii():
            _check_pasted_text(text, line, builder)
        builder.scalar(value, line, event.anchor, text)
    elif isinstance(event, yaml.CollectionStartEvent):
        if event.tag not in _COLLECTION_TAGS:
            builder.report(line, _unknown_tag(str(event.tag)))
        builder.open({} if isinstance(event, yaml.MappingStartEvent) else [], line, event.anchor)
    elif isinstance(event, yaml.CollectionEndEvent):
        builder.close()
    elif isinstance(event, yaml.AliasEvent):
        builder.alias(str(event.anchor), line)


def _tagged(text: str, tag: str | None, line: int, builder: TreeBuilder) -> Scalar:
    if tag is None or tag in _TEXT_TAGS:
        return text
    if tag == f"{_STANDARD}binary":
        try:
            return base64.b64decode(text).decode()
        except ValueError:
            builder.report(line, "is not UTF-8 text in base64: remove !!binary")
    elif tag in _TYPED_TAGS:
        value = resolve(text)
        finite = not isinstance(value, float) or math.isfinite(value)
        if finite and type(value) in _TYPED_TAGS[tag]:
            return value
        builder.report(line, f"does not fit its tag {_short(tag)}: remove the tag")
    else:
        builder.report(line, _unknown_tag(tag))
    return text


def _unknown_tag(tag: str) -> str:
    return f"unknown tag {_short(tag)}: remove it, or put the whole value in quotes"


def _short(tag: str) -> str:
    return tag.replace(_STANDARD, "!!")


def _explain(error: yaml.YAMLError | Unreadable, text: str) -> Unreadable:
    """Names the likely cause, which the parser's own message seldom does."""
    if isinstance(error, Unreadable):
        return _known_cause(text, [error.line or 1]) or error
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return Unreadable(None, f"is not valid YAML: {' '.join(str(error).split())}")
    line = error.problem_mark.line + 1
    start = error.context_mark.line + 1 if error.context_mark else line
    reason = f"{error.problem} {error.context or ''}".strip()
    if "nesting depth" in reason:  # libyaml looks ahead, and may meet its own limit first
        return Unreadable(line, TOO_DEEP)
    remedy = next((fix for sign, fix in _REMEDIES.items() if sign in reason), _INDENT)
    # What is left open is noticed only later, so its start is the line to look at.
    blamed = start if re.search(_LEFT_OPEN, reason) and "block" not in reason else line
    known = _known_cause(text, [line, blamed, line - 1])
    return known or Unreadable(blamed, f"is not valid YAML ({reason}): {remedy}")


def _check_pasted_text(scalar: str, line: int, builder: TreeBuilder) -> None:
    """Text from a web page or a word processor can parse well and mean something else."""
    if scalar.startswith(("\xa0", "-\xa0")) or re.match(r"[\w./-]+:\xa0", scalar):
        raise Unreadable(line, _NO_BREAK)
    if scalar.endswith("\xa0"):
        builder.report(line, "ends in a non-breaking space (U+00A0): remove it", warning=True)
    elif scalar[0] in _CURLY_QUOTES and scalar[-1] in _CURLY_QUOTES:
        builder.report(line, _CURLY, warning=True)


def _known_cause(text: str, suspects: list[int]) -> Unreadable | None:
    lines = text.split("\n")
    for number in suspects:
        if 1 <= number <= len(lines):
            for pattern, message in _CAUSES:
                if re.search(pattern, lines[number - 1][:1000]):
                    return Unreadable(number, message)
    return None
