"""The command reference, from the commands' own help."""

import inspect

from docs.sections.markdown import code, table
from oarlock.cli.app import COMMANDS, load_command


def reference():
    return "\n\n".join(_command(name, load_command(name)) for name in COMMANDS)


def _command(name, command):
    paragraphs = map(_paragraph, inspect.cleandoc(command.help).split("\n\n"))
    rows = [(_spelling(param), param.help) for param in command.params]
    return "\n\n".join([f"### {name}", *paragraphs, table(["Argument", "Meaning"], rows)])


def _paragraph(text):
    """Click marks a block that must not be wrapped with a backspace."""
    if not text.startswith("\b"):
        return text
    return "\n".join(["```sh", *map(str.strip, text.splitlines()[1:]), "```"])


def _spelling(parameter):
    if parameter.param_type_name == "argument":
        return code(f"{parameter.metavar}..." if parameter.nargs == -1 else parameter.metavar)
    value = "" if parameter.is_flag else parameter.metavar or _choices(parameter)
    *others, last = sorted(parameter.opts, key=len)
    return code(*others, f"{last} {value}".strip())


def _choices(parameter):
    return "|".join(parameter.type_descriptor.annotation)
