"""A Trainer that evaluates as it trains. Prints the last result."""

import json

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainingArguments


def accuracy(evaluated):
    return {"accuracy": (evaluated.predictions.argmax(-1) == evaluated.label_ids).mean()}


config = GPT2Config(n_layer=1, n_head=2, n_embd=16, vocab_size=64, bos_token_id=0, eos_token_id=0)
data = [{"input_ids": row, "labels": row} for row in torch.randint(64, (64, 8))]
args = TrainingArguments(
    "out", max_steps=25, learning_rate=0.01, logging_steps=5, eval_strategy="steps", eval_steps=10
)
trainer = Trainer(
    GPT2LMHeadModel(config), args, train_dataset=data, eval_dataset=data, compute_metrics=accuracy
)
trainer.train()
*_, last = (each for each in trainer.state.log_history if "eval_loss" in each)
print(f"\n{json.dumps([last['eval_loss'], last['eval_accuracy']])}")
