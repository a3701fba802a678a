"""python -I -S start.py COMMAND...

Any Python can parse this file, so that one which is too old can say so.
"""

import importlib
import os
import sys

if __name__ == "__main__":
    parent, package = os.path.split(os.path.dirname(os.path.abspath(__file__)))
    sys.path.append(parent)
    if sys.hexversion < 0x03080000:
        sys.exit(importlib.import_module(package).TOO_OLD)
    importlib.import_module(package + ".supervisor").main(sys.argv[1:])
