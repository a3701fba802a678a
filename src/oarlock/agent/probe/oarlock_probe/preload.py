"""Parks an interpreter that has done the next attempt's imports. The script has not begun.

The result must be that of a cold start. So a cold interpreter tells the agent what its script
changed before those imports, and a parked one what the imports change by themselves.
"""

from __future__ import annotations

import os
import sys
from _frozen_importlib_external import PathFinder

from . import TYPE_CHECKING, Probe

if TYPE_CHECKING:
    from typing import Any, NoReturn


class _Variables(dict):  # type: ignore[type-arg]
    """Stands in for the store behind os.environ, and notes the names that are looked up."""

    read: set[bytes]

    def __getitem__(self, name: bytes) -> Any:
        self.read.add(name)
        return super().__getitem__(name)


def begin(probe: Probe, modules: list[str]) -> None:
    start = _surroundings()
    if descriptor := os.environ.pop("OARLOCK_PARK", None):
        try:
            _park(probe, modules, int(descriptor))
        except BaseException:
            os._exit(1)
        return

    def note_changes(name: str) -> None:
        # The script's own folder has joined the path since.
        if name in modules and (changed := _changes(start, _surroundings(skip=_has_own_folder()))):
            probe.send({"changed": dict.fromkeys(changed, name)})

    probe.on_import.append(note_changes)


def _park(probe: Probe, modules: list[str], descriptor: int) -> None:
    given, start = dict(os.environ), _surroundings()
    imported: set[str] = set()
    probe.on_import.append(imported.add)
    environ: Any = os.environ
    variables = environ._data = _Variables(environ._data)
    variables.read = set()
    for name in modules:
        __import__(name)
    read = set(map(os.fsdecode, variables.read))
    environ._data = dict(variables.items())
    probe.on_import.remove(imported.add)
    said = {"changes": _changes(start, _surroundings()), "shadowed": _shadowed(imported)}
    is_torchrun = sys.argv[0].endswith("torchrun") or "torch.distributed.run" in _command_line()[:3]
    probe.send({"parked": {**said, "workers": _park_workers() if is_torchrun else 0}})

    with open(descriptor, "rb") as pipe:
        entries = os.fsdecode(pipe.read()).split("\0")[:-1]
    if not entries:
        os._exit(0)
    env = dict(entry.split("=", 1) for entry in entries)
    late = {name: value for name, value in env.items() if given.get(name) != value}
    if needed := sorted(read & late.keys()):
        probe.send({"late": needed[0]})
        _start_cold(env)
    os.environ.update(late)


def _start_cold(env: dict[str, str]) -> NoReturn:
    os.execve(sys.executable, _command_line(), env)


def _command_line() -> list[str]:
    with open("/proc/self/cmdline", "rb") as file:
        return os.fsdecode(file.read()).split("\0")[:-1]


def _surroundings(skip: int = 0) -> dict[str, object]:
    """What an import may depend on, under the names that a message gives."""
    return {
        **os.environ,
        "sys.path": sys.path[skip:],
        "sys.meta_path": list(sys.meta_path),
        "the working directory": os.getcwd(),
    }


def _changes(before: dict[str, object], after: dict[str, object]) -> list[str]:
    names = (before.keys() | after.keys()) - {"OARLOCK_PARK"}
    return sorted(name for name in names if before.get(name) != after.get(name))


def _has_own_folder() -> bool:
    return not (sys.flags.isolated or getattr(sys.flags, "safe_path", False))


def _shadowed(imported: set[str]) -> list[str]:
    """The modules that a cold start would take from the script's folder, not yet on the path."""
    script = sys.argv[0]
    folder = os.getcwd() if script in ("-c", "-m") else os.path.dirname(os.path.realpath(script))
    if folder in sys.path or not _has_own_folder():
        return []
    found = (PathFinder.find_spec(name, [folder]) for name in imported if "." not in name)
    # A mere folder, with no __init__.py, gives way to an installed package.
    return sorted(spec.name for spec in found if spec and spec.origin)


def _park_workers() -> int:
    """In a parked torchrun: park its trainers too, and hand them over when it would start them.

    Whatever torchrun does otherwise than foreseen, such as redirecting output, it does cold.
    """
    import subprocess

    try:
        run = __import__("torch.distributed.run", fromlist=["*"])
        handler = sys.modules["torch.distributed.elastic.multiprocessing.api"].SubprocessHandler
        start_cold = handler._popen
        options = run.parse_args(sys.argv[1:])
        config, program, arguments = run.config_from_args(options)
    except Exception:
        return 0
    argv, size, parked = [program, *arguments], config.nproc_per_node, []
    for local_rank in range(size if program == sys.executable else 0):
        theirs, ours = os.pipe()
        foreseen = {
            "LOCAL_RANK": local_rank,
            "LOCAL_WORLD_SIZE": size,
            "RANK": options.node_rank * size + local_rank,
            "WORLD_SIZE": config.max_nodes * size,
            "OARLOCK_PARK": theirs,
        }
        env = {**os.environ, **{name: str(value) for name, value in foreseen.items()}}
        worker = subprocess.Popen(argv, env=env, pass_fds=[theirs], start_new_session=True)
        parked.append((worker, ours))
        os.close(theirs)

    def start(self: Any, args: Any, env: dict[str, str]) -> Any:
        if parked:
            worker, pipe = parked.pop(0)
            with open(pipe, "wb") as wake:
                if list(args) == argv and not (self._stdout or self._stderr or worker.poll()):
                    wake.write(os.fsencode("".join(f"{name}={env[name]}\0" for name in env)))
                    return worker
        return start_cold(self, args, env)

    handler._popen = start
    return len(parked)
