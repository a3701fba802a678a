"""The order in which DistributedDataParallel sums gradients.

It regroups them into new buckets after its first backward pass. With three ranks or more, that
changes how each sum rounds. So a restart replays the grouping, with gradients of zero.
"""

from __future__ import annotations

from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel

INEXACT = (
    "DistributedDataParallel sums in another order after this restart, "
    "so the weights may differ in their last bits from those of an undisturbed run"
)


def wrappers(module: Any) -> list[Any]:
    return [each for each in module.modules() if isinstance(each, DistributedDataParallel)]


def state(ddp: Any) -> dict[str, Any]:
    """A collective, if the next forward pass would have regrouped."""
    return {"buckets": _buckets(ddp), "syncs_buffers": ddp.require_forward_param_sync}


def load(ddp: Any, saved: dict[str, Any]) -> bool:
    """A collective, which leaves no gradients. Returns whether the buckets are as they were."""
    wanted = saved["buckets"]
    order = [ddp._module_parameters[int(index)] for index in wanted.replace(",", " ").split()]
    # A static graph counts the hooks of its first pass, and a sparse gradient cannot be faked.
    is_sparse = any(getattr(each, "sparse", False) is True for each in ddp.modules())
    can_replay = not (ddp.static_graph or is_sparse) and all(each.requires_grad for each in order)
    if order and can_replay and not _buckets(ddp):
        ddp.reducer.prepare_for_forward()
        ddp.reducer.prepare_for_backward([])
        for parameter in order:
            parameter.backward(torch.zeros_like(parameter))
        for parameter in order:
            parameter.grad = None
    ddp.require_forward_param_sync = saved["syncs_buffers"]
    return bool(_buckets(ddp) == wanted)


def _buckets(ddp: Any) -> str:
    """Such as "3 2, 1 0". Empty until they have been regrouped."""
    if ddp.reducer._rebuild_buckets():
        ddp._has_rebuilt_buckets = True
    if not getattr(ddp, "_has_rebuilt_buckets", False):
        return ""
    if not hasattr(ddp, "_oarlock_buckets"):
        numbers = {id(each): n for n, each in enumerate(ddp._module_parameters)}
        ddp._oarlock_buckets = ", ".join(
            " ".join(str(numbers[id(parameter)]) for parameter in bucket.parameters())
            for bucket in ddp.reducer._get_zeros_like_grad_buckets()
        )
    return str(ddp._oarlock_buckets)
