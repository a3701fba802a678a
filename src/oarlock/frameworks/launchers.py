"""What starts a PyTorch job's processes, and what it needs in order to find its peers.

Each launcher reads other variables, and most train alone, without a word, when one is missing.
Only the container's command is known here: a launcher inside a script of the image is not seen.
"""

import re
from dataclasses import dataclass
from enum import Enum
from functools import cached_property
from typing import Self

from oarlock.model.job import Json
from oarlock.model.podspec import accelerators
from oarlock.model.results import without_setup

# Set for a launcher's sake. A manifest that sets one itself means to.
LAUNCHER_VARIABLES = ("NODE_RANK", "LOCAL_RANK", "ACCELERATE_USE_CPU", "PET_RDZV_CONF")

# Ways to reach a GPU without asking the scheduler for one.
_GPU_HINT = re.compile(r"gpu|nvidia|accelerator|VISIBLE_DEVICES|'privileged': True", re.IGNORECASE)
# Where a shell looks for a program, with its folder.
_PROGRAM = (
    r"(?:^|[;&|\n(]|\s-[a-z]*[cm] |\b(?:exec|then|do|run) )[ \t]*"
    r"(?:\w+=[\w,./-]* +)*(?:[\w./-]*/)?"
)


class Launcher(Enum):
    """The first whose pattern is found in a command is its launcher."""

    TORCHRUN = r"(?<![\w-])(?:torchrun|torch\.distributed\.(?:run|launch))(?:\s|$)"
    ACCELERATE = r"(?<![\w-])accelerate(?:\s+|-|\.commands\.)launch\s"
    DEEPSPEED = _PROGRAM + r"deepspeed\s"
    PYTHON = r"^(?:\S*/)?python[\d.]*\s"
    UNKNOWN = ""


@dataclass(frozen=True)
class ContainerCommand:
    """What a role's training container runs, and on what."""

    text: str = ""
    # How many accelerators it has, if that can be told.
    devices: int | None = None

    @classmethod
    def of(cls, pod_spec: Json, container: Json) -> Self:
        command = without_setup(container.get("command", ()))
        text = " ".join(map(str, [*command, *container.get("args", ())]))
        hints = [
            *map(pod_spec.get, ("runtimeClassName", "nodeSelector", "affinity", "tolerations")),
            container.get("securityContext"),
            [entry["name"] for entry in container.get("env", ())],
        ]
        devices = accelerators(container)
        # A launcher is named near the start, and the patterns are not for long scripts.
        return cls(text[:4000], None if devices == 0 and _GPU_HINT.search(str(hints)) else devices)

    @cached_property
    def launcher(self) -> Launcher:
        return next(launcher for launcher in Launcher if re.search(launcher.value, self.text))

    def option(self, name: str) -> str | None:
        """The word after `--name`, which may be spelt with dashes or underscores."""
        found = re.search(
            rf"\s--{name.replace('_', '[-_]')}(?:[=\s]+[\"']?([^\s\"']*)|$)", self.text
        )
        return (found[1] or "") if found else None

    @cached_property
    def stands_alone(self) -> bool:
        """Whether the command tells torchrun that there is no other node."""
        return self.option("standalone") is not None or self.option("nnodes") in ("1", "1:1")

    @cached_property
    def has_store_on_master(self) -> bool:
        """Whether the command tells torchrun to meet through a c10d store at MASTER_ADDR."""
        endpoint = self.option("rdzv_endpoint") or ""
        return self.option("rdzv_backend") == "c10d" and "MASTER_ADDR" in endpoint


def device_env(command: ContainerCommand, nodes: int, processes: int) -> dict[str, str]:
    """What makes accelerate, and so Hugging Face's Trainer, join the other replicas.

    LOCAL_RANK also tells Lightning that its processes have been started for it, so it is set only
    where one process is all that there can be.
    """
    # A lone process must not be sent to wait for ranks that nothing starts.
    if not (nodes > 1 if processes == 1 else command.launcher is Launcher.TORCHRUN):
        return {}
    if command.devices == 0:
        return {"ACCELERATE_USE_CPU": "true"}
    return {"LOCAL_RANK": "0"} if command.devices == processes == 1 else {}


def advice(command: ContainerCommand, nodes: int, processes: int) -> str | None:
    """Why this command will not join the other nodes. WORLD_SIZE counts `processes` on each."""
    apart = f"so each of the {nodes} replicas would train alone"
    match command.launcher:
        case Launcher.TORCHRUN if command.stands_alone:
            return f"gives torchrun one node of the {nodes}: remove --standalone and --nnodes"
        case Launcher.ACCELERATE if not _accelerate_joins(command):
            return (
                f"accelerate launch is not told of the other nodes, {apart}: start the script with"
                f" torchrun, or in a manifest add --num_machines={nodes}"
                " --machine_rank=$(NODE_RANK) --main_process_ip=$(MASTER_ADDR)"
                " --main_process_port=$(MASTER_PORT) and --num_processes, which counts all nodes"
            )
        case Launcher.DEEPSPEED if command.option("no_ssh") is None:
            return (
                f"deepspeed reaches other nodes only by ssh, {apart}: start the script with"
                " torchrun, whose variables DeepSpeed reads"
            )
        case Launcher.PYTHON if (wanted := max(processes, command.devices or 0)) > 1:
            return (
                f"starts one process where the replica has room for {wanted}: start it with"
                " torchrun, unless the script starts the others itself, as Lightning does"
            )
    return None


def certain_mistake(
    command: ContainerCommand, nodes: int, processes: int, right: str
) -> str | None:
    """Why a command that was typed cannot work, and that the `right` one would."""
    match command.launcher:
        case Launcher.PYTHON if processes > 1:
            return f"--nproc-per-node asks for {processes}, and Python starts one: write `{right}`"
        case Launcher.TORCHRUN if command.stands_alone:
            why = "torchrun is told that there is one node"
        case Launcher.ACCELERATE if command.option("num_processes") and not _names_peers(command):
            why = "accelerate launch is not told of the other nodes"
        case Launcher.DEEPSPEED if not _names_peers(command):
            why = "deepspeed reaches other nodes only by ssh"
        case _:
            return None
    remedy = f"write `{right}`, or add --independent if that is meant"
    return f"{why}, so each of the {nodes} would train alone: {remedy}" if nodes > 1 else None


def _names_peers(command: ContainerCommand) -> bool:
    options = ("machine_rank", "num_machines", "config_file", "no_ssh", "hostfile")
    return any(command.option(name) is not None for name in options)


def _accelerate_joins(command: ContainerCommand) -> bool:
    if command.option("machine_rank") is not None:
        return True
    # Told nothing, it starts one process, which inherits the job's variables.
    told = any(command.option(name) is not None for name in ("num_processes", "config_file"))
    return not told and (command.devices == 1 or command.option("cpu") is not None)
