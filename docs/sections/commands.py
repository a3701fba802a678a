"""The command reference, from the commands' own help."""

import inspect

from docs.sections.markdown import bullets, code
from oarlock.cli.app import COMMANDS, load_command


def reference():
    """Flags that several commands share are listed once, and each command links to them."""
    commands = {name: load_command(name) for name in COMMANDS}
    flags = {name: list(map(_described, command.params)) for name, command in commands.items()}
    shared = {
        "Job flags": [flag for flag in flags["run"] if flag in flags["submit"]],
        "Cluster flags": [flag for flag in flags["get"] if flag in flags["logs"]],
    }
    sections = [f"## {title}\n\n{bullets(group)}" for title, group in shared.items()]
    sections += [_command(name, commands[name].help, flags[name], shared) for name in commands]
    return "\n\n".join(sections)


def _command(name, help_text, flags, shared):
    links = []
    for title, group in shared.items():
        if set(group) <= set(flags):
            flags = [flag for flag in flags if flag not in group]
            links.append(f"[{title}](#{title.lower().replace(' ', '-')})")
    paragraphs = map(_paragraph, inspect.cleandoc(help_text).split("\n\n"))
    return "\n\n".join([f"## {name}", *paragraphs, bullets([*flags, *links])])


def _described(parameter):
    return f"{_spelling(parameter)}: {parameter.help}"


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
    return code(*others, f"{last} {value}".strip(), *getattr(parameter, "secondary_opts", ()))


def _choices(parameter):
    return "|".join(parameter.type_descriptor.annotation)
