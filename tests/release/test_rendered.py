"""`render` and `manifests` change only on purpose, and the change shows in a diff."""

import pytest

from tests.release.recorded import HERE
from tests.release.scenarios import RENDERINGS, render

HINT = "if the change is meant, record it: python -m tests.release.record rendered"


@pytest.mark.parametrize("name", RENDERINGS)
def test_the_output_is_as_recorded_byte_for_byte(name):
    recorded = (HERE / "rendered" / f"{name}.yaml").read_text()
    assert render(name) == recorded, HINT
