"""A Hugging Face script that knows nothing of Oarlock, and has no checkpoint code.

Its collator draws random numbers, as a masked language model's does.
"""

import hashlib
import os
import random
import signal

import torch
from torch import nn
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments


def option(name, default=0):
    return type(default)(os.environ.get(name, default))


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            *(nn.Embedding(64, 16), nn.Flatten(), nn.Linear(128, 48), nn.BatchNorm1d(48)),
            *(nn.ReLU(), nn.Dropout(0.2), nn.Linear(48, 64)),
        )

    def forward(self, input_ids, labels):
        return {"loss": nn.functional.cross_entropy(self.layers(input_ids), labels[:, 0])}


class Fault(TrainerCallback):
    def on_step_begin(self, args, state, control, **_):
        if args.process_index == 0:
            print("step", state.global_step)
            if state.global_step == option("DIE_AT", -1):
                os.kill(os.getpid(), signal.SIGKILL)
        if state.global_step == option("NAN_AT", -1):
            next(model.parameters()).data.fill_(float("nan"))


def collate(rows):
    tokens = torch.stack(rows)
    masked = tokens * (torch.rand(tokens.shape) > 0.3 * random.random())
    return {"input_ids": masked, "labels": tokens}


arguments = TrainingArguments(
    option("OUTPUT", "output"),
    max_steps=option("STEPS", 24),
    per_device_train_batch_size=4,
    gradient_accumulation_steps=option("ACCUMULATE", 2),
    dataloader_num_workers=option("WORKERS"),
    learning_rate=1e-2,
    save_strategy="steps" if option("SAVE_STEPS") else "no",
    save_steps=option("SAVE_STEPS") or 500,
    eval_strategy="steps",
    eval_steps=7,
    use_cpu=True,
    ddp_backend="gloo" if option("WORLD_SIZE") > 1 else None,
    ddp_find_unused_parameters=False,
    disable_tqdm=True,
    report_to="none",
    remove_unused_columns=False,
)
torch.manual_seed(0)
if option("GPT2"):
    sizes = {"vocab_size": 64, "n_positions": 8, "n_embd": 16, "n_layer": 1, "n_head": 2}
    model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
else:
    model = Network()
rows = list(torch.randint(64, (4 * 9 * max(option("WORLD_SIZE"), 1), 8)))
trainer = Trainer(model, arguments, collate, rows, rows[:12], callbacks=[Fault()])
trainer.train(os.environ.get("RESUME"))

digest = hashlib.sha256()
for value in model.state_dict().values():
    digest.update(value.numpy().tobytes())
os.write(1, f"rank {arguments.process_index} weights {digest.hexdigest()[:16]}\n".encode())
trainer.accelerator.wait_for_everyone()
