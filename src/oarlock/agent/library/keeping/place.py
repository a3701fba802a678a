"""The place in the data.

A loader with a `state_dict` knows its own. Any other begins its epoch again with the random streams
of that time, which gives the same shuffle, and goes forward to the place.
"""

from __future__ import annotations

import hashlib
from typing import Any, Iterator, Mapping, Sequence

import torch
from torch.utils import data

from . import streams
from .errors import CannotKeep
from .piece import as_bytes, to_buffer

# These draw all their random numbers before an epoch's first batch, or from a generator.
_SAMPLERS = (
    data.SequentialSampler,
    data.RandomSampler,
    data.SubsetRandomSampler,
    data.WeightedRandomSampler,
    data.DistributedSampler,
)
_SAMPLED_BYTES = 1 << 16
_END = object()
_OTHER_DATA = (
    "the loader does not give the batches that it gave before the restart, so some may be "
    "skipped or seen twice. Seed its shuffle, and pass its generators to oarlock.keep"
)
_NEW_WORKERS = (
    "the loader's state_dict has no random streams of its workers, so any augmentation in "
    "them differs from that of an undisturbed run"
)


class Place:
    """`generators` are those that the script has passed. The loader's own are added."""

    def __init__(self, loader: Any, generators: Sequence[Any]) -> None:
        self._loader = loader
        found = (getattr(part, "generator", None) for part in _parts(loader))
        self.generators = [*generators, *filter(streams.is_generator, found)]
        self._stateful = hasattr(loader, "state_dict") and hasattr(loader, "load_state_dict")
        self._batches: Iterator[Any] | None = None
        self.epoch = self._taken = 0
        # As the epoch began: the streams, the loader's private ones, and a checksum of the batch.
        self._began: dict[str, Any] = {}
        self._private: dict[str, Any] | None = None
        self._is_watched = False

    def watch(self) -> None:
        """From now on, remember what `state` needs. Raises CannotKeep."""
        loader = self._loader
        if getattr(loader, "persistent_workers", False):
            raise CannotKeep(
                "the loader has persistent_workers, whose random streams no restart can bring "
                "back. Leave that option out"
            )
        if getattr(loader, "num_workers", 0) and not getattr(loader, "in_order", True):
            raise CannotKeep("the loader has in_order=False, so it has no place. Leave that out")
        self._is_watched = True
        if not (self._stateful or _draws_only_at_the_start(loader)):
            # Or the model's dropout would move the streams between its draws.
            self._private = streams.branch()

    def describe(self) -> object:
        """What must not change between attempts."""
        try:
            return len(self._loader), getattr(self._loader, "batch_size", None)
        except TypeError:
            return None

    def next(self) -> Any:
        if self._batches is None:
            return self._begin_epoch()
        if (batch := self._fetch()) is not _END:
            return batch
        self.epoch += 1
        return self._begin_epoch()

    def state(self) -> dict[str, Any]:
        state = {"epoch": self.epoch, "taken": self._taken, "began": self._began}
        return {**state, "loader": self._loader.state_dict()} if self._stateful else state

    def load(self, state: dict[str, Any]) -> str:
        """Returns why the batches to come may not be those of an undisturbed run."""
        self.epoch, began = state["epoch"], state["began"]
        if not state["taken"]:
            return ""
        streams.put(began["streams"], self.generators)
        if self._stateful:
            self._set_epoch()
            self._loader.load_state_dict(state["loader"])
            self._batches, self._taken, self._began = iter(self._loader), state["taken"], began
            return _NEW_WORKERS if getattr(self._loader, "num_workers", 0) else ""
        self._private = began["private"]
        self._begin_epoch()
        self._skip_to(state["taken"])
        is_same = (self._taken, self._began["first"]) == (state["taken"], began["first"])
        return "" if is_same else _OTHER_DATA

    def go_to(self, step: int) -> None:
        """For a script that has loaded its own checkpoint, which says nothing of the data."""
        if step and not self._stateful and self.describe() and len(self._loader):
            self.epoch, taken = divmod(step, len(self._loader))
            if taken:
                self._begin_epoch()
                self._skip_to(taken)

    def _begin_epoch(self) -> Any:
        if self._is_watched:
            self._began = {"streams": streams.get(self.generators), "private": self._private}
        self._set_epoch()
        self._batches, self._taken = None, 0
        if (batch := self._fetch()) is _END:
            raise ValueError(f"the loader gave no batch in epoch {self.epoch}")
        if self._is_watched:
            self._began["first"] = checksum(batch)
        return batch

    def _set_epoch(self) -> None:
        for part in _parts(self._loader):
            if callable(getattr(part, "set_epoch", None)):
                part.set_epoch(self.epoch)

    def _fetch(self) -> Any:
        if self._private:
            outer = streams.get(devices=False)
            streams.put(self._private)
        try:
            if self._batches is None:
                self._batches = iter(self._loader)
            batch = next(self._batches, _END)
        finally:
            if self._private:
                self._private = streams.get(devices=False)
                streams.put(outer)
        self._taken += batch is not _END
        return batch

    def _skip_to(self, taken: int) -> None:
        """Workers have streams of their own, which only loading the batches again can advance."""
        is_plain = type(self._loader) is data.DataLoader and not self._loader.num_workers
        indices = getattr(self._batches, "_sampler_iter", None)
        while self._taken < taken:
            if is_plain and indices and not self._private:
                if next(indices, _END) is _END:
                    return
                self._taken += 1
            elif self._fetch() is _END:
                return


def checksum(batch: Any) -> str:
    """Of the tensors, numbers and texts in a batch; of a large tensor, of its beginning."""
    digest = hashlib.blake2b(digest_size=8)
    pending = [batch]
    while pending:
        value = pending.pop()
        if isinstance(value, Mapping):
            pending += value.values()
        elif isinstance(value, (list, tuple)):
            pending += value
        elif type(value) is torch.Tensor and value.layout is torch.strided and not value.is_nested:
            sample = as_bytes(value.detach().flatten()[:_SAMPLED_BYTES])
            digest.update(to_buffer(sample))
        elif isinstance(value, (int, float, str, bytes)):
            digest.update(repr(value).encode(errors="replace"))
    return digest.hexdigest()


def _parts(loader: Any) -> list[Any]:
    loader = getattr(loader, "iterable", loader)  # Inside tqdm.
    batches = getattr(loader, "batch_sampler", None)
    samplers = getattr(loader, "sampler", None), batches, getattr(batches, "sampler", None)
    parts = loader, *samplers, getattr(loader, "dataset", None)
    return list({id(part): part for part in parts if part is not None}.values())


def _draws_only_at_the_start(loader: Any) -> bool:
    """Whether the order of an epoch is fixed once its first batch has come."""
    if isinstance(loader, (list, tuple, range, torch.Tensor)):
        return True
    if type(loader) is not data.DataLoader:
        return False
    if isinstance(loader.dataset, data.IterableDataset):
        return bool(loader.num_workers)
    batches = loader.batch_sampler
    if batches is not None and type(batches) is not data.BatchSampler:
        return False
    return type(loader.sampler if batches is None else batches.sampler) in _SAMPLERS
