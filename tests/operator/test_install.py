from pathlib import Path

import yaml

from oarlock.kinds.registry import kind_named
from oarlock.manifest.writer import to_yaml
from oarlock.operator.flags import parse_flags
from oarlock.operator.install import manifests


def of_kind(objects, *kinds):
    return [each for each in objects if each["kind"] in kinds]


def granted(**options):
    roles = of_kind(manifests(image="oarlock", **options), "Role", "ClusterRole")
    ours = [each for each in roles if each["metadata"]["name"] == "oarlock"]
    return {name for each in ours for rule in each["rules"] for name in rule["resources"]}


def test_secrets_and_exec_are_granted_only_for_the_kinds_that_need_them():
    risky = {"secrets", "pods/exec", "roles"}
    assert granted(kinds=[kind_named("pytorchjob"), kind_named("tfjob")]) & risky == set()
    assert granted() & risky == {"pods/exec", "roles"}
    assert granted(kinds=[kind_named("vcjob")]) & risky == {"secrets"}


def test_the_one_namespace_variant_grants_nothing_across_the_cluster():
    objects = manifests(image="oarlock", namespace="team", one_namespace=True)
    assert not of_kind(objects, "ClusterRole", "ClusterRoleBinding")


def test_the_deployments_arguments_ask_for_what_was_installed():
    kinds = [kind_named("jaxjob"), kind_named("vcjob")]
    objects = manifests(
        image="i", namespace="team", one_namespace=True, kinds=kinds, gang_scheduler="volcano"
    )
    (deployment,) = of_kind(objects, "Deployment")
    options = parse_flags(deployment["spec"]["template"]["spec"]["containers"][0]["args"])
    assert (list(options.required_kinds), options.optional_kinds) == (kinds, ())
    assert (options.namespace, options.config.gang_scheduler) == ("team", "volcano")


def test_plain_apply_takes_it_all_and_the_deployment_passes_the_restricted_level(tenant):
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    tenant.patch("namespaces", tenant.namespace, {"metadata": {"labels": labels}})
    text = to_yaml(manifests(image="oarlock", namespace=tenant.namespace))
    assert "PodSecurity" not in tenant.server.kubectl("apply", "-f", "-", input=text).stderr
    (deployment,) = of_kind(yaml.safe_load_all(text), "Deployment")
    tenant.create(
        {"kind": "Pod", "metadata": {"name": "p"}, "spec": deployment["spec"]["template"]["spec"]}
    )


def test_the_kustomize_base_builds_what_the_generator_prints(unserved):
    built = unserved.kubectl("kustomize", str(Path(__file__).parents[2] / "deploy")).stdout

    def by_name(objects):
        return {(each["kind"], each["metadata"]["name"]): each for each in objects}

    assert by_name(yaml.safe_load_all(built)) == by_name(manifests(image="oarlock")), (
        "run `make docs`"
    )


def test_strings_that_kubectl_would_read_as_something_else_are_quoted():
    assert to_yaml([{"a": ["y", "1e3", "0o17", "name"]}]).split()[3::2] == [
        "'y'",
        "'1e3'",
        "'0o17'",
        "name",
    ]
