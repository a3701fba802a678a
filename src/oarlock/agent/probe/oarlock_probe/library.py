"""Supplies `oarlock` where the image has none, and joins Hugging Face's Trainer if the job asks."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_AGENT = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
_LIBRARY = os.path.join(_AGENT, "library", "__init__.py")
# The image's own `oarlock` may be of any age, so the Trainer gets the agent's under this name.
_PRIVATE_NAME = "oarlock_library"


def find_spec(probe: object, name: str, *where: Any) -> Any:
    """`name` is "oarlock" or "transformers.trainer"."""
    finders = (each for each in sys.meta_path if each is not probe and hasattr(each, "find_spec"))
    spec: Any = next(filter(None, (finder.find_spec(name, *where) for finder in finders)), None)
    if name != "oarlock":
        if spec and spec.loader:
            spec.loader = _TrainerLoader(spec.loader)
        return spec
    # A folder of that name with no __init__.py is no package. In a pod, /oarlock is one.
    return spec if spec and spec.origin else _library_as(name)


class _TrainerLoader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        import importlib.util

        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        try:
            sys.modules[_PRIVATE_NAME] = importlib.util.module_from_spec(_library_as(_PRIVATE_NAME))
            importlib.import_module(f"{_PRIVATE_NAME}.keeping.trainer").attach(module)
        except Exception as error:
            os.write(2, f"oarlock: this Trainer cannot be kept: {error!r}\n".encode())


def _library_as(name: str) -> Any:
    import importlib.util

    return importlib.util.spec_from_file_location(name, _LIBRARY)
