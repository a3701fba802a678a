"""Any input gives documents or a named problem, and what is written is read back unchanged."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from oarlock.manifest import parse
from oarlock.manifest.limits import MAX_VALUES
from oarlock.manifest.tree import TreeBuilder
from oarlock.manifest.writer import to_yaml
from tests.support.arbitrary import any_json, seeded
from tests.support.manifests import pytorch_job

HEAD = {"apiVersion": "v1", "kind": "ConfigMap"}
TEXTS = [to_yaml([pytorch_job()]).encode(), json.dumps(pytorch_job(), indent=1).encode()]


def assert_is_answered(data):
    reading = parse(data, "job.yaml")
    assert reading.documents or reading.findings
    assert all(str(f).startswith("job.yaml") and str(f).isprintable() for f in reading.findings)


@seeded(150)
@given(st.binary(max_size=40) | any_json.map(lambda value: json.dumps(value).encode()))
def test_any_bytes_and_any_json_are_answered(data):
    assert_is_answered(data)


@seeded(150)
@given(st.sampled_from(TEXTS), st.integers(0, 600), st.integers(0, 9), st.binary(max_size=3))
def test_a_manifest_with_a_slip_of_the_hand_is_answered(text, at, lost, typed):
    assert_is_answered(text[:at] + typed + text[at + lost :])


@pytest.mark.parametrize("write", [json.dumps, lambda body: to_yaml([body])], ids=["json", "yaml"])
@seeded(150)
@given(any_json)
def test_what_is_written_is_read_back(write, value):
    body = HEAD | {"data": value}
    (document,) = parse(write(body).encode(), "job.yaml").documents
    assert document.body == body


@pytest.mark.parametrize("start", ["a: [", '{"a": ['])
def test_too_many_values_are_refused_before_any_is_built(monkeypatch, start):
    monkeypatch.delattr(TreeBuilder, "scalar")
    text = start + "1," * MAX_VALUES + "1]" + "}" * start.count("{")
    (finding,) = parse(text.encode(), "job.yaml").findings
    assert str(finding).startswith("job.yaml:1: holds more than 1,000,000 values")
