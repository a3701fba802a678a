"""What each example must print, wherever it runs."""

import re


def _sums(world):
    return [f"rank={rank} world={world} sum={world * (world + 1) // 2}" for rank in range(world)]


RESULTS = {
    "byteps": [f"DMLC_WORKER_ID={worker} workers=2" for worker in range(2)],
    "jax": _sums(2),
    "mpi": _sums(2),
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
