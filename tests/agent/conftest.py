import signal

import pytest

from testbed.node import Node
from tests.local.conftest import workplace
from tests.support.cluster import Tenant
from tests.support.operator import install_crds

__all__ = ["workplace"]


@pytest.fixture
def started_in_background():
    """As by `oarlock run ... &` in a script."""
    before = signal.signal(signal.SIGQUIT, signal.SIG_IGN)
    yield
    signal.signal(signal.SIGQUIT, before)


@pytest.fixture(scope="module")
def own_node(tmp_path_factory):
    """The shared one has an operator, which pods cannot reach."""
    with Node(tmp_path_factory.mktemp("node")) as node:
        install_crds(node)
        yield node


@pytest.fixture
def tenant(own_node):
    tenant = Tenant(own_node)
    yield tenant
    tenant.delete("namespaces", tenant.namespace)
