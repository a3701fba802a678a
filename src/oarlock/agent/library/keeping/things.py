"""What a loop has passed to `keep`: its state as pieces, and back."""

from __future__ import annotations

import re
from typing import Any, Iterator, Sequence

import torch
from torch import nn
from torch.optim import Optimizer

from . import buckets, streams
from .errors import CannotKeep
from .outline import Borrowed, is_sharded, layout_of

_SETTINGS = (bool, int, float, str)


class Things:
    def __init__(self, passed: Sequence[Any]) -> None:
        self.generators: list[Any] = []
        # By names such as "model", "optimizer" and "optimizer-2", which a file has too.
        self.modules: dict[str, Any] = {}
        self.optimizers: dict[str, Any] = {}
        self.others: dict[str, Any] = {}
        for position, thing in enumerate(passed, 1):
            if thing is not None:
                self._add(position, thing)
        self._wrappers = [ddp for each in self.modules.values() for ddp in buckets.wrappers(each)]
        self._sharded = [
            part
            for each in self.modules.values()
            for part in each.modules()
            if hasattr(part, "_get_fsdp_state")
        ]

    def parameters(self) -> Iterator[tuple[str, Any]]:
        for part in self._sharded:
            part.reshard()  # After a pass with no backward, the root's are still gathered.
        for name, module in self.modules.items():
            yield from ((f"{name}.{key}", each) for key, each in module.named_parameters())

    def layouts(self) -> list[Any]:
        sharded = (each for _, each in self.parameters() if is_sharded(each))
        return list(dict.fromkeys(map(layout_of, sharded)))

    def shape(self) -> object:
        def of(tensor: Any) -> object:
            if nn.parameter.is_lazy(tensor):
                return None
            sharding = (tensor.placements, tensor.device_mesh.shape) if is_sharded(tensor) else None
            return tensor.shape, tensor.dtype, sharding

        kinds = {name: type(each).__name__ for name, each in self._all().items()}
        return [(name, of(each)) for name, each in self.parameters()], kinds, len(self.generators)

    def settings(self) -> object:
        """Such as the learning rate, which a snapshot would overwrite if it had been changed."""
        schedulers = (each for name, each in self.others.items() if name.startswith("scheduler"))
        groups = [group for each in self.optimizers.values() for group in each.param_groups]
        return [
            {key: value for key, value in state.items() if isinstance(value, _SETTINGS)}
            for state in (*groups, *(each.state_dict() for each in schedulers))
        ]

    def is_settled(self) -> bool:
        """While FSDP2 accumulates without reducing, its gradients are not in `grad`."""
        for part in self._sharded:
            state = part._get_fsdp_state()
            groups = getattr(state, "_fsdp_param_groups", None) or [state._fsdp_param_group]
            for group in filter(None, groups):
                if not (group.reduce_grads and group.all_reduce_grads):
                    return False
                if getattr(group, "_partial_reduce_output", None) is not None:
                    return False
                for each in group.fsdp_params:
                    gathered = getattr(getattr(each, "_unsharded_param", None), "grad", None)
                    if gathered is not None or each.unsharded_accumulated_grad is not None:
                        return False
        return True

    def state(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """What DistributedDataParallel keeps equal on all ranks, and the rest."""
        shared: dict[str, Any] = {}
        own: dict[str, Any] = {"ddp": list(map(buckets.state, self._wrappers))}
        parameters = dict(self.parameters())
        replicas = {id(each) for ddp in self._wrappers for each in ddp._module_parameters}
        for name, module in self.modules.items():
            entries = module.state_dict(keep_vars=True)
            for key, value in entries.items():
                piece = shared if id(value) in replicas else own
                is_weight = isinstance(value, torch.Tensor) and not key.endswith("_extra_state")
                piece.setdefault(name, {})[key] = Borrowed(value) if is_weight else value
            own.setdefault("modes", {})[name] = "".join(
                ["t" if part.training else "e" for part in module.modules()]
                + ["t" if each.requires_grad else "f" for each in module.parameters()]
            )
            own.setdefault("unsaved_buffers", {})[name] = {
                f"{path}.{key}": part._buffers[key]
                for path, part in module.named_modules()
                for key in sorted(part._non_persistent_buffers_set & part._buffers.keys())
            }
        # Under `no_sync`, each rank has gradients of its own.
        are_reduced = all(ddp.require_forward_param_sync for ddp in self._wrappers)
        for name, parameter in parameters.items():
            if parameter.grad is not None:
                piece = shared if are_reduced and id(parameter) in replicas else own
                piece.setdefault("gradients", {})[name] = parameter.grad
        for name, optimizer in self.optimizers.items():
            if _is_zero(optimizer):
                own[name] = {**optimizer.optim.state_dict(), "outer": _groups_of(optimizer)}
            else:
                is_replica = all(id(each) in replicas for each in trained_by(optimizer))
                (shared if is_replica else own)[name] = optimizer.state_dict()
        for name, other in self.others.items():
            own[name] = other.state_dict() if hasattr(other, "state_dict") else other
        return shared, own

    def load_weights(self, shared: dict[str, Any], own: dict[str, Any]) -> bool:
        """Modules and optimizers. Returns whether gradients will be summed as they were."""
        for name, module in self.modules.items():
            modes = iter(own["modes"][name])
            for part in module.modules():
                part.training = next(modes) == "t"
            for parameter in module.parameters():
                parameter.requires_grad = next(modes) == "t"
        is_exact = all([buckets.load(*pair) for pair in zip(self._wrappers, own["ddp"])])  # noqa: C419
        for name, module in self.modules.items():
            _load_module(module, {**shared.get(name, {}), **own.get(name, {})})
            put_buffers(module, own["unsaved_buffers"][name])
        gradients = {**shared.get("gradients", {}), **own.get("gradients", {})}
        for name, parameter in self.parameters():
            gradient = gradients.get(name)
            parameter.grad = None if gradient is None else gradient.to(parameter.device)
        for name, optimizer in self.optimizers.items():
            saved = shared.get(name) or own[name]
            if _is_zero(optimizer):
                for group, outer in zip(optimizer.param_groups, saved.pop("outer")):
                    group.update(outer)
            _load_optimizer(optimizer.optim if _is_zero(optimizer) else optimizer, saved)
        return is_exact

    def load_others(self, own: dict[str, Any]) -> None:
        for name, other in self.others.items():
            if not hasattr(other, "load_state_dict"):
                other.clear()
                other.update(own[name])
            elif own[name] or name.partition("-")[0] != "scaler":  # One that is off has no state.
                other.load_state_dict(own[name])

    def _all(self) -> dict[str, Any]:
        return {**self.modules, **self.optimizers, **self.others}

    def _add(self, position: int, thing: Any) -> None:
        kind = type(thing).__name__
        if streams.is_generator(thing):
            self.generators.append(thing)
            return
        if isinstance(thing, nn.Module):
            table, name = self.modules, "model"
        elif isinstance(thing, Optimizer):
            table, name = self.optimizers, "optimizer"
        elif isinstance(thing, torch.utils.data.DataLoader):
            raise CannotKeep(f"argument {position} of oarlock.keep is a loader. Write loader=...")
        elif hasattr(thing, "state_dict") and hasattr(thing, "load_state_dict"):
            is_scheduler = isinstance(getattr(thing, "optimizer", None), Optimizer)
            named = "scaler" if kind.endswith("GradScaler") else "other"
            table, name = self.others, "scheduler" if is_scheduler else named
        elif type(thing) is dict:
            table, name = self.others, "values"
        else:
            raise CannotKeep(
                f"argument {position} of oarlock.keep is a {kind}, which has no state_dict and "
                "load_state_dict. Put a number or a tensor into a dictionary, and pass that"
            )
        count = sum(bool(re.fullmatch(rf"{name}(-\d+)?", other)) for other in table)
        table[f"{name}-{count + 1}" if count else name] = thing


def trained_by(optimizer: Any) -> list[Any]:
    return [each for group in optimizer.param_groups for each in group["params"]]


def put_buffers(module: Any, buffers: dict[str, Any]) -> None:
    """One that has not changed stays the same object, which the module may hold elsewhere too."""
    for path, saved in buffers.items():
        parent, _, key = path.rpartition(".")
        table = module.get_submodule(parent)._buffers
        present = table.get(key)
        are_dense = all(torch.is_tensor(each) and not each.is_sparse for each in (saved, present))
        if not (are_dense and saved.dtype == present.dtype and saved.equal(present)):
            table[key] = saved


def _is_zero(optimizer: Any) -> bool:
    """Its `state_dict` would gather every rank's part on one."""
    return type(optimizer).__name__ == "ZeroRedundancyOptimizer"


def _groups_of(optimizer: Any) -> list[dict[str, Any]]:
    return [{k: v for k, v in group.items() if k != "params"} for group in optimizer.param_groups]


def _load_module(module: Any, entries: dict[str, Any]) -> None:
    present = module.state_dict()  # It has the versions by which a module reads its entries.
    for path, buffer in module.named_buffers():
        saved = entries.get(path)
        # Such as an observer's statistics, or a cache, which get their size at the first step.
        if saved is not None and not nn.parameter.is_lazy(buffer) and saved.shape != buffer.shape:
            buffer.resize_(saved.shape)
    present.clear()
    present.update(entries)
    module.load_state_dict(present)


def _load_optimizer(optimizer: Any, saved: dict[str, Any]) -> None:
    """PyTorch casts the state to its parameter's type, which would round a master copy."""
    # A rate that is a tensor is shared with a compiled step, and may be on a device.
    for group, values in zip(optimizer.param_groups, saved["param_groups"]):
        for key, value in values.items():
            if isinstance(value, torch.Tensor) and isinstance(group.get(key), torch.Tensor):
                values[key] = value.to(group[key].device)
    optimizer.load_state_dict(saved)
    numbers = [number for group in saved["param_groups"] for number in group["params"]]
    for number, parameter in zip(numbers, trained_by(optimizer)):
        for key, value in saved["state"].get(number, {}).items():
            loaded = optimizer.state[parameter].get(key)
            if torch.is_tensor(value) and torch.is_tensor(loaded) and loaded.dtype != value.dtype:
                optimizer.state[parameter][key] = value.to(loaded.device)
