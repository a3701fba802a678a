"""A piece of a snapshot, and the one pass that copies it, sums it and looks for NaN."""

from __future__ import annotations

import cmath
import ctypes
import hashlib
import json
import math
from typing import Any, NamedTuple

import torch

_ALIGNMENT = 64
# A checksum hashes the sum of each block: a hash of every byte would take ten times the copy.
_BLOCK = 4096
# For each thread, so that a chunk is still in the cache when it is summed.
_CHUNK = 1 << 21
_REAL = (torch.float16, torch.bfloat16, torch.float32, torch.float64)
_FLOATING = (*_REAL, torch.complex64, torch.complex128)


class Piece(NamedTuple):
    # JSON, as `outline` writes it.
    outline: str
    tensors: list[Any]

    @property
    def size(self) -> int:
        """The bytes that its tensors take in a buffer."""
        return sum(_aligned(each.numel() * each.element_size()) for each in self.tensors)

    def matches_outline(self) -> bool:
        listed = [(getattr(torch, n), tuple(s)) for n, s in json.loads(self.outline)["tensors"]]
        return listed == [(each.dtype, tuple(each.shape)) for each in self.tensors]


class Scan(NamedTuple):
    digest: str
    # The positions of the tensors that hold a NaN or an infinity.
    not_finite: list[int]


def lay_out(outline: str, buffer: Any) -> Piece:
    """The piece whose tensors lie one after another in a tensor of bytes."""
    tensors, offset = [], 0
    for name, shape in json.loads(outline)["tensors"]:
        dtype = getattr(torch, name)
        size = math.prod(shape) * torch.empty(0, dtype=dtype, device="cpu").element_size()
        tensors.append(buffer[offset : offset + size].view(dtype).view(shape))
        offset += _aligned(size)
    return Piece(outline, tensors)


def scan(piece: Piece, into: Any = None, finite: bool = False) -> Scan:
    """Take the checksum. On the way, copy `into` a tensor of bytes, and see if all is `finite`."""
    digest = hashlib.blake2b(piece.outline.encode(), digest_size=12)
    chunk_size = _CHUNK * torch.get_num_threads()
    not_finite, offset = [], 0
    for position, tensor in enumerate(piece.tensors):
        size = tensor.numel() * tensor.element_size()
        target = None if into is None else into[offset : offset + size]
        offset += _aligned(size)
        if target is not None and not (tensor.is_cpu and tensor.is_contiguous()):
            target.view(tensor.dtype).view(tensor.shape).copy_(tensor)
            source, target = target, None
        else:
            source = as_bytes(tensor)
        is_finite = True
        for start in range(0, size, chunk_size):
            chunk = source[start : start + chunk_size]
            if target is not None:
                target[start : start + chunk_size].copy_(chunk)
            _add(digest, chunk)
            if finite and is_finite and tensor.dtype in _FLOATING:
                is_finite = all_finite(chunk.view(tensor.dtype))
        if not is_finite:
            not_finite.append(position)
    return Scan(digest.hexdigest(), not_finite)


def all_finite(tensor: Any) -> bool:
    """A sum is quick, and is finite only if every term is. But it can overflow."""
    return cmath.isfinite(tensor.sum().item()) or bool(tensor.isfinite().all())


def as_bytes(tensor: Any) -> Any:
    """A flat tensor of bytes on the CPU, which is a view wherever it can be."""
    # The stride of a single element may be anything, which `view` refuses.
    flat = tensor.cpu().contiguous().as_strided([tensor.numel()], [1])
    return flat.view(torch.uint8)


def to_buffer(tensor: Any) -> memoryview:
    """The memory of a contiguous tensor on the CPU, valid while the tensor lives."""
    size = tensor.numel() * tensor.element_size()
    return memoryview((ctypes.c_char * size).from_address(tensor.data_ptr()) if size else b"")


def from_buffer(data: Any) -> Any:
    """A tensor of bytes over a writable buffer."""
    if not len(data):
        return torch.empty(0, dtype=torch.uint8, device="cpu")
    return torch.frombuffer(data, dtype=torch.uint8)


def _add(digest: Any, chunk: Any) -> None:
    size = chunk.numel()
    whole = size // _BLOCK * _BLOCK
    if whole:
        blocks = chunk[:whole].clone() if chunk.storage_offset() % 8 else chunk[:whole]
        sums = blocks.view(torch.int64).view(-1, _BLOCK // 8).sum(1)
        digest.update(ctypes.string_at(sums.data_ptr(), whole // _BLOCK * 8))
    digest.update(ctypes.string_at(chunk.data_ptr() + whole, size - whole))


def _aligned(size: int) -> int:
    return -(-size // _ALIGNMENT) * _ALIGNMENT
