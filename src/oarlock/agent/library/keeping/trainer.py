"""Hugging Face's Trainer, kept through its own checkpoint.

The Trainer writes that into a scratch folder, whose files become a piece. Beside it each rank keeps
what the checkpoint lacks or restores too late: its buffers, its random streams, its place in the
data, and the order of DistributedDataParallel's sums.
"""

from __future__ import annotations

import copy
import functools
import glob
import json
import os
import shutil
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, Iterator

import torch

from . import buckets, identity, streams
from .errors import CannotKeep
from .folder import FILES, mapped_file, write_files
from .keeper import Keeper
from .notes import Notes
from .opening import open_link, open_store
from .outline import Borrowed, Encoder, decode
from .piece import all_finite
from .recovery import Recovered
from .store import OWN, Captured, NotFinite
from .things import put_buffers
from .trainer_place import TrainerPlace

_SETTINGS = (
    "learning_rate",
    "lr_scheduler_type",
    "optim",
    "weight_decay",
    "warmup_steps",
    "max_steps",
    "num_train_epochs",
    "per_device_train_batch_size",
    "gradient_accumulation_steps",
    "seed",
    "data_seed",
)
_OTHER_OUTPUT = (
    "training goes on from a snapshot that was made with the output_dir {}. If that was another "
    "training, such as the last fold, this one has the wrong state"
)
_MISSING = object()


def attach(module: Any) -> None:
    """Make every Trainer of `transformers.trainer` keep its steps."""
    train = module.Trainer.train

    @functools.wraps(train)
    def train_and_keep(
        trainer: Any, resume_from_checkpoint: Any = None, *rest: Any, **named: Any
    ) -> Any:
        trial = rest[0] if rest else named.get("trial")
        try:
            if obstacle := _obstacle(trainer, trial):
                raise CannotKeep(obstacle)
            kept = KeptTrainer(trainer, module.TrainerCallback)
        except CannotKeep as error:
            notes = Notes(open_link(), trainer.args.process_index)
            notes.set("snapshot", f"nothing is kept: {error}")
            return train(trainer, resume_from_checkpoint, *rest, **named)
        with kept.training(resume_from_checkpoint) as checkpoint:
            return train(trainer, checkpoint, *rest, **named)

    module.Trainer.train = train_and_keep


