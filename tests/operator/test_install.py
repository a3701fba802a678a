from pathlib import Path

import pytest
import yaml

from oarlock.install.flags import parse_flags
from oarlock.install.manifests import manifests
from oarlock.kinds.crd import definition
from oarlock.kinds.registry import KINDS, kind_named
from oarlock.kube.resources import Resource
from oarlock.manifest.writer import to_yaml
from tests.support.manifests import kubeflow_job, pytorch_job, role
from tests.support.operator import install_rbac, kubeconfig_with
from tests.support.waiting import eventually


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
    text = to_yaml(manifests(image="oarlock", namespace=tenant.namespace, kinds=KINDS))
    assert "PodSecurity" not in tenant.server.kubectl("apply", "-f", "-", input=text).stderr
    (deployment,) = of_kind(yaml.safe_load_all(text), "Deployment")
    tenant.create(
        {"kind": "Pod", "metadata": {"name": "p"}, "spec": deployment["spec"]["template"]["spec"]}
    )


@pytest.mark.parametrize("kinds", [None, [kind_named("trainjob")]])
def test_the_install_holds_no_namespace_and_no_crd_of_a_kind_that_was_not_named(kinds):
    objects = manifests(image="oarlock", kinds=kinds)
    assert not of_kind(objects, "Namespace")
    groups = {crd["spec"]["group"] for crd in of_kind(objects, "CustomResourceDefinition")}
    assert groups == {"trainer.kubeflow.org" if kinds else "kubeflow.org"}
    assert of_kind(manifests(image="oarlock", create_namespace=True), "Namespace")


def test_the_operator_can_be_reached_inside_kubeflow():
    """Kubeflow closes its namespace with a policy, and has Istio inject a sidecar into its pods."""
    policy, deployment = of_kind(manifests(image="oarlock"), "NetworkPolicy", "Deployment")
    pod = deployment["spec"]["template"]
    labels = pod["metadata"]["labels"]
    assert labels["sidecar.istio.io/inject"] == "false"
    assert policy["spec"]["podSelector"] == deployment["spec"]["selector"]
    (rule,) = policy["spec"]["ingress"]
    served = {port["containerPort"] for port in pod["spec"]["containers"][0]["ports"]}
    assert "from" not in rule and {port["port"] for port in rule["ports"]} == served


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


def test_on_openshift_no_pod_is_given_a_user(tenant, operate):
    resource = Resource("security.openshift.io", "v1", "securitycontextconstraints", "Constraints")
    crd = to_yaml([definition(resource, {})])
    tenant.server.kubectl("apply", "-f", "-", input=crd)
    try:
        eventually(lambda: tenant.kubectl("get", resource.plural, check=False).returncode == 0)
        workers = role(2, securityContext={"runAsNonRoot": True})
        with operate():
            pods = tenant.pods(
                tenant.create(kubeflow_job("PyTorchJob", "j", {"Worker": workers})), 2
            )
    finally:
        tenant.server.kubectl("delete", "-f", "-", input=crd)
    assert pods["j-worker-1"]["spec"]["initContainers"]
    assert "runAsUser" not in str([pod["spec"] for pod in pods.values()])
    assert "runAsUser" not in to_yaml(of_kind(manifests(image="oarlock"), "Deployment"))


def test_without_the_right_to_make_policies_only_a_job_that_insists_on_one_waits(
    tenant, operate, tmp_path
):
    token = install_rbac(tenant, kinds=[kind_named("pytorchjob")], one_namespace=True)
    granted_role = tenant.get("roles", "oarlock")
    for rule in granted_role["rules"]:
        rule["resources"] = [name for name in rule["resources"] if name != "networkpolicies"]
    tenant.patch(
        "roles", "oarlock", {"rules": [r for r in granted_role["rules"] if r["resources"]]}
    )
    closed = pytorch_job("closed")
    closed["metadata"]["annotations"] = {"oarlock/network-policy": "true"}
    willing = pytorch_job("willing")
    willing["metadata"]["annotations"] = {"oarlock/network-policy": "auto"}
    kubeconfig = kubeconfig_with(tenant.server, tmp_path, {"token": token})
    with operate("--enable-scheme=pytorchjob", kubeconfig=kubeconfig, opt_in=()):
        tenant.pods(tenant.create(pytorch_job("open")), 3)
        tenant.start(*tenant.pods(tenant.create(willing), 3))
        tenant.wait(willing, phase="Running", saying="Its ports are open to other pods")
        assert eventually(lambda: tenant.events(willing)).count("NoNetworkPolicy") == 1
        tenant.wait(tenant.create(closed), cause="Refused", saying="NetworkPolicy")
    assert not tenant.pods(closed)
