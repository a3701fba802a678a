"""What the importable release shows a user, as JSON. It uses public names only.

record.py runs this file under the release that it records, and the tests call the same functions
under today's code. So it imports nothing from `tests`, whose helpers need today's modules.
"""

import dataclasses
import inspect
import io
import json
import re
import subprocess
import sys
from datetime import datetime
from importlib.metadata import entry_points
from pathlib import Path
from unittest.mock import patch

import oarlock

# These tell of the copy that is read, not of what was stored.
_NOT_STORED = ("manifest", "created_at", "AGE")


def command(*args, stdin="", with_stderr=False):
    """The output of an `oarlock` command that must succeed, run in this process."""
    (script,) = entry_points(group="console_scripts", name="oarlock")
    out, err = _stream(), _stream()
    with patch.multiple(sys, stdin=_stream(stdin), stdout=out, stderr=err):
        status = script.load()(list(map(str, args)))
    out, err = out.buffer.getvalue().decode(), err.buffer.getvalue().decode()
    assert status == 0, err
    return out + err if with_stderr else out


def _stream(text=""):
    return io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", write_through=True)


def commands():
    """Each command's flags, by command. A short flag maps to the long one that it stands for."""
    usage = command("--help")
    names = re.findall(r"^  (\S+)", usage.partition("Commands:")[2], re.M)
    return {"oarlock": _flags(usage)} | {name: _flags(_usage(name)) for name in names}


def _usage(name):
    if name == "operator":  # It takes the process over.
        return subprocess.check_output([sys.executable, "-m", "oarlock", name, "--help"], text=True)
    return command(name, "--help")


def _flags(usage):
    flags = {}
    for short, long in re.findall(r"^  (?:(-\w), )?(--[\w-]+)", usage, re.M):
        flags |= {long: long, short or long: long}
    return flags | {off: off for off in re.findall(r"^  --[\w-]+ / (--[\w-]+)", usage, re.M)}


def api():
    return {name: _describe(getattr(oarlock, name)) for name in oarlock.__all__}


def _describe(thing):
    if inspect.isfunction(thing):
        return {"parameters": _parameters(thing)}
    if not inspect.isclass(thing):
        return {"type": type(thing).__name__}
    members = {}
    for name, member in inspect.getmembers(thing):
        if not name.startswith("_") and not hasattr(Exception, name):
            members[name] = _describe(member) if inspect.isfunction(member) else {}
    if dataclasses.is_dataclass(thing):
        members |= {field.name: {} for field in dataclasses.fields(thing)}
    public = (*oarlock.__all__, "Exception")
    bases = {base.__name__: {} for base in thing.__mro__[1:] if base.__name__ in public}
    constructor = _parameters(thing.__init__) if inspect.isfunction(thing.__init__) else {}
    return {"bases": bases, "parameters": constructor, "members": members}


def _parameters(function):
    described = {}
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.name == "self" or parameter.name.startswith("_"):
            continue
        described[parameter.name] = facts = {}
        if parameter.kind is not parameter.KEYWORD_ONLY:
            facts["position"] = position
        if parameter.kind in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            facts["by name"] = True
        if parameter.default is not parameter.empty:
            facts["default"] = repr(parameter.default)
    return described


def cluster_job(kubeconfig, namespace, name):
    access = ("--kubeconfig", kubeconfig, "-n", namespace)
    job = oarlock.get(name, namespace=namespace, kubeconfig=kubeconfig)
    header, row = command("get", name, "-o", "wide", *access).splitlines()
    columns = re.finditer(r"(\S+) *", header.ljust(len(row)))
    return _plain(
        {
            "get": {column[1]: row[slice(*column.span())].strip() for column in columns},
            "why": json.loads(command("why", name, "-o", "json", *access)),
            "Job": {"kind": job.kind, "name": job.name, "namespace": job.namespace},
            "Job.status": job.status(),
            "Job.why": job.why(),
        }
    )


def evidence(*job):
    """What was kept of a job that hung and failed. `job` is its name and flags, or its folder."""
    return {
        "stacks": json.loads(command("stacks", *job, "-o", "json")),
        "logs": sorted(command("logs", *job).splitlines()),
    }


def run_folder(folder):
    run = oarlock.Run(Path(folder))
    return _plain(
        {
            "why": json.loads(command("why", folder, "-o", "json")),
            "logs": command("logs", folder).splitlines(),
            "Run.status": run.status(),
            "Run.why": run.why(),
            "Run.logs": list(run.logs()),
        }
    )


def _plain(value):
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        # Advice may be reworded, but must not go missing.
        return {
            key: bool(item) if key == "advice" else _plain(item)
            for key, item in value.items()
            if key not in _NOT_STORED
        }
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value.isoformat() if isinstance(value, datetime) else value


if __name__ == "__main__":
    json.dump(globals()[sys.argv[1]](*sys.argv[2:]), sys.stdout)
