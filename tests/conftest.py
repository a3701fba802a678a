import gc
import json
import os
import signal
import sys

import pytest
import xdist

from testbed.apiserver import ApiServer
from testbed.node import Node
from tests.support.cluster import Tenant
from tests.support.operator import POD_GROUP_CRDS, Operator, install_crds
from tests.support.storage import storage_class

_SERVERS = ("unserved", "_served", "apiserver")


def pytest_configure():
    # Without their bytecode, each worker would rewrite the assertions of every test at each run.
    sys.dont_write_bytecode = False
    # Spend less on collecting garbage: here, and in the API server and Go's other programs.
    gc.set_threshold(50_000)
    os.environ.setdefault("GOGC", "300")
    # A background shell or nohup ignores these, and every process that tests start would too.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGHUP, signal.SIGQUIT):
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, lambda *_: None)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Sends the tests that share a server, or a module's fixture, to one xdist worker.

    So each is set up once, and a test may restart its server or change it as a whole. A module
    that names a group of its own gets servers of its own.
    """
    for item in items:
        scopes = {name: each[-1].scope for name, each in item._fixtureinfo.name2fixturedefs.items()}
        groups = [name for name in _SERVERS if scopes.get(name) == "session"]
        if "module" in scopes.values():
            groups.append(item.module.__name__)
        if groups and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group(groups[0]))


@pytest.hookimpl(trylast=True)
def pytest_runtest_teardown(item, nextitem):
    """Stops a group's servers after its last test, since even idle ones take CPU."""
    group = item.get_closest_marker("xdist_group")
    following = nextitem and nextitem.get_closest_marker("xdist_group")
    if group and group != following and xdist.is_xdist_worker(item.session):
        item.session._setupstate.teardown_exact(None)


@pytest.fixture(scope="session")
def apiserver(tmp_path_factory):
    """A real API server with no CRDs and no kubelet. Work in a namespace of your own."""
    with ApiServer(tmp_path_factory.mktemp("apiserver")) as server:
        yield server


@pytest.fixture(scope="session")
def unserved(tmp_path_factory):
    """An API server with our CRDs and both PodGroups, and no operator but the test's own."""
    with ApiServer(tmp_path_factory.mktemp("unserved")) as server:
        install_crds(server, *POD_GROUP_CRDS)
        yield server


@pytest.fixture(scope="session")
def node(tmp_path_factory):
    """The one-node cluster: the one that runs in the folder OARLOCK_TESTBED, or else a new one."""
    if (folder := os.environ.get("OARLOCK_TESTBED")) and Node(folder).running:
        yield Node(folder)
    else:
        with Node(tmp_path_factory.mktemp("node")) as started:
            yield started


@pytest.fixture(scope="session")
def _served(tmp_path_factory):
    with ApiServer(tmp_path_factory.mktemp("served")) as server:
        install_crds(server)
        server.kubectl("create", "-f", "-", input=json.dumps(storage_class("standard")))
        with Operator(server) as operator:
            yield server, operator


@pytest.fixture
def cluster(_served):
    """A new namespace on an API server with the operator and no kubelet."""
    return Tenant(*_served)


@pytest.fixture(scope="session")
def _live(node):
    install_crds(node)
    with Operator(node, forked=False) as operator:
        yield node, operator


@pytest.fixture
def live(_live):
    """A new namespace on the one-node cluster, with the operator."""
    tenant = Tenant(*_live)
    yield tenant
    tenant.delete("namespaces", tenant.namespace)
