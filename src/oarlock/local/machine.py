"""This machine's cores and GPUs, shared out among a job's replicas and a sweep's trials."""

import glob
import itertools
import math
import os
import subprocess
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import psutil

from oarlock.frameworks.launchers import ContainerCommand, device_env
from oarlock.model.job import Job, Json
from oarlock.model.podspec import gpus, pod_requests
from oarlock.model.quantity import format_quantity, parse_quantity
from oarlock.model.replica import Replica
from oarlock.model.text import counted

VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"
THREADS = "OMP_NUM_THREADS"
# Accelerators that nvidia-smi does not list: AMD's, Gaudi, TPUs, Neuron and Ascend.
_OTHER_DEVICES = ("/dev/kfd", "/dev/accel*", "/dev/neuron*", "/dev/davinci*")


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Slot(NamedTuple):
    """A run's place among the trials of a sweep that run at the same time."""

    number: int = 0
    of: int = 1


class Machine:
    def __init__(self, job: Job, slot: Slot) -> None:
        self._job, self._slot = job, slot
        # The job's replicas, and those of the trials beside it.
        self._sharers = len(job.replicas) * slot.of

    def share(self, replica: Replica, container: Json, env: Mapping[str, str]) -> dict[str, str]:
        """The variables that limit a container's threads and GPUs. `env` is its manifest's."""
        share = {}
        if THREADS not in env and THREADS not in os.environ:
            share[THREADS] = str(self._threads(container, env))
        if gpus(container) and self._devices:
            # An init container has no GPUs of its own: it runs alone, so it uses its pod's.
            own = self._assigned_gpus.get((replica, container["name"])) or self._pod_gpus(replica)
            if VISIBLE_GPUS in env:
                # The manifest's numbers index the container's GPUs, not the machine's.
                numbered = {str(number): device for number, device in enumerate(own)}
                numbers = env[VISIBLE_GPUS].split(",")
                own = [numbered[number] for number in numbers if number in numbered]
            share[VISIBLE_GPUS] = ",".join(own)
        wanted = self._launcher_env(container, env).items()
        return share | {name: v for name, v in wanted if name not in env and name not in os.environ}

    def shortfalls(self) -> Iterator[str]:
        runs = self._slot.of
        asks = "The job asks" if runs == 1 else f"{runs} trials at a time ask"
        asked: Counter[str] = Counter()
        for role in self._job.roles.values():
            requests = pod_requests(role.template["spec"])
            asked.update({name: n * role.replicas * runs for name, n in requests.items()})
        if asked["cpu"] > cores():
            wanted = format_quantity(parse_quantity(asked["cpu"]))
            yield f"{asks} for {wanted} cores and this machine has {cores()}: it may be slow."
        if asked["memory"] > (memory := psutil.virtual_memory().total):
            yield (
                f"{asks} for {asked['memory'] / 2**30:.1f} GiB of memory and this machine"
                f" has {memory / 2**30:.1f} GiB: it may run out."
            )
        count = self._gpu_count * runs
        if count and count > len(self._devices):
            outcome = "replicas share them" if self._devices else "it runs without"
            found = len(self._devices) or "none"
            yield f"{asks} for {counted(count, 'GPU')} and {found} can be used: {outcome}."
        if not count and self._sharers > 1 and self._devices:
            yield (
                f"{asks} for no GPU, so all replicas see the same ones here. To give each its"
                " own, add --gpus, or nvidia.com/gpu under resources.limits."
            )

    def _launcher_env(self, container: Json, env: Mapping[str, str]) -> dict[str, str]:
        """As on a cluster, but for the devices that a PyTorch container really has."""
        if "NODE_RANK" not in env and "PET_NNODES" not in env:
            return {}
        nodes = len(self._job.replicas)
        world = env.get("WORLD_SIZE", "")
        processes = max(int(world) // nodes, 1) if world.isdecimal() else 1
        devices: int | None = min(gpus(container) or len(self._devices), len(self._devices))
        if not devices and any(map(glob.glob, _OTHER_DEVICES)):
            devices = None
        command = replace(ContainerCommand.of({}, container), devices=devices)
        return device_env(command, nodes, processes)

    def _threads(self, container: Json, env: Mapping[str, str]) -> int:
        share = cores() // self._sharers
        if limit := container.get("resources", {}).get("limits", {}).get("cpu"):
            share = min(share, math.ceil(parse_quantity(limit)))
        processes = env.get("PET_NPROC_PER_NODE", "")
        return max(share // ((processes.isdecimal() and int(processes)) or 1), 1)

    def _gpu_requests(self) -> Iterator[tuple[Replica, str, int]]:
        for role in self._job.roles.values():
            for container in role.template["spec"]["containers"]:
                if count := gpus(container):
                    yield from ((replica, container["name"], count) for replica in role.members)

    def _pod_gpus(self, replica: Replica) -> list[str]:
        assigned = (own for (owner, _), own in self._assigned_gpus.items() if owner == replica)
        return list(dict.fromkeys(itertools.chain(*assigned))) or self._devices

    @cached_property
    def _gpu_count(self) -> int:
        return sum(count for _, _, count in self._gpu_requests())

    @cached_property
    def _assigned_gpus(self) -> dict[tuple[Replica, str], list[str]]:
        taken = self._slot.number * self._gpu_count
        turns = itertools.islice(itertools.cycle(self._devices), taken, None)
        return {
            (replica, name): list(itertools.islice(turns, min(count, len(self._devices))))
            for replica, name, count in self._gpu_requests()
        }

    @cached_property
    def _devices(self) -> list[str]:
        if (visible := os.environ.get(VISIBLE_GPUS)) is not None:
            listed = (entry.strip() for entry in visible.split(","))
            # CUDA stops at the first entry that is no device, such as -1.
            return list(itertools.takewhile(lambda entry: entry[:1].isalnum(), listed))
        query = ["nvidia-smi", "--query-gpu=index", "--format=csv,noheader"]
        try:
            return subprocess.check_output(
                query, text=True, stderr=subprocess.DEVNULL, timeout=20
            ).split()
        except (OSError, subprocess.SubprocessError):
            return []
