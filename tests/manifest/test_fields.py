from typing import Annotated, Any, Literal

import pytest
from pydantic import Field

from oarlock.manifest.schema.fields import Fields, Int32, Quantity, load
from oarlock.manifest.schema.openapi import structural_schema
from tests.support.cost import calls_made

RULES = [{"rule": "self == oldSelf"}]


class RunPolicy(Fields):
    backoff_limit: Annotated[Int32, Field(ge=0)] | None = None
    clean_pod_policy: Literal["None", "Running", "All"] | None = None
    min_resources: dict[str, Quantity] = Field(default_factory=dict)
    suspend: bool = False


class Role(Fields):
    replicas: Int32 = 1
    template: dict[str, Any]


class Rule(Fields):
    action: Literal["Restart"]


class Spec(Fields):
    run_policy: RunPolicy | None = Field(None, description="How it runs.")
    roles: dict[str, Role] = Field(default_factory=dict)
    rules: list[Rule] = Field(default_factory=list)
    title: str | None = Field(None, json_schema_extra={"x-kubernetes-validations": RULES})
    per_node: int | str | None = None
    weight: int = Field(1, ge=1)


def worker(**fields):
    return {"roles": {"Worker": {"template": {}, **fields}}}


def policy(**fields):
    return {"runPolicy": fields}


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ({"title": 3}, 'spec.title: must be a string: write "3"'),
        (worker(replicas="3"), "spec.roles.Worker.replicas: must be a number: write 3 without"),
        (worker(replicas=True), "must be a whole number, not true"),
        (worker(replicas=2**31), "must be at most 2147483647"),
        (worker(replica=2), "spec.roles.Worker.replica: unknown field: did you mean replicas?"),
        (worker(template=None), "spec.roles.Worker.template: is required"),
        ({"roles": {"Worker": {"templat": {}}}}, "did you mean template?"),
        ({"roles": {"Worker": None}}, "spec.roles.Worker: is empty"),
        ({"backoffLimit": 1}, "spec.backoffLimit: is not a field here: move it under runPolicy"),
        (policy(title="a"), "spec.runPolicy.title: is not a field here: move it up to spec"),
        (worker(backoffLimit=1), "move it under spec.runPolicy"),
        ({"run_policy": {}}, "did you mean runPolicy?"),
        ({"zebra": 1}, "unknown field: remove it (known here: runPolicy, roles"),
        (policy(backoffLimit=-1), "must be at least 0, not -1"),
        (policy(cleanPodPolicy="all"), 'must be None, Running or All, not "all": did you mean All'),
        (policy(suspend="true"), "write true without quotes"),
        (policy(minResources={"memory": "4GB"}), '.memory: "4GB" is not a quantity: did you mean'),
        ({"rules": [{"action": "Restart"}, {}]}, "spec.rules[1].action: is required"),
        ({"rules": {"action": "Restart"}}, "spec.rules: must be a list"),
        ({"perNode": [1]}, "spec.perNode: must be a whole number or a string, not a list"),
        ([], "spec: must be a mapping"),
    ],
)
def test_one_mistake_gives_one_problem_with_its_remedy(data, expected):
    _, (problem,) = load(Spec, data, ("spec",))
    assert expected in str(problem)


def test_null_means_unset():
    spec, problems = load(Spec, {"rules": None, **worker(replicas=None)}, ())
    assert (spec.rules, spec.roles["Worker"].replicas, problems) == ([], 1, [])


def test_the_good_fields_survive_the_bad_and_the_input_is_unchanged():
    def data():
        return {**worker(replicas="2"), **policy(backoffLimit=4, suspnd=True), "rules": [{}, 3]}

    given = data()
    spec, problems = load(Spec, given, ("spec",))
    assert len(problems) == 4
    assert (spec.roles["Worker"].replicas, spec.run_policy.backoff_limit, spec.rules) == (1, 4, [])
    assert given == data()


def test_there_is_no_model_without_a_required_field():
    model, problems = load(Role, {"template": 3}, ())
    assert (model, len(problems)) == (None, 1)


@pytest.mark.parametrize(
    ("data", "advisory", "meant"),
    [
        (worker(replica=2), True, "replicas"),
        ({"zebra": 1}, True, None),
        ({"rules": [{"action": "Restart", "zebra": 1}]}, True, None),
        ({"roles": {"Worker": {"templat": {}}}}, False, "template"),
        ({"rules": [{"acton": "Restart"}]}, False, "action"),
        ({"title": 3}, False, None),
    ],
)
def test_an_unknown_key_is_advisory_if_the_model_is_valid_without_it(data, advisory, meant):
    _, (problem,) = load(Spec, data, ("spec",))
    assert (problem.advisory, problem.meant) == (advisory, meant)


def test_thousands_of_unknown_keys_are_counted_quickly():
    data = worker(**{f"unknown{n}": 1 for n in range(15_000)})
    spec, problems = load(Spec, data, ())
    assert calls_made(lambda: load(Spec, data, ())) < 70 * 15_000
    assert list(spec.roles) == ["Worker"]
    assert [problem.advisory for problem in problems] == [True] * 41
    assert "14,960 more" in problems[-1].message


def test_the_schema_is_structural():
    fields = structural_schema(Spec)["properties"]
    assert fields["title"] == {"type": "string", "x-kubernetes-validations": RULES}
    assert fields["perNode"] == {"x-kubernetes-int-or-string": True}
    assert fields["weight"] == {"type": "integer", "minimum": 1}
    assert fields["rules"]["items"] == {
        "type": "object",
        "required": ["action"],
        "properties": {"action": {"type": "string", "enum": ["Restart"]}},
    }
    assert fields["roles"]["additionalProperties"]["properties"]["template"] == {
        "type": "object",
        "x-kubernetes-preserve-unknown-fields": True,
    }
    assert fields["runPolicy"]["description"] == "How it runs."
    run_policy = fields["runPolicy"]["properties"]
    assert run_policy["backoffLimit"] == {
        "type": "integer",
        "format": "int32",
        "minimum": 0,
        "maximum": 2**31 - 1,
    }
    assert "type" not in run_policy["minResources"]["additionalProperties"]
