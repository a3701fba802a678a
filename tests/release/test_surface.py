"""All that an earlier release offered still exists. More is allowed."""

import json

import oarlock
from tests.release import probe, scenarios
from tests.release.recorded import HERE, losses, read
from tests.support.cluster import Tenant
from tests.support.manifests import pytorch_job, volcano_job
from tests.support.operator import Operator


def surface(release, part):
    return read(release, "surface.json")[part]


def test_every_command_keeps_its_flags(release):
    assert losses(surface(release, "commands"), probe.commands()) == []


def test_every_public_name_keeps_its_parameters_defaults_fields_and_methods(release):
    assert losses(surface(release, "api"), probe.api()) == []


def test_a_manifest_error_keeps_its_problems():
    """Only an instance has this field, so the recorded classes do not show it."""
    assert oarlock.ManifestError(["job.yaml:1: bad"]).problems == ("job.yaml:1: bad",)


def test_no_call_needs_an_argument_that_it_did_not_need(release):
    def newly_required(then, now, path):
        for name, facts in now.get("parameters", {}).items():
            required = "by name" in facts and "default" not in facts
            if required and name not in then.get("parameters", {}):
                yield f"{path}({name})"
        for name, member in then.get("members", {}).items():
            yield from newly_required(member, now["members"][name], f"{path}.{name}")

    today = probe.api()
    for name, described in surface(release, "api").items():
        assert list(newly_required(described, today[name], name)) == []


def test_every_annotation_takes_its_values_without_a_warning(release, tmp_path):
    settings = [
        (name, value)
        for name, values in surface(release, "annotations").items()
        for value in values
    ]
    for number, (name, value) in enumerate(settings):
        job = (volcano_job if name == "oarlock/suspend" else pytorch_job)(f"job-{number}")
        job["metadata"]["annotations"] = {name: value}
        (tmp_path / f"{number}.json").write_text(json.dumps(job))
    assert "oarlock/" not in probe.command("validate", ".", cwd=tmp_path, with_stderr=True)


def test_every_cause_is_still_in_the_table_that_the_code_generates(release):
    page = (HERE.parents[1] / "docs/troubleshooting.md").read_text()
    assert [cause for cause in surface(release, "causes") if f"| `{cause}` |" not in page] == []


def test_the_operator_keeps_its_unlisted_flags_routes_and_metrics(unserved, release):
    tenant, routes = Tenant(unserved), surface(release, "routes")
    flags = (f"--namespace={tenant.namespace}", *surface(release, "unlisted flags"))
    with Operator(unserved, *flags) as operator:
        assert scenarios.routes(operator, routes) == routes
        assert losses(surface(release, "metrics"), scenarios.metrics(tenant, operator)) == []
