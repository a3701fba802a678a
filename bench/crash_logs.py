"""The tails of logs that agents send at a crash: training output, and then a traceback."""

TAIL_BYTES = 128 * 1024

_TRAINING = "".join(
    f"2026-01-05 10:{step // 60:02}:{step % 60:02} INFO epoch 3 | step {41_000 + step}"
    f" | loss {2.5 - step / 5000:.4f} | lr 2.9e-04 | grad norm 0.{step % 97:02} | 5120 tokens/s\n"
    for step in range(1500)
)
_OUTER_FRAMES = """\
Traceback (most recent call last):
  File "/workspace/train.py", line 212, in <module>
    main()
  File "/workspace/train.py", line 187, in main
    train_one_epoch(model, loader, optimizer)
"""
_LOST_PEER = """\
  File "/workspace/train.py", line 96, in train_one_epoch
    loss.backward()
  File "/opt/venv/lib/python3.12/site-packages/torch/_tensor.py", line 581, in backward
    torch.autograd.backward(
  File "/opt/venv/lib/python3.12/site-packages/torch/autograd/__init__.py", line 347, in backward
    _engine_run_backward(
RuntimeError: [../gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.3.7]:40213
"""
_OWN_ERROR = """\
  File "/workspace/train.py", line 91, in train_one_epoch
    loss = criterion(model(batch["input_ids"]), batch["labels"])
  File "/opt/venv/lib/python3.12/site-packages/torch/nn/functional.py", line 3479, in cross_entropy
    return torch._C._nn.cross_entropy_loss(
IndexError: Target 50304 is out of bounds.
"""


def lost_peer(rank: int) -> str:
    return _ending_in(_LOST_PEER, rank)


def own_error(rank: int) -> str:
    return _ending_in(_OWN_ERROR, rank)


def _ending_in(error: str, rank: int) -> str:
    lines = (_OUTER_FRAMES + error).splitlines(keepends=True)
    return (_TRAINING + "".join(f"[rank{rank}]: {line}" for line in lines))[-TAIL_BYTES:]
