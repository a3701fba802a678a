"""Any JSON in a manifest or in a stored record gives a result or a named problem."""

import json
from copy import deepcopy
from functools import cache
from itertools import islice
from pathlib import Path

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from oarlock.kinds.registry import KINDS, kind_of
from oarlock.lifecycle.rules import decide
from oarlock.manifest import read
from oarlock.model import record
from oarlock.model.cause import Cause, Obstacle
from oarlock.model.cluster import ClusterConfig
from oarlock.model.observation import Observation
from oarlock.model.problem import InvalidJob
from oarlock.model.state import State
from oarlock.pods.build import Builder
from oarlock.pods.observe import observe
from tests.support.arbitrary import any_json, damaged, seeded
from tests.support.manifests import pytorch_job, task, volcano_job

TESTS = Path(__file__).parents[1]
RECORD = json.loads((TESTS / "kinds/record-v1.json").read_text())
CLUSTER = ClusterConfig(gang_scheduler="volcano", has_volcano=True)
NOW = 1_800_000_000.0


@cache
def samples_of(kind):
    """A new kind needs an example, and is then tested here."""
    documents = read([TESTS.parent / "examples", TESTS / "cases"]).documents
    return [document.body for document in documents if kind_of(document.body) is kind]


@pytest.mark.parametrize("strict", [True, False], ids=["strict", "lax"])
@pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.title)
@seeded(50)
@given(st.data())
def test_any_spec_is_refused_with_a_field_or_gives_pods(kind, strict, data):
    manifest = deepcopy(data.draw(st.sampled_from(samples_of(kind))))
    manifest["spec"] = data.draw(damaged(manifest["spec"]))
    try:
        workload = kind.load(manifest, strict=strict)
    except InvalidJob as refusal:
        assert str(refusal) and all(problem.path for problem in refusal.problems)
        job = kind.load_blocked(manifest, Obstacle(Cause.INVALID, str(refusal)))
    else:
        job, builder = workload.job, Builder(workload, CLUSTER)
        assert orjson.dumps([owned.body for owned in islice(builder.objects(), 20)])
        for role in job.roles.values():
            for replica in role.members[-1:]:
                pod = orjson.loads(orjson.dumps(builder.pod(replica, 0)))
                pod["metadata"]["uid"] = "uid"
                assert kind.replica_of(pod) == replica
                assert not strict or observe(kind, pod).name == workload.pod_name(replica)
    assert kind.status(manifest, job, decide(job, State(), Observation(), NOW), NOW)


@seeded(500)
@given(damaged(RECORD) | any_json)
def test_any_record_is_called_damaged_or_can_be_acted_on(stored):
    try:
        state = record.decode(stored)
    except record.UnreadableRecord as error:
        assert str(error).startswith("status.oarlock") and len(str(error)) < 400
        return
    assert record.decode(orjson.loads(orjson.dumps(record.encode(state)))) == state
    kind = kind_of(manifest := pytorch_job(restart="OnFailure"))
    job = kind.load(manifest).job
    assert orjson.dumps(
        kind.status(manifest, job, decide(job, state, Observation(live=True), NOW), NOW)
    )


@pytest.mark.parametrize(
    "field", [{"launched": ["a-0..9999999999"]}, {"replaced": {"1": ["a-0..60000", "b-0..60000"]}}]
)
def test_a_record_cannot_spell_more_replicas_than_a_job_has(field):
    with pytest.raises(record.UnreadableRecord, match="more than 100,000 replicas"):
        record.decode(RECORD | field)


def test_unknown_keys_that_are_spread_over_many_templates_are_counted_too():
    tasks = [task(f"t{number}") for number in range(375)]
    for spread in tasks:
        spread["template"]["spec"] |= {f"unknown{number}": number for number in range(40)}
    warnings = kind_of(manifest := volcano_job(tasks=tasks)).load(manifest, strict=False).warnings
    assert sum("is not a field" in warning.message for warning in warnings) == 1000
    assert sum("the first of 40 more" in warning.message for warning in warnings) == 350
