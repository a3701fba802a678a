"""The random streams: Python's, NumPy's, PyTorch's on each device, and generators."""

from __future__ import annotations

import array
import random
import sys
from typing import Any, Sequence

import torch

_DEVICES = ("cuda", "xpu")


def is_generator(thing: Any) -> bool:
    numpy = sys.modules.get("numpy.random")
    kinds = (numpy.Generator, numpy.RandomState) if numpy else ()
    return isinstance(thing, (torch.Generator, random.Random, *kinds))


def get(generators: Sequence[Any] = (), devices: bool = True) -> dict[str, Any]:
    state = {"python": _get(random), "torch": torch.get_rng_state()}
    state["generators"] = list(map(_get, generators))
    if numpy := _numpy_random():
        state["numpy"] = numpy.get_state()
    for name in _DEVICES if devices else ():
        module = getattr(torch, name, None)
        if module and module.is_initialized():
            # From the process's own device on, since a restart may give it another.
            first, count = module.current_device(), module.device_count()
            state[name] = [module.get_rng_state((first + n) % count) for n in range(count)]
    return state


def put(state: dict[str, Any], generators: Sequence[Any] = ()) -> None:
    _put(random, state["python"])
    torch.set_rng_state(state["torch"])
    for generator, each in zip(generators, state["generators"]):
        _put(generator, each)
    if "numpy" in state:
        _numpy_random().set_state(state["numpy"])
    for name in filter(state.__contains__, _DEVICES):
        module = getattr(torch, name)
        first, count = module.current_device(), module.device_count()
        for n, each in enumerate(state[name][:count]):
            module.set_rng_state(each, (first + n) % count)


def branch() -> dict[str, Any]:
    """New streams for the CPU, each seeded from its present one, which stays as it is."""
    present = get(devices=False)
    random.seed(random.getrandbits(64))
    torch.default_generator.manual_seed(int(torch.randint(2**62, (), device="cpu")))
    if numpy := _numpy_random():
        numpy.seed(numpy.randint(2**31))
    new = get(devices=False)
    put(present)
    return new


def _numpy_random() -> Any:
    """NumPy imports it on first use."""
    numpy = sys.modules.get("numpy")
    return numpy and numpy.random


def _get(generator: Any) -> Any:
    if hasattr(generator, "getstate"):
        version, words, gauss = generator.getstate()
        return version, array.array("I", words).tobytes(), gauss
    if hasattr(generator, "get_state"):
        return generator.get_state()
    return generator.bit_generator.state


def _put(generator: Any, state: Any) -> None:
    if hasattr(generator, "setstate"):
        generator.setstate((state[0], tuple(array.array("I", state[1])), state[2]))
    elif hasattr(generator, "set_state"):
        generator.set_state(state)
    else:
        generator.bit_generator.state = state
