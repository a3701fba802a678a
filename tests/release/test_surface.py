"""All that the last release offered still exists. More is allowed."""

import json

import oarlock
from tests.release import probe, scenarios
from tests.release.recorded import HERE, LAST_RELEASE, losses, manual, read
from tests.support.cluster import Tenant
from tests.support.manifests import pytorch_job, volcano_job
from tests.support.operator import Operator


def surface(part):
    return read(LAST_RELEASE, "surface.json")[part]


def test_every_command_keeps_its_flags():
    assert losses(surface("commands"), probe.commands()) == []


def test_every_public_name_keeps_its_parameters_defaults_fields_and_methods():
    assert losses(surface("api"), probe.api()) == []


def test_a_manifest_error_keeps_its_problems():
    """Only an instance has this field, so the recorded classes do not show it."""
    assert oarlock.ManifestError(["job.yaml:1: bad"]).problems == ("job.yaml:1: bad",)


def test_no_call_needs_an_argument_that_it_did_not_need():
    def newly_required(then, now, path):
        for name, facts in now.get("parameters", {}).items():
            required = "by name" in facts and "default" not in facts
            if required and name not in then.get("parameters", {}):
                yield f"{path}({name})"
        for name, member in then.get("members", {}).items():
            yield from newly_required(member, now["members"][name], f"{path}.{name}")

    today = probe.api()
    for name, described in surface("api").items():
        assert list(newly_required(described, today[name], name)) == []


def test_every_annotation_takes_its_values_without_a_warning(tmp_path):
    settings = [
        (name, value) for name, values in surface("annotations").items() for value in values
    ]
    for number, (name, value) in enumerate(settings):
        job = (volcano_job if name == "oarlock/suspend" else pytorch_job)(f"job-{number}")
        job["metadata"]["annotations"] = {name: value}
        (tmp_path / f"{number}.json").write_text(json.dumps(job))
    assert "oarlock/" not in probe.command("validate", tmp_path, with_stderr=True)


def test_every_cause_is_still_in_a_table_of_the_manual():
    pages = manual(HERE.parents[1])
    assert [cause for cause in surface("causes") if f"| `{cause}` |" not in pages] == []


def test_the_operator_keeps_its_unlisted_flags_routes_and_metrics(unserved):
    tenant, routes = Tenant(unserved), surface("routes")
    flags = (f"--namespace={tenant.namespace}", *surface("unlisted flags"))
    with Operator(unserved, *flags) as operator:
        assert scenarios.routes(operator, routes) == routes
        # The changelog says why that one went.
        lost = losses(surface("metrics"), scenarios.metrics(tenant, operator))
        assert lost == ["/oarlock_job_loss is gone"]
