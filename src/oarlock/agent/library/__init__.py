"""What a training script calls. Where the image has no Oarlock, this package is `oarlock`.

So it imports only the standard library of Python 3.8 and, once it is used, the program's own
PyTorch. It imports nothing from outside this folder.
"""

from .keeping.errors import CannotKeep
from .loop import keep
from .reporting import report

__all__ = ["CannotKeep", "keep", "report"]
