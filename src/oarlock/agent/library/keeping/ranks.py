"""The other ranks, over a gloo group that is keeping's own. A lone process is one rank."""

from __future__ import annotations

import json
import weakref
from contextlib import suppress
from datetime import timedelta
from typing import Any, Sequence

import torch
import torch.distributed as dist

from .piece import from_buffer, to_buffer

# Most messages fit, and then take one collective.
_SHORT = 512
_MAX_SEND = 1 << 28
_MIN_TIMEOUT = timedelta(minutes=10)

# For each default group, ours. PyTorch owns both, so that `destroy_process_group` ends them.
_groups: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()


class Ranks:
    def __init__(self) -> None:
        joined = dist.is_available() and dist.is_initialized()
        self.rank: int = dist.get_rank() if joined else 0
        self.count: int = dist.get_world_size() if joined else 1
        self._group: Any = _own_group() if self.count > 1 else None

    def highest(self, values: Sequence[float]) -> list[float]:
        """For each position, the highest value that any rank gives."""
        if not self._group:
            return list(values)
        tensor = torch.tensor(values, dtype=torch.float64, device="cpu")
        dist.all_reduce(tensor, dist.ReduceOp.MAX, self._group())
        return list(tensor.tolist())

    def gather(self, value: Any) -> list[Any]:
        """Every rank's value, as JSON carries it."""
        data = json.dumps(value).encode()
        if not self._group:
            return [json.loads(data)]
        heads = self._gather(len(data).to_bytes(8, "little") + data[:_SHORT], 8 + _SHORT)
        longest = max(int.from_bytes(head[:8], "little") for head in heads)
        whole = self._gather(data, longest) if longest > _SHORT else [head[8:] for head in heads]
        return [json.loads(each) for each in whole]

    def share(self, value: Any) -> Any:
        """The value that one rank gives, while the others give None."""
        data = b"" if value is None else json.dumps(value).encode()
        if not self._group:
            return json.loads(data)
        size, source = map(int, self.highest([len(data), self.rank if data else 0]))
        tensor = from_buffer(bytearray(data.ljust(size)))
        dist.broadcast(tensor, source, self._group())
        return json.loads(bytes(to_buffer(tensor)))

    def exchange(self, transfers: Sequence[tuple[int, int, Any]]) -> None:
        """Send or receive each tensor of bytes, given with its source and its target.

        Two ranks must list what passes between them in the same order.
        """
        pending = []
        for source, target, data in transfers:
            start, peer = (dist.isend, target) if source == self.rank else (dist.irecv, source)
            pending += [start(part, peer, self._group()) for part in data.split(_MAX_SEND)]
        for work in pending:
            work.wait()

    def _gather(self, data: bytes, size: int) -> list[bytes]:
        every = [from_buffer(bytearray(size)) for _ in range(self.count)]
        dist.all_gather(every, from_buffer(bytearray(data.ljust(size))), self._group())
        return [bytes(to_buffer(each)) for each in every]


def mirrors(nodes: Sequence[str], pods: Sequence[str]) -> list[int | None]:
    """For each rank, the one that holds its mirror: on another node, or else in another pod."""
    places = nodes if len(set(nodes)) > 1 else pods
    members: dict[str, list[int]] = {}
    for rank, place in enumerate(places):
        members.setdefault(place, []).append(rank)
    groups = list(members.values())
    found: list[int | None] = [None] * len(places)
    if len(groups) > 1:
        for group, following in zip(groups, [*groups[1:], groups[0]]):
            for position, rank in enumerate(group):
                found[rank] = following[position % len(following)]
    return found


def _own_group() -> Any:
    world = dist.group.WORLD
    if world not in _groups:
        # A rank waits here for a slow peer, as it would have in the script's next collective.
        timeouts = [_MIN_TIMEOUT]
        with suppress(Exception):
            timeouts += [world._get_backend(d).options._timeout for d in world._device_types]
        _groups[world] = weakref.ref(dist.new_group(backend="gloo", timeout=max(timeouts)))
    return _groups[world]
