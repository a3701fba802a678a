"""What a command's function may do that Typer's may not: be async, and take a group of flags."""

import asyncio
import inspect
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from typing import Any

import typer

from oarlock.client.errors import JobArgumentError


def as_callback(command: Callable[..., Any]) -> Callable[..., None]:
    """A parameter whose type is a dataclass stands for its fields, each an optional flag."""
    groups: dict[str, Any] = {}
    flags = []
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            members = inspect.signature(groups[name]).parameters.values()
            flags += [member.replace(default=None) for member in members]
        else:
            flags.append(parameter)

    def callback(**given: object) -> None:
        for name, group in groups.items():
            given[name] = group(**{field.name: given.pop(field.name) for field in fields(group)})
        try:
            if work := command(**given):
                asyncio.run(work)
        except JobArgumentError as error:
            raise typer.BadParameter(str(error), param_hint="JOB") from None

    flags = [flag.replace(kind=flag.KEYWORD_ONLY) for flag in flags]
    callback.__doc__ = command.__doc__
    callback.__signature__ = inspect.Signature(flags)  # type: ignore[attr-defined]
    callback.__annotations__ = {flag.name: flag.annotation for flag in flags}
    return callback
