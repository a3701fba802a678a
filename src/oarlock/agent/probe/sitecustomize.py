"""Every Python under the agent imports this as it starts, so any version must be able to parse it.

It hides the image's own sitecustomize, and so runs that.
"""

import os
import sys


def _start():  # type: ignore[no-untyped-def]
    here = os.path.dirname(os.path.abspath(__file__))
    try:
        probe = __import__("oarlock_probe") if sys.hexversion >= 0x03080000 else None
    except Exception:
        probe = None
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    ours = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if getattr(error, "name", "sitecustomize") != "sitecustomize":
            raise
    finally:
        sys.modules.setdefault("sitecustomize", ours)
        if probe:
            probe.install()


_start()  # type: ignore[no-untyped-call]
