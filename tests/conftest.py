import pytest

from testbed.apiserver import ApiServer


@pytest.fixture(scope="session")
def apiserver(tmp_path_factory):
    """A real API server with no kubelet, shared by all tests: work in a namespace of your own."""
    with ApiServer(tmp_path_factory.mktemp("apiserver")) as server:
        yield server
