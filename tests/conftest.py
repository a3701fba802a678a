import os

import pytest

from testbed.apiserver import ApiServer
from testbed.node import Node


@pytest.fixture(scope="session")
def apiserver(tmp_path_factory):
    """A real API server with no kubelet, shared by all tests: work in a namespace of your own."""
    with ApiServer(tmp_path_factory.mktemp("apiserver")) as server:
        yield server


@pytest.fixture(scope="session")
def node(tmp_path_factory):
    """The one-node cluster: the one that runs in the folder OARLOCK_TESTBED, or else a new one."""
    if (folder := os.environ.get("OARLOCK_TESTBED")) and Node(folder).running:
        yield Node(folder)
    else:
        with Node(tmp_path_factory.mktemp("node")) as started:
            yield started
