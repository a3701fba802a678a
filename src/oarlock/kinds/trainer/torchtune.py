"""The rest of the command, for a TrainJob whose own is exactly `tune run`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from oarlock.model.problem import Problem

COMMAND = ["tune", "run"]

# The arguments that say where the runtime keeps its files.
_RUNTIME_SETTINGS = (
    "output_dir",
    "tokenizer.path",
    "tokenizer.merges_file",
    "checkpointer.checkpoint_dir",
)
_MULTI_NODE_MODELS = ("llama3_3/70B",)


@dataclass(frozen=True)
class Torchtune:
    # Such as torchtune-llama3.2-1b, which stands for torchtune's llama3_2/1B.
    runtime_name: str
    runtime_command: Sequence[str]
    args: Sequence[str]
    nodes: int
    # On each node, if that is known.
    processes: int | None

    def check(self) -> Iterator[Problem]:
        if not self._model:
            message = "must be like torchtune-llama3.2-1b, as `tune run` takes its model from it"
            remedy = "rename the runtime, or write the whole command"
            yield Problem(("spec", "runtimeRef", "name"), f"{message}: {remedy}")
        elif self.nodes > 1 and (self._model not in _MULTI_NODE_MODELS or self._method != "full"):
            message = f"torchtune has no {self._method} config for {self._model} on several nodes"
            yield Problem(("spec", "trainer", "numNodes"), f"{message}: write 1")
        for index, argument in enumerate(self.args):
            if (name := argument.partition("=")[0]) in _RUNTIME_SETTINGS:
                message = f"{name} is the runtime's to set: remove it"
                yield Problem(("spec", "trainer", "args", index), message)

    def command(self, endpoint: str) -> list[str]:
        recipe = "full_finetune" if self._method == "full" else "lora_finetune"
        config = f"{self._model}_{self._method}{'_multinode' if self.nodes > 1 else ''}"
        if self.nodes == self.processes == 1:
            run = [f"{recipe}_single_device", "--config", f"{config}_single_device"]
        else:
            run = [f"--rdzv_endpoint={endpoint}", f"{recipe}_distributed", "--config", config]
        kept = [arg for arg in self.runtime_command if arg.partition("=")[0] in _RUNTIME_SETTINGS]
        return [*COMMAND, *run, *kept]

    @property
    def _model(self) -> str | None:
        match self.runtime_name.split("-"):
            case [_, family, size]:
                return f"{family.replace('.', '_')}/{size.upper()}"
        return None

    @property
    def _method(self) -> str:
        given = {argument.partition("=")[0] for argument in self.args}
        if "model.quantize_base" in given and "model.use_dora" not in given:
            return "qlora"
        return "lora" if "model.lora_attn_modules" in given else "full"
