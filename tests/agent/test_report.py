"""`oarlock.report`, and the numbers that the agent takes from it and from the Trainer."""

import json
import math
import os
import subprocess
import sys

import pytest
import requests

from oarlock.agent import protocol
from oarlock.agent.library import reporting
from oarlock.agent.trainer_status import NUMBER, URL_VARIABLE, TrainerStatus


@pytest.fixture
def agent():
    return TrainerStatus()


def run(script, agent=None):
    env = os.environ | (agent.variables({}) if agent else {})
    argv = [sys.executable, "-c", f"import oarlock, os\n{script}"]
    return subprocess.run(argv, env=env, capture_output=True, text=True, timeout=60)


def post(agent, **numbers):
    """As Hugging Face's Trainer does."""
    metrics = [{"name": name, "value": str(value)} for name, value in numbers.items()]
    with requests.Session() as session:
        session.trust_env = False
        body = json.dumps({"trainerStatus": {"metrics": metrics}})
        session.post(agent.variables({})[URL_VARIABLE], body, timeout=60).raise_for_status()


def test_the_last_numbers_arrive_from_a_forked_process_too(agent):
    script = """
import multiprocessing
def train():
    for step in range(5000):
        oarlock.report(loss=step)
oarlock.report(first=1)
child = multiprocessing.get_context("fork").Process(target=train)
child.start(), child.join()
oarlock.report({"val/f1": float("nan")})
"""
    assert run(script, agent).returncode == 0
    assert agent.metrics["loss"] == 4999 and math.isnan(agent.metrics[f"{NUMBER}val/f1"])


def test_without_an_agent_it_does_nothing():
    ended = run("oarlock.report(loss=1)\nimport threading\nprint(threading.active_count())")
    assert (ended.stdout, ended.stderr) == ("1\n", "")


@pytest.mark.parametrize(
    ("numbers", "said"),
    [
        ({f"loss_{step}": 1 for step in range(33)}, "'loss_32' is one name more than the 32"),
        ({"x" * 65: 1}, "has 65 characters: shorten it to 64"),
        ({"a\nb": 1}, "is no name"),
        ({"loss": "0.5"}, "loss must be one number"),
        ({"loss": [1, 2]}, "loss must be one number"),
    ],
)
def test_what_cannot_be_shown_is_refused(numbers, said, monkeypatch):
    monkeypatch.setattr(reporting, "_reporter", reporting._Reporter())
    with pytest.raises((ValueError, TypeError), match=said):
        reporting.report(numbers)


def test_the_agent_has_the_same_limits(agent):
    post(agent, **{"x" * 65: 1, **{f"n{number}": 1 for number in range(40)}})
    kept = [name for name in agent.metrics if name.startswith(NUMBER)]
    assert kept == [f"{NUMBER}n{number}" for number in range(reporting.MAX_NAMES)]
    assert protocol.MAX_NAME_LENGTH == reporting.MAX_NAME_LENGTH


def test_a_trainers_evaluation_is_kept_without_its_bookkeeping(agent):
    post(agent, eval_loss=0.4, eval_accuracy=0.9, eval_runtime=3, epoch=1, learning_rate=1e-5)
    kept = {name: value for name, value in agent.metrics.items() if name.startswith(NUMBER)}
    assert kept == {f"{NUMBER}eval_loss": 0.4, f"{NUMBER}eval_accuracy": 0.9}


def test_a_trainers_loss_of_zero_beside_no_gradient_is_a_divergence(agent):
    post(agent, loss=0.7, grad_norm="inf")  # A step that mixed precision skipped.
    assert agent.metrics["loss"] == 0.7
    post(agent, loss=0.0, grad_norm="nan")
    assert math.isnan(agent.metrics["loss"])
