"""A state as tensors and an outline in JSON, so that reading one runs no code.

In an outline, a number, a text, a truth value and null stand for themselves. Everything else is a
list that begins with a tag, such as ["tuple", [1, 2]] or ["tensor", 7, null, null].
"""

from __future__ import annotations

import json
import sys
from collections import Counter, OrderedDict, deque
from typing import Any, NamedTuple, Sequence

import torch

from .errors import CannotKeep
from .piece import Piece, from_buffer, to_buffer

_SCALARS = (type(None), bool, int, float, str)
_SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "size": torch.Size}
_MAPPINGS: dict[str, Any] = {"dict": dict, "ordered": OrderedDict, "counter": Counter}
_TAGS = {kind: tag for tag, kind in (*_SEQUENCES.items(), *_MAPPINGS.items())}


class Borrowed(NamedTuple):
    """A tensor whose reader copies it at once, and so can be given a view of the snapshot."""

    tensor: Any


class Encoder:
    """`layouts` are the meshes and placements that a sharded tensor may have."""

    def __init__(self, layouts: Sequence[Any] = (), devices: bool = True) -> None:
        self._layouts, self._devices = layouts, devices
        self._tensors: list[Any] = []
        self._seen: dict[object, int] = {}
        # Where each tensor is in the state, such as "model.0.weight".
        self.paths: list[str] = []

    def encode(self, state: Any) -> Piece:
        tree = self._node(state, "")
        table = [(str(each.dtype).rpartition(".")[2], each.shape) for each in self._tensors]
        return Piece(json.dumps({"state": tree, "tensors": table}), self._tensors)

    def _node(self, value: Any, path: str) -> Any:
        kind = type(value)
        if kind in _SCALARS:
            return value
        if kind is Borrowed:
            return self._tensor(value.tensor, path, borrowed=True)
        if isinstance(value, torch.Tensor):
            return self._tensor(value, path)
        if (tag := _TAGS.get(kind)) in _MAPPINGS:
            pairs = value.items()
            return tag, [(self._node(k, path), self._node(v, f"{path}.{k}")) for k, v in pairs]
        if tag:
            return tag, [self._node(each, f"{path}.{n}") for n, each in enumerate(value)]
        if kind is deque:
            return "deque", self._node(list(value), path), value.maxlen
        if kind is bytes:
            return "bytes", self._place(from_buffer(bytearray(value)), path)
        if kind in (torch.dtype, torch.device):
            return kind.__name__, str(value)
        numpy: Any = sys.modules.get("numpy")
        is_numpy = numpy and (kind is numpy.ndarray or isinstance(value, numpy.generic))
        if is_numpy and value.dtype.kind in "biufc":
            data = self._place(from_buffer(bytearray(value.tobytes())), path)
            return "numpy", data, value.dtype.str, value.shape, kind is not numpy.ndarray
        raise CannotKeep(
            f"{path[1:]} is a {kind.__name__}, which PyTorch cannot load with weights_only. "
            "A state may hold tensors, arrays, numbers and texts, in lists and dictionaries"
        )

    def _tensor(self, tensor: Any, path: str, borrowed: bool = False) -> Any:
        tensor = tensor.detach()
        if is_sharded(tensor):
            if (layout := layout_of(tensor)) not in self._layouts:
                raise CannotKeep(f"{path[1:]} is sharded unlike any parameter that was passed")
            local = self._tensor(tensor.to_local(), path, borrowed)
            return "shard", local, self._layouts.index(layout), tensor.shape, tensor.stride()
        if tensor.is_sparse:
            parts = self._node([tensor._indices(), tensor._values()], path)
            return "sparse", parts, tensor.shape, tensor.is_coalesced()
        is_plain = type(tensor) is torch.Tensor and tensor.layout is torch.strided
        if not is_plain or tensor.is_quantized or tensor.is_meta:
            raise CannotKeep(f"{path[1:]} is no plain tensor, and so cannot be copied as one")
        position = self._place(tensor.resolve_conj().resolve_neg(), path)
        if borrowed:
            return "view", position
        # A fused optimizer needs its state in the memory format of its parameters.
        strides = (
            None if tensor.is_contiguous() else torch.empty_like(tensor, device="meta").stride()
        )
        return "tensor", position, strides, _device_of(tensor) if self._devices else None

    def _place(self, tensor: Any, path: str) -> int:
        """Tied weights are stored once."""
        key = tensor.device, tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()
        if key not in self._seen:
            self._seen[key] = len(self._tensors)
            self._tensors.append(tensor)
            self.paths.append(path[1:])
        return self._seen[key]


def decode(piece: Piece, layouts: Sequence[Any] = (), plain: bool = False) -> Any:
    """The state that was encoded. A `plain` one is for a file: it holds the piece's own tensors,
    a shard as an ordinary tensor, and only what every PyTorch loads with `weights_only`."""

    def read(node: Any) -> Any:
        if not isinstance(node, list):
            return node
        tag, first, *rest = node
        if tag in _MAPPINGS:
            return (dict if plain else _MAPPINGS[tag])({read(k): read(v) for k, v in first})
        if tag in _SEQUENCES:
            return (tuple if plain and tag != "list" else _SEQUENCES[tag])(map(read, first))
        if tag == "view" or (plain and tag in ("tensor", "bytes", "numpy")):
            return piece.tensors[first]
        if plain:
            return read(first)
        if tag == "tensor":
            return _copy(piece.tensors[first], *rest)
        if tag == "shard":
            (mesh, placements), shape, stride = (
                layouts[rest[0]],
                torch.Size(rest[1]),
                tuple(rest[2]),
            )
            return _sharded_class().from_local(
                read(first), mesh, placements, run_check=False, shape=shape, stride=stride
            )
        if tag == "sparse":
            return torch.sparse_coo_tensor(*read(first), rest[0])._coalesced_(rest[1])
        if tag == "deque":
            return deque(read(first), rest[0])
        if tag == "bytes":
            return bytes(to_buffer(piece.tensors[first]))
        if tag == "numpy":
            data = bytearray(to_buffer(piece.tensors[first]))
            array = __import__("numpy").frombuffer(data, rest[0]).reshape(rest[1])
            return array[()] if rest[2] else array
        return torch.device(first) if tag == "device" else getattr(torch, first.split(".")[-1])

    return read(json.loads(piece.outline)["state"])


def is_sharded(tensor: Any) -> bool:
    return type(tensor).__name__ == "DTensor"


def layout_of(tensor: Any) -> tuple[Any, Any]:
    return tensor.device_mesh, tensor.placements


def _sharded_class() -> Any:
    module = sys.modules.get("torch.distributed.tensor")
    return getattr(module, "DTensor", None) or sys.modules["torch.distributed._tensor"].DTensor


def _device_of(tensor: Any) -> str | None:
    """The process's own device has no number here, since a restart may give it another."""
    if tensor.is_cpu:
        return None
    current = getattr(getattr(torch, tensor.device.type, None), "current_device", None)
    return str(
        tensor.device.type if current and current() == tensor.device.index else tensor.device
    )


def _copy(tensor: Any, strides: list[int] | None, device: str | None) -> Any:
    kind = {"dtype": tensor.dtype, "device": device or "cpu"}
    if strides is None:
        empty = torch.empty(tensor.shape, **kind)
    else:
        empty = torch.empty_strided(tensor.shape, strides, **kind)
    return empty.copy_(tensor)
