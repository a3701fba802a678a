"""The `oarlock` command: arguments and output only.

`main` hands `oarlock operator` its arguments before it imports anything else of this package.
"""

import atexit
import gc
import sys
from collections.abc import Sequence


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        # Searching modules for garbage, as they load and at exit, is a fifth of a short command.
        gc.set_threshold(50_000)
        atexit.register(gc.freeze)
    args = list(sys.argv[1:] if argv is None else argv)
    if args[:1] == ["operator"]:
        # structlog imports Rich whenever it can, for tracebacks that the operator never draws.
        sys.modules.setdefault("rich", None)  # type: ignore[arg-type]
        from oarlock.operator.main import main as operate

        return operate(args[1:])

    from .app import invoke
    from .nonblocking import with_nonblocking_output
    from .streams import reopen_closed

    reopen_closed()
    if args[:1] == ["run"]:
        return with_nonblocking_output(lambda: invoke(args))
    return invoke(args)
