"""Reads YAML from the parser's events, since PyYAML's own composer recurses without a limit."""

import base64
import math
from typing import Any

import yaml

from oarlock.manifest.diagnosis import check_pasted_text, explain
from oarlock.manifest.scalars import resolve
from oarlock.manifest.tree import Scalar, TreeBuilder, Unreadable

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


def build_yaml(text: str, builder: TreeBuilder) -> None:
    """Raises Unreadable at the first fault that hides the rest."""
    try:
        for event in yaml.parse(text, _LOADER):
            _apply(event, builder)
    except (yaml.YAMLError, Unreadable) as error:
        raise explain(error, text) from None


def _apply(event: Any, builder: TreeBuilder) -> None:
    line = event.start_mark.line + 1
    if isinstance(event, yaml.ScalarEvent):
        if event.tag is None and not event.style:
            _plain_scalar(event.value, line, event.anchor, builder)
        else:
            builder.scalar(_tagged(event.value, event.tag, line, builder), line, event.anchor)
    elif isinstance(event, yaml.CollectionStartEvent):
        if event.tag not in _COLLECTION_TAGS:
            builder.report(line, _unknown_tag(event.tag))
        builder.open({} if isinstance(event, yaml.MappingStartEvent) else [], line, event.anchor)
    elif isinstance(event, yaml.CollectionEndEvent):
        builder.close()
    elif isinstance(event, yaml.AliasEvent):
        builder.alias(str(event.anchor), line)


def _plain_scalar(text: str, line: int, anchor: str | None, builder: TreeBuilder) -> None:
    value = resolve(text)
    if isinstance(value, float) and not math.isfinite(value):
        builder.report(line, f'Kubernetes has no number {text}: write "{text}"')
        value = text
    if not text.isascii():
        check_pasted_text(text, line, builder)
    builder.scalar(value, line, anchor, text)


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


def _unknown_tag(tag: str | None) -> str:
    return f"unknown tag {_short(str(tag))}: remove it, or put the whole value in quotes"


def _short(tag: str) -> str:
    return tag.replace(_STANDARD, "!!")
