"""The Python API's reference, from its signatures and docstrings."""

import dataclasses
import inspect

import oarlock
from docs.sections.markdown import code


def reference():
    members = [getattr(oarlock, name) for name in oarlock.__all__ if name != "__version__"]
    members.sort(key=lambda each: (inspect.isclass(each), _is_error(each)))
    return "\n\n".join(
        _class(each) if inspect.isclass(each) else _function(each) for each in members
    )


def _is_error(member):
    return inspect.isclass(member) and issubclass(member, Exception)


def _function(function):
    return f"### {code(_call(function))}\n\n{inspect.getdoc(function)}"


def _class(cls):
    parts = [f"### {code(cls.__name__)}", inspect.getdoc(cls)]
    public = {name: each for name, each in vars(cls).items() if not name.startswith("_")}
    fields = (
        [each.name for each in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    )
    fields += [name for name, each in public.items() if isinstance(each, property)]
    if fields:
        parts.append(f"Attributes: {code(*fields)}.")
    methods = [
        f"- {code(_call(each))} {' '.join((each.__doc__ or '').split())}".rstrip()
        for each in public.values()
        if inspect.isfunction(each)
    ]
    return "\n\n".join(filter(None, [*parts, "\n".join(methods)]))


def _call(function):
    """Without annotations, which an editor shows better."""
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    spelled = str(inspect.Signature(parameters)).replace("<built-in function print>", "print")
    return function.__name__ + spelled