class KeptTrainer:
    def __init__(self, trainer: Any, callback_class: Any) -> None:
        self._trainer, self._callback_class = trainer, callback_class
        self._output = output = os.path.abspath(trainer.args.output_dir)
        self._store, link = open_store(_identity(trainer), output=output)
        self._keeper = Keeper(self._store, link, self._capture, lambda: True)
        self._scratch = f"{output}/_kept/scratch-{self._store.name}"
        self._place = TrainerPlace(trainer)
        self._fetch = trainer.get_batch_samples
        # This rank's own piece, between the restore and the first batch.
        self._resumed: dict[str, Any] | None = None
        self._step: int | None = None
        self._infinite: set[str] = set()

    @contextmanager
    def training(self, asked: Any) -> Iterator[Any]:
        """Gives the checkpoint to resume from: ours, or the one `asked` for if that is newer."""
        trainer = self._trainer
        methods = {"on_epoch_begin": lambda *_, **__: self._place.expect_epoch()}
        callback = type("OarlockKeep", (self._callback_class,), methods)()
        with ExitStack() as stack:
            stack.callback(self._keeper.close)
            stack.callback(self._remove_scratch)
            start = self._store.ranks.highest([_step_of(asked, trainer.args.output_dir)])[0]
            if (step := self._keeper.restore(int(start), self._unpack)) is not None:
                asked = self._unpacked(step)
                stack.enter_context(_replaced(trainer, _load_rng_state=lambda *_: None))
            stack.enter_context(_replaced(trainer, get_batch_samples=self._between_steps))
            trainer.add_callback(callback)
            stack.callback(trainer.remove_callback, callback)
            yield asked
            # The Trainer would take one more step from a checkpoint of its last.
            self._keeper.finish(trainer.state.global_step, save=False)
            with suppress(OSError):
                os.rmdir(os.path.dirname(self._scratch))

    def _between_steps(self, batches: Any, *rest: Any, **named: Any) -> Any:
        """The Trainer fetches batches once the last step is logged, evaluated and saved."""
        step = self._trainer.state.global_step
        self._place.notice(batches)
        if self._step is None:
            self._begin(step)
        elif step > self._step:
            self._keeper.stepped(step)
        self._step = step
        is_last = step + 1 >= self._keeper.next_meeting
        return self._fetch(self._place.for_step(remember=is_last), *rest, **named)

    def _begin(self, step: int) -> None:
        trainer, own = self._trainer, self._resumed
        self._infinite = {name for name, each in self._tensors() if not all_finite(each)}
        if own:
            pairs = zip(buckets.wrappers(trainer.model_wrapped), own["ddp"])
            same_sums = all([buckets.load(*pair) for pair in pairs])  # noqa: C419
            put_buffers(trainer.model, own["buffers"])
            for callback, attributes in zip(self._stateful_callbacks(), own["callbacks"]):
                vars(callback).update(attributes)
            doubt = self._place.load(own["place"]) or ("" if same_sums else buckets.INEXACT)
            if own["output"] != identity.steady(self._output):
                doubt = _OTHER_OUTPUT.format(own["output"])
            streams.put(own["streams"])
            self._resumed = None
            self._keeper.doubt(doubt)  # A collective, so every rank has read the checkpoint.
            self._remove_scratch()
        size = sum(each.numel() * each.element_size() for each in trainer.model.parameters())
        # With an optimizer's state, and through files.
        self._keeper.begin(step, trainer.state.max_steps, 20 * size)

    def _capture(self) -> dict[str, Captured]:
        trainer = self._trainer
        own: dict[str, Any] = {
            "ddp": [buckets.state(ddp) for ddp in buckets.wrappers(trainer.model_wrapped)],
            "buffers": dict(trainer.model.named_buffers()),
            "callbacks": [each.state()["attributes"] for each in self._stateful_callbacks()],
            "output": identity.steady(self._output),
            "place": self._place.state(),
            "streams": streams.get(),
        }
        try:
            files = self._checkpoint()
        finally:
            streams.put(own["streams"])
        for name, tensor in self._tensors():
            if name not in self._infinite and not all_finite(tensor):
                raise NotFinite(name)
        captured = {OWN: Captured(Encoder().encode(own), {})}
        if self._store.ranks.rank == 0:
            captured[FILES] = Captured(Encoder().encode(files), {})
        return captured

    def _checkpoint(self) -> dict[str, Borrowed]:
        """Have the Trainer save, and map its files, which then need no name. A collective."""
        trainer, folder = self._trainer, f"{self._scratch}-{self._store.ranks.rank}"
        shutil.rmtree(folder, ignore_errors=True)
        callbacks = copy.deepcopy(trainer.state.stateful_callbacks)
        quietly = {"push_to_hub": False, "save_only_model": False, "save_strategy": "no"}
        try:
            with ExitStack() as stack:
                stack.enter_context(_replaced(trainer, _get_output_dir=lambda *_, **__: folder))
                stack.enter_context(_replaced(trainer.args, **quietly))
                stack.enter_context(_replaced(trainer.state, stateful_callbacks=callbacks))
                trainer._save_checkpoint(trainer.model_wrapped, None)
            root = f"{folder}/checkpoint-{trainer.state.global_step}"
            paths = (f"{top}/{name}" for top, _, names in os.walk(root) for name in names)
            files = {os.path.relpath(path, root): Borrowed(mapped_file(path)) for path in paths}
            if self._store.ranks.rank == 0 and "trainer_state.json" not in files:
                raise CannotKeep("this Trainer does not save its checkpoint where it is told to")
            return dict(sorted(files.items()))
        except Exception as error:
            if isinstance(error, (OSError, CannotKeep)):
                raise
            # A full disk comes as an error of PyTorch's or of safetensors'.
            raise CannotKeep(f"the Trainer could not save: {error}") from error
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _unpack(self, found: Recovered) -> None:
        """The first rank of each pod writes the checkpoint out, for all of them."""
        for key, piece in found.pieces.items():
            if key.startswith(FILES):
                self._remove_scratch()
                write_files(self._unpacked(found.manifest.step), decode(piece))
            else:
                self._resumed = decode(piece)
        self._store.ranks.highest([0])

    def _unpacked(self, step: int) -> str:
        return f"{self._scratch}-{self._store.pod_leader}/checkpoint-{step}"

    def _remove_scratch(self) -> None:
        shutil.rmtree(f"{self._scratch}-{self._store.ranks.rank}", ignore_errors=True)

    def _tensors(self) -> Iterator[tuple[str, Any]]:
        trainer = self._trainer
        named = [*trainer.model.named_parameters(), *trainer.model.named_buffers()]
        for number, state in enumerate(trainer.optimizer.state.values()):
            entries = state.items() if isinstance(state, dict) else ()
            named += [(f"optimizer.state.{number}.{key}", each) for key, each in entries]
        for name, each in named:
            if torch.is_tensor(each) and each.is_floating_point() and each.element_size() > 1:
                yield name, each.detach()

    def _stateful_callbacks(self) -> list[Any]:
        """Such as early stopping, whose state the Trainer saves and by default does not load."""
        callbacks = self._trainer.callback_handler.callbacks
        kinds = ((each, {base.__name__ for base in type(each).__mro__}) for each in callbacks)
        return [each for each, bases in kinds if "ExportableState" in bases]


