"""The Python API's reference, from its signatures and docstrings."""

import inspect
import re
import typing

import oarlock
from docs.sections.markdown import bullets, code
from oarlock.client.source.loading import Source


def reference():
    members = [getattr(oarlock, name) for name in oarlock.__all__ if name != "__version__"]
    members.sort(key=lambda member: (inspect.isclass(member), _is_error(member)))
    return "\n\n".join(
        _class(member) if inspect.isclass(member) else _function(member) for member in members
    )


def _is_error(member):
    return inspect.isclass(member) and issubclass(member, Exception)


def _function(function):
    heading = f"## {code(function.__name__)}"
    return f"{heading}\n\n```text\n{_signature(function, 80)}\n```\n\n{inspect.getdoc(function)}"


def _class(cls):
    public = {name: member for name, member in vars(cls).items() if not name.startswith("_")}
    types = typing.get_type_hints(cls) | {
        name: inspect.signature(member.fget).return_annotation
        for name, member in public.items()
        if isinstance(member, property)
    }
    attributes = bullets(code(f"{name}: {_type(each)}") for name, each in types.items())
    methods = bullets(
        f"{code(_signature(member))} {' '.join(member.__doc__.split())}"
        for member in public.values()
        if inspect.isfunction(member)
    )
    parts = [f"## {code(cls.__name__)}", inspect.getdoc(cls), attributes, methods]
    return "\n\n".join(filter(None, parts))


def _signature(function, width=None):
    """With a parameter on each line, if it is longer than `width`."""
    signature, parameters = inspect.signature(function), []
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in parameters:
            parameters.append("*")
        if parameter.kind is parameter.VAR_KEYWORD:
            name = f"**{name}"
        if name != "self":
            default = getattr(parameter.default, "__name__", repr(parameter.default))
            suffix = "" if parameter.default is parameter.empty else f" = {default}"
            parameters.append(f"{name}: {_type(parameter.annotation)}{suffix}")
    inside = ", ".join(parameters)
    if width and len(inside) > width:
        inside = "".join(f"\n    {parameter}," for parameter in parameters) + "\n"
    return f"{function.__name__}({inside}) -> {_type(signature.return_annotation)}"


def _type(annotation):
    """As the source writes it: without module names, and with `X | None` for Optional."""
    if isinstance(annotation, str):
        return annotation
    if typing.get_origin(annotation) is typing.Unpack:
        return f"Unpack[{typing.get_args(annotation)[0].__name__}]"
    text = inspect.formatannotation(annotation).replace(str(Source), "Source")
    return re.sub(r"^Optional\[(.*)\]$", r"\1 | None", re.sub(r"\b(\w+\.)+(?=\w)", "", text))
