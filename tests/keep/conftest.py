import functools
import itertools

import pytest

from tests.keep.group import Forks, Group


@pytest.fixture(scope="session")
def forks():
    server = Forks()
    yield server
    server.close()


@pytest.fixture
def group(forks, tmp_path):
    """Makes groups, each in a folder of its own."""
    made, numbers = [], itertools.count()

    def make(**options):
        made.append(Group(forks, tmp_path / f"group-{next(numbers)}", **options))
        return made[-1]

    yield make
    for each in made:
        each.__exit__()


@pytest.fixture(scope="module")
def undisturbed(forks, tmp_path_factory):
    """The weights of a run with no fault, no agent and no folder, and so with nothing kept."""

    @functools.cache
    def weights(**options):
        with Group(forks, tmp_path_factory.mktemp("undisturbed"), agent=False, **options) as group:
            return group.run().weights

    return weights
