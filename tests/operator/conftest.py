import pytest

from testbed.apiserver import ApiServer
from tests.support.cluster import Tenant
from tests.support.operator import Operator, install_crds


@pytest.fixture(scope="session")
def unserved(tmp_path_factory):
    """An API server with our CRDs and both PodGroups, for tests that start their own operator."""
    with ApiServer(tmp_path_factory.mktemp("unserved")) as server:
        install_crds(server)
        for group, version in (
            ("scheduling.volcano.sh", "v1beta1"),
            ("scheduling.x-k8s.io", "v1alpha1"),
        ):
            server.kubectl(
                "apply", "-f", "-", input=POD_GROUP_CRD.format(group=group, version=version)
            )
        server.kubectl("wait", "--for=condition=Established", "crd", "--all")
        yield server


@pytest.fixture
def tenant(unserved):
    return Tenant(unserved)


@pytest.fixture
def operate(tenant):
    """Makes operators that serve the tenant's namespace alone."""
    started = []

    def start(*flags, **options):
        started.append(
            Operator(tenant.server, f"--namespace={tenant.namespace}", *flags, **options)
        )
        return started[-1]

    yield start
    for each in started:
        each.kill()


POD_GROUP_CRD = """
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.{group}
  annotations: {{api-approved.kubernetes.io: unapproved}}
spec:
  group: {group}
  scope: Namespaced
  names: {{kind: PodGroup, plural: podgroups}}
  versions:
    - name: {version}
      served: true
      storage: true
      schema:
        openAPIV3Schema: {{type: object, x-kubernetes-preserve-unknown-fields: true}}
"""
