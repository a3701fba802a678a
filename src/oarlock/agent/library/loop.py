"""`oarlock.keep`, as a script sees it."""

from __future__ import annotations

import os
from typing import Any, Iterable, Iterator

from .keeping.errors import CannotKeep


class keep:
    """Keep a PyTorch loop's state, so that a restart goes on where training stopped.

    `things` are modules, optimizers, random generators, dictionaries, and whatever else has
    `state_dict` and `load_state_dict`. `loader` is read again and again, an epoch at a time.
    `folder` holds snapshots that outlive the pods. `name` tells a script's loops apart, such as
    its folds. `version` stands for the code and the arguments: snapshots of the same version are
    loaded, whatever has changed in those.
    """

    def __init__(
        self,
        *things: Any,
        loader: Iterable[Any] | None = None,
        folder: str | os.PathLike[str] | None = None,
        name: str = "",
        version: str | None = None,
    ) -> None:
        from .keeping.steps import Steps

        self._steps = Steps(
            things, loader, os.path.abspath(folder) if folder else None, name, version
        )
        self._used = False

    @property
    def epoch(self) -> int:
        """The pass over the loader that the latest batch came from, counted from 0."""
        return self._steps.epoch

    def steps(self, count: int, *, start: int = 0) -> Iterator[Any]:
        """Yield `(step, batch)` up to `count`, or only `step` if there is no loader.

        Every rank must take the same steps. `start` is the step of a checkpoint that the script
        has loaded itself, which wins if it is newer than what was kept. Raises `CannotKeep`.
        """
        if self._used:
            raise CannotKeep("steps() was called twice. Call oarlock.keep() again for each loop")
        self._used = True
        return self._steps.run(start, count)
