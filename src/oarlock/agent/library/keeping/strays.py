"""State that a loop has and did not pass. A restart would reset it in silence, so it is refused."""

from __future__ import annotations

import gc
from typing import Any, Callable, Iterator

import torch
from torch.nn.parallel import DistributedDataParallel
from torch.optim import Optimizer, lr_scheduler, swa_utils

from .errors import CannotKeep
from .things import Things, trained_by


def refuse_unfit(things: Things) -> None:
    if not (things.modules or things.optimizers or things.others):
        raise CannotKeep("oarlock.keep was given nothing to keep. Pass the model and the optimizer")
    for module in things.modules.values():
        if any(type(part).__name__ == "FullyShardedDataParallel" for part in module.modules()):
            raise CannotKeep("FullyShardedDataParallel cannot be kept. Use FSDP2's fully_shard")
    parameters = {id(each) for _, each in things.parameters()}
    for name, optimizer in things.optimizers.items():
        if any(id(each) not in parameters for each in trained_by(optimizer)):
            raise CannotKeep(
                f"the {name} trains a parameter of no module that oarlock.keep was given. "
                "Pass that module too"
            )
    for name, values in things.others.items():
        if type(values) is dict and any(getattr(v, "requires_grad", 0) for v in values.values()):
            raise CannotKeep(f"the dictionary {name!r} holds a tensor that requires a gradient")


class Strays:
    """Looks through the process's objects once, and then watches the optimizers among them."""

    def __init__(self, things: Things) -> None:
        self._things = things
        if self._find():
            gc.collect()  # What the script has let go of is no state.
            if stray := self._find():
                raise CannotKeep(_not_passed(stray))
        self._stepped = ""
        known = self._known()
        idle = (each for each in _instances(Optimizer) if id(each) not in known)
        self._hooks = [
            each.register_step_post_hook(self._noting(type(each).__name__))
            for each in idle
            if hasattr(each, "_optimizer_step_post_hooks")
        ]

    def check(self) -> None:
        if self._stepped:
            raise CannotKeep(_not_passed(f"an optimizer ({self._stepped})"))

    def close(self) -> None:
        for hook in self._hooks:
            hook.remove()

    def _noting(self, name: str) -> Callable[..., None]:
        return lambda *_: setattr(self, "_stepped", name)

    def _known(self) -> set[int]:
        """What was passed, and what that holds, such as the parts of a SequentialLR."""
        things = self._things
        known = {id(part) for each in things.modules.values() for part in each.modules()}
        pending = [(each, 0) for each in (*things.optimizers.values(), *things.others.values())]
        while pending:
            value, depth = pending.pop()
            known.add(id(value))
            if depth < 4 and isinstance(value, (list, tuple)):
                pending += [(each, depth + 1) for each in value[:64]]
            elif depth < 4 and hasattr(value, "state_dict"):
                is_scheduler = isinstance(value, _schedulers())
                held = getattr(value, "__dict__", {})
                # A scheduler refers to its optimizer, and does not save it.
                parts = (v for k, v in held.items() if not (is_scheduler and k == "optimizer"))
                pending += [(each, depth + 1) for each in parts]
        return known

    def _find(self) -> str:
        known = self._known()
        scalers = getattr(torch.amp, "GradScaler", None) or torch.cuda.amp.GradScaler
        kinds = *_schedulers(), scalers, swa_utils.AveragedModel, DistributedDataParallel
        for each in _instances(*kinds):
            if id(each) in known:
                continue
            if isinstance(each, DistributedDataParallel):
                if id(each.module) in known:
                    return "a DistributedDataParallel around the model"
            elif isinstance(each, swa_utils.AveragedModel):
                return "an AveragedModel"
            elif isinstance(each, scalers):
                if each.is_enabled():
                    return "a GradScaler"
            elif id(getattr(each, "optimizer", None)) in known:
                return f"a scheduler ({type(each).__name__})"
        return ""


def _schedulers() -> tuple[Any, ...]:
    base = getattr(lr_scheduler, "LRScheduler", None) or lr_scheduler._LRScheduler
    return base, lr_scheduler.ReduceLROnPlateau


def _instances(*bases: Any) -> Iterator[Any]:
    """By exact type, since `isinstance` would wake lazy objects."""
    kinds = list(bases)
    for kind in kinds:
        kinds += type.__subclasses__(kind)
    wanted = set(map(id, kinds))
    return (each for each in gc.get_referrers(*kinds) if id(type(each)) in wanted)


def _not_passed(what: str) -> str:
    return f"the script has {what} that oarlock.keep was not given. Pass it too"
