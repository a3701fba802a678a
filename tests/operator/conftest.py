import pytest

from tests.support.cluster import Tenant
from tests.support.operator import Operator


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
