import pytest

from testbed.apiserver import ApiServer
from tests.release.recorded import RELEASES
from tests.support.operator import install_crds


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture(scope="session")
def unserved(tmp_path_factory):
    """An API server with the CRDs and no operator, so that a restored job stays as it was."""
    with ApiServer(tmp_path_factory.mktemp("unserved")) as server:
        install_crds(server)
        yield server
