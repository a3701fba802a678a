"""Every Python under the agent imports this as it starts, so any version must be able to parse it.

It takes its folder off the path again. It hides the image's own sitecustomize, and so runs that.
"""

import os
import sys


def _restore_path(here):  # type: ignore[no-untyped-def]
    """A script that extends an unset PYTHONPATH leaves an empty entry: the working directory."""
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    extended = "OARLOCK_NO_PYTHONPATH" in os.environ and here in entries and entries != [here]
    if extended and not sys.flags.ignore_environment and os.getcwd() not in sys.path:
        # The first may be that of oarlock.pth.
        sys.path[len(sys.path) - 1 - sys.path[::-1].index(here)] = os.getcwd()
    sys.path[:] = [entry for entry in sys.path if entry != here]
    sys.path_importer_cache.pop(here, None)


def _start():  # type: ignore[no-untyped-def]
    try:
        probe = __import__("oarlock_probe") if sys.hexversion >= 0x03080000 else None
    except Exception:
        probe = None
    _restore_path(os.path.dirname(os.path.abspath(__file__)))  # type: ignore[no-untyped-call]
    # Python 2 would clear a module that nothing refers to.
    ours = sys.modules.pop("sitecustomize")  # noqa: F841
    try:
        __import__("sitecustomize")  # If there is none, `site` expects the error.
    finally:
        if probe:
            probe.install()


_start()  # type: ignore[no-untyped-call]
