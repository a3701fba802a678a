"""What each example must print, wherever it runs."""

import re


def _sums(world):
    return [f"rank={rank} world={world} sum={world * (world + 1) // 2}" for rank in range(world)]


RESULTS = {
    "byteps": [f"DMLC_WORKER_ID={worker} workers=2" for worker in range(2)],
    "jax": _sums(2),
    "mpi": _sums(2),
    "mpi-v2beta1": _sums(2),
    "mxnet": _sums(2),
    "paddle": _sums(2),
    "pytorch-elastic": _sums(3),
    "tensorflow": _sums(2),
    "tensorflow-ps": [r"device=/job:ps/\S+ sum=6"],
    "volcano-pytorch": _sums(3),
    "xgboost": _sums(3),
}


def assert_results(example, output):
    assert output.count("RESULT") == len(RESULTS[example]), output
    assert all(re.search(f"RESULT {result}", output) for result in RESULTS[example]), output


# The examples that train under a library, each with its own command or with another.
LAUNCHES = {
    "trainer-torchrun": ("huggingface", None),
    "trainer-python": ("huggingface", "python"),
    "accelerate-launch": ("accelerate", None),
    "lightning": ("lightning", None),
}


def launched_with(manifest, program):
    """The text of an example, with `program` in place of its launcher."""
    text = manifest.read_text()
    return (
        re.sub(r"command: \[.*?, /script", f"command: [{program}, /script", text)
        if program
        else text
    )


def assert_one_model_resumed(output):
    """Each rank draws its own first weights, so they end equal only if they trained together."""
    results = sorted(re.findall(r"RESULT rank=(\d) world=(\d) weights=(\S+)", output))
    assert [result[:2] for result in results] == [("0", "2"), ("1", "2")], output
    assert results[0][2] == results[1][2], output
    first, second = re.findall(r"starting from step (\d+)", output)[-2:]
    assert first == second != "0", output