def _obstacle(trainer: Any, trial: Any) -> str:
    if not hasattr(trainer, "get_batch_samples") or not hasattr(trainer, "_save_scaler"):
        return "it needs transformers 4.49 or later"
    if trial is not None:
        return "the Trainer is searching for hyperparameters"
    if trainer.args.auto_find_batch_size:
        return "the Trainer has auto_find_batch_size"
    sharded = any(type(each).__name__ == "DTensor" for each in trainer.model.parameters())
    if sharded or trainer.is_deepspeed_enabled or trainer.is_fsdp_enabled:
        return "the Trainer shards its model, with FSDP, DeepSpeed or tensor parallelism"
    if trainer.args.device.type == "xla":
        return "the Trainer runs on XLA"
    return ""


def _identity(trainer: Any) -> dict[str, Any]:
    settings: list[Any] = [getattr(trainer.args, name, None) for name in _SETTINGS]
    with suppress(TypeError):
        settings.append(len(trainer.train_dataset))
    shape = [(name, each.shape, each.dtype) for name, each in trainer.model.named_parameters()]
    return {
        "code": identity.code(),
        "arguments": identity.digest(identity.arguments()),
        "settings": identity.digest(settings),
        "shape": identity.digest(shape),
    }


def _step_of(checkpoint: Any, output: str) -> int:
    """Of the checkpoint that the script asks for; True asks for the last. 0 if it has no state."""
    if checkpoint is True:
        paths = glob.glob(f"{glob.escape(output)}/checkpoint-*")
        steps = {int(number): p for p in paths if (number := p.rpartition("-")[2]).isdecimal()}
        checkpoint = steps.get(max(steps, default=0))
    try:
        with open(f"{checkpoint}/trainer_state.json") as file:
            return int(json.load(file)["global_step"]) if checkpoint else 0
    except (OSError, ValueError, LookupError):
        return 0


@contextmanager
def _replaced(owner: Any, **values: Any) -> Iterator[None]:
    before = {name: vars(owner).get(name, _MISSING) for name in values}
    vars(owner).update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is _MISSING:
                del vars(owner)[name]
            else:
                vars(owner)[name] = value
