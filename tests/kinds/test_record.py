"""record-v1.json is what clusters hold. It must decode forever, so never edit it."""

import json
import math
from pathlib import Path

import pytest

from oarlock.model.cause import Cause
from oarlock.model.record import UnreadableRecord, decode, encode
from oarlock.model.replica import Replica, replicas_of
from oarlock.model.state import AttemptEnd, Phase, State, Training

V1 = json.loads(Path(__file__).with_name("record-v1.json").read_text())
V1_CAUSES = """
    Invalid StuckTerminating Quota Refused MissingObject ImagePull GangNotAdmitted Unschedulable
    CrashLoop InitContainerRunning Starting WaitingForPeer Crashed InitContainerFailed OutOfMemory
    Evicted Deleted Resized Suspended Policy DeadlineExceeded RetriesUsedUp Aborted Terminated
    Interrupted Training Finishing Completed
"""
T = 1_800_000_000
MASTER, WORKERS = Replica("master", 0), replicas_of("my-worker", 3)
STATE = State(
    phase=Phase.FAILED,
    cause=Cause.RETRIES_USED,
    message="No retries are left.",
    started_at=T,
    ended_at=T + 60.5,
    attempt=2,
    replaced=dict.fromkeys(WORKERS[1:], 3),
    restarts=4,
    retries=3,
    streak=2,
    not_before=T + 21,
    history=(
        AttemptEnd(0, Cause.SUSPENDED, "Held.", T + 5),
        AttemptEnd(
            attempt=3,
            cause=Cause.OUT_OF_MEMORY,
            message="my-worker-1 ran out of memory.",
            at=T + 60,
            began_at=T + 21,
            replica=WORKERS[1],
            node="node-1",
            exit_code=137,
            reason="OOMKilled",
            log="step 7",
        ),
    ),
    launched_at=T + 10,
    sizes={"master": 1, "my-worker": 3},
    launched=frozenset({MASTER, *WORKERS}),
    succeeded=frozenset({MASTER}),
    failed=frozenset({WORKERS[1]}),
    goal_reached_at=T + 50,
)


def test_version_1_decodes():
    assert decode(V1) == decode({**V1, "addedLater": 1}) == STATE
    assert set(V1_CAUSES.split()) <= {cause.value for cause in Cause}


def test_a_cause_and_fields_of_a_later_release_do_not_hide_the_rest():
    first, last = V1["setbacks"]
    later = {"cause": "CosmicRay", "setbacks": [first, last | {"cause": "Flare", "rack": "r7"}]}
    state = decode(V1 | later)
    assert (state.phase, state.cause, state.retries) == (Phase.FAILED, "CosmicRay", 3)
    assert (state.history[-1].cause, state.history[-1].node) == ("Flare", "node-1")


def test_the_layout_is_that_of_version_1():
    assert encode(STATE) == V1 | {"version": 2}


def test_a_loss_that_is_no_number_survives_storage():
    state = State(training=Training(step=0, loss=math.nan, lost={"Crashed": 1.5}))
    assert encode(state)["training"] == {"step": 0, "loss": "nan", "secondsLost": {"Crashed": 1.5}}
    assert decode(encode(state)) == state


@pytest.mark.parametrize("state", [State(), STATE, State(replaced={Replica("a..b-1", 2): 1})])
def test_a_state_survives_storage(state):
    assert decode(json.loads(json.dumps(encode(state)))) == state


@pytest.mark.parametrize(
    ("change", "remedy"),
    [
        ({"version": 3}, "upgrade Oarlock"),
        ({"phase": "Dancing"}, "remove it"),
        ({"launched": ["master"]}, "remove it"),
        ({"setbacks": [7]}, "remove it"),
        ({"retries": "three"}, "remove it"),
    ],
)
def test_a_record_that_cannot_be_read_says_what_to_do(change, remedy):
    with pytest.raises(UnreadableRecord, match=remedy):
        decode(V1 | change)
