"""python forks.py MODULE...: imports those once, and forks a process for each line that it reads.

A start then takes milliseconds, and not the seconds of importing PyTorch.
"""

import gc
import importlib
import json
import os
import runpy
import sys
import threading
import traceback
from pathlib import Path


def mark_phases():
    """Have each rank say in a file what it is doing, so that a fault can aim at that."""
    from oarlock.agent.library.keeping.keeper import Keeper

    def marking(method, phase, after):
        def marked(*args):
            path = f"{os.environ['PHASES']}/{os.environ.get('RANK', 0)}"
            descriptor = os.open(path, os.O_WRONLY | os.O_CREAT)
            os.pwrite(descriptor, f"{phase:8}{os.getpid():8}".encode(), 0)
            result = method(*args)
            os.pwrite(descriptor, f"{after:8}".encode(), 0)
            os.close(descriptor)
            return result

        return marked

    Keeper.restore = marking(Keeper.restore, "restore", "restore")
    Keeper.begin = marking(Keeper.begin, "restore", "step")
    Keeper._save = marking(Keeper._save, "save", "step")


def become(argv, env, log):
    os.setsid()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for number in (1, 2):
        os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    os.chdir(Path(log).parent)
    os.environ.update(env)
    sys.argv, code = argv, 0
    # As unseeded as a new interpreter.
    sys.modules["torch"].seed()
    sys.modules["numpy"].random.seed()
    try:
        if argv[0] == "torchrun":
            importlib.import_module("torch.distributed.run").main(argv[1:])
        else:
            runpy.run_path(argv[0], run_name="__main__")
    except SystemExit as error:
        code = error.code or 0
    except BaseException:
        traceback.print_exc()
        code = 1
    for thread in threading.enumerate():
        if thread.name == "oarlock-keep":
            thread.join()
    sys.stdout.flush()
    os._exit(code)


def main():
    for name in sys.argv[1:]:
        module, _, attribute = name.partition(":")
        getattr(importlib.import_module(module), attribute, None)
    mark_phases()
    if "transformers.trainer" in sys.modules:
        from oarlock.agent.library.keeping import trainer

        trainer.attach(sys.modules["transformers.trainer"])
    gc.freeze()
    for request in map(json.loads, sys.stdin):
        if "poll" in request:
            pid, status = os.waitpid(request["poll"], os.WNOHANG)
            answer = os.waitstatus_to_exitcode(status) if pid else None
        elif not (answer := os.fork()):
            become(**request)
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main()
