"""The Trainer's place in its data.

Its own resume restores the random streams after it has fetched, and its loader fetches one batch
ahead. A collator that draws numbers, as a masked language model's does, then gives other batches.
So the epoch begins again here, and the last step's batches are fetched with the streams of then.
"""

from __future__ import annotations

import math
from typing import Any, Iterator

from torch.utils.data import IterableDataset

from . import streams

_END = object()
_PERSISTENT = (
    "dataloader_persistent_workers keeps random streams that no restart can bring back, "
    "so the weights will differ from those of an undisturbed run"
)
_SHORTER = "the data ended before the place that was kept, so it has changed since"


class TrainerPlace:
    """An iterator that stands in for the Trainer's own, and counts."""

    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer
        self._theirs: Any = None
        self._batches: Iterator[Any] = iter(())
        self._epoch = self._taken = 0
        self._was_loaded = False
        # The streams before the epoch's iterator was made, and before its first batch.
        self._before_epoch: dict[str, Any] = {}
        self._before_first: dict[str, Any] = {}
        # The batches taken before the last step's, and the streams then.
        self._before_last: tuple[int, dict[str, Any]] | None = None

    def __iter__(self) -> TrainerPlace:
        return self

    def __next__(self) -> Any:
        batch = next(self._batches)
        self._taken += 1
        return batch

    def expect_epoch(self) -> None:
        self._before_epoch = streams.get()

    def notice(self, batches: Any) -> None:
        """A new iterator of the Trainer's is a new epoch."""
        if batches is self._theirs:
            return
        if self._theirs is None:
            self._epoch, self._taken = self._as_the_trainer_resumes()
        else:
            self._epoch, self._taken = self._epoch + 1, 0
            if self._was_loaded:  # Of data with no length, the Trainer has lost count.
                self._set_epoch(self._loader)
        self._theirs = self._batches = batches
        self._before_first, self._before_last = streams.get(), None

    def for_step(self, remember: bool) -> TrainerPlace:
        """`remember` if a snapshot may follow this step."""
        self._before_last = (self._taken, streams.get()) if remember else None
        return self

    def state(self) -> dict[str, Any]:
        return {
            "epoch": self._epoch,
            "taken": self._taken,
            "before_epoch": self._before_epoch,
            "before_first": self._before_first,
            "before_last": self._before_last,
        }

    def load(self, state: dict[str, Any]) -> str:
        """Returns why the batches to come may not be those of an undisturbed run."""
        loader, self._epoch, self._was_loaded = self._loader, state["epoch"], True
        self._before_epoch, self._before_first = state["before_epoch"], state["before_first"]
        last, before_last = state["before_last"] or (0, None)
        self._taken = 0
        self._set_epoch(loader)
        # Workers have streams of their own, which only loading the batches again can advance.
        is_plain = not loader.num_workers and not isinstance(loader.dataset, IterableDataset)
        if is_plain and last > 1 and type(loader).__name__ == "DataLoaderShard":
            self._taken = last - 1
            loader = __import__("accelerate").skip_first_batches(loader, self._taken)
            self._set_epoch(loader)
        streams.put(self._before_epoch)
        self._batches = iter(loader)
        streams.put(self._before_first)
        while self._taken < state["taken"]:
            if before_last and self._taken == last:
                streams.put(before_last)
            if next(self, _END) is _END:
                return _SHORTER
        return _PERSISTENT if getattr(loader, "persistent_workers", False) else ""

    @property
    def _loader(self) -> Any:
        return self._trainer.callback_handler.train_dataloader

    def _set_epoch(self, loader: Any) -> None:
        inner = getattr(getattr(loader, "batch_sampler", None), "batch_sampler", None)
        for part in (loader, inner):
            if part is not None and hasattr(part, "set_epoch"):
                part.set_epoch(self._epoch)

    def _as_the_trainer_resumes(self) -> tuple[int, int]:
        """The epoch, and the batches that it skips, after a checkpoint of the script's own."""
        args, step = self._trainer.args, self._trainer.state.global_step
        try:
            per_epoch = math.ceil(len(self._loader) / args.gradient_accumulation_steps)
        except TypeError:
            per_epoch = self._trainer.state.max_steps
        epoch, steps = divmod(step, max(per_epoch, 1))
        return epoch, 0 if args.ignore_data_skip else steps * args.gradient_accumulation_steps
