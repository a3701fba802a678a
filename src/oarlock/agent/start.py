"""python -I -S start.py COMMAND...

Any Python can parse this file, so that one which cannot run the agent can say so.
"""

import importlib
import os
import sys

if __name__ == "__main__":
    parent, package = os.path.split(os.path.dirname(os.path.abspath(__file__)))
    sys.path.append(parent)
    unfit = importlib.import_module(package).UNFIT
    if sys.hexversion < 0x03080000:
        sys.exit(unfit)
    try:
        supervisor = importlib.import_module(package + ".supervisor").Supervisor(sys.argv[1:])
    except Exception as error:
        sys.exit(unfit + ", with all of its standard library: " + repr(error))
    supervisor.run()
