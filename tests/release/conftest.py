import pytest

from tests.release.recorded import RELEASES


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param
