"""How the probe gets into the command's Python processes, without changing their path.

Both ways put the probe's folder on the path, where its sitecustomize takes it off again. The file
oarlock.pth does so for one installation of Python, and PYTHONPATH for any. But scripts replace
that variable, and some ask whether it is set.
"""

from __future__ import annotations

import os
import re
import site
import sys
from contextlib import suppress

from . import processes

FOLDER = os.path.join(os.path.dirname(__file__), "probe")

_PTH = "oarlock.pth"
_ASKS_IF_SET = re.compile(r"\$\{PYTHONPATH:?(\+|[-=?][^}])|-[znv] +\"?\$?\{?PYTHONPATH")


def variables(argv: list[str], env: dict[str, str], in_container: bool) -> dict[str, str]:
    """What to add to `env`."""
    added = {"OARLOCK_PROBE_PATH": FOLDER}
    has_pth = _place_pth(in_container)
    if env.get("PYTHONPATH"):
        return {**added, "PYTHONPATH": FOLDER + os.pathsep + env["PYTHONPATH"]}
    script = processes.script_of(argv)
    runs_python = processes.is_python(argv)
    needs_none = has_pth and _is_ours(argv[0] if runs_python else "python", env)
    if _ASKS_IF_SET.search(script) or (needs_none and (runs_python or "PYTHONPATH" in script)):
        return added
    return {**added, "PYTHONPATH": FOLDER, "OARLOCK_NO_PYTHONPATH": "1"}


def _place_pth(in_container: bool) -> bool:
    """Whether the agent's own Python has the file. Only a container's own disk is written to."""
    prefix = os.path.dirname(os.path.dirname(sys.executable))
    folders = list(filter(os.path.isdir, site.getsitepackages([prefix])))
    if any(os.path.exists(os.path.join(folder, _PTH)) for folder in folders):
        return True
    if in_container and folders and os.stat(folders[0]).st_dev == os.stat("/").st_dev:
        with suppress(OSError):
            os.symlink(os.path.join(FOLDER, _PTH), os.path.join(folders[0], _PTH))
            return True
    return False


def _is_ours(program: str, env: dict[str, str]) -> bool:
    """Whether the program lies beside the agent's own Python."""
    paths = (os.path.join(folder, program) for folder in os.get_exec_path(env))
    found = program if "/" in program else next(filter(os.path.exists, paths), "")
    return os.path.dirname(os.path.abspath(found)) == os.path.dirname(sys.executable)
