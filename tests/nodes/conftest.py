import os

import pytest

from testbed.further_node import FurtherNode, further_nodes_of, power_on
from testbed.node import Node
from tests.support.nodes import Site
from tests.support.operator import Operator, install_crds

FURTHER_NODES = 3


@pytest.fixture(scope="package")
def four_nodes(tmp_path_factory):
    """The cluster in the folder OARLOCK_TESTBED if it has further nodes, or else a new one."""
    folder = os.environ.get("OARLOCK_TESTBED")
    if folder and Node(folder).running and len(further_nodes_of(Node(folder))) == FURTHER_NODES:
        install_crds(Node(folder))
        yield Node(folder)
    else:
        with Node(tmp_path_factory.mktemp("nodes"), quick=True) as first:
            power_on(*(FurtherNode(first, number + 1) for number in range(FURTHER_NODES)))
            install_crds(first)
            yield first


@pytest.fixture
def bare_site(four_nodes, tmp_path):
    """A new namespace with no operator."""
    site = Site(four_nodes, None, tmp_path)
    site.repair()
    yield site
    site.delete("namespaces", site.namespace)
    four_nodes.kubectl("delete", "pods", "--all", "--force", "--namespace", site.namespace)


@pytest.fixture
def site(bare_site):
    """A new namespace with an operator of its own."""
    with Operator(bare_site.server, f"--namespace={bare_site.namespace}") as bare_site.operator:
        yield bare_site
