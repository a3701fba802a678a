import pytest

from docs.generate import PAGES, regenerated
from docs.sections import kinds, operator
from oarlock.kinds.kubeflow.table import KUBEFLOW_KINDS


@pytest.mark.parametrize("path", sorted(PAGES.glob("*.md")), ids=lambda path: path.name)
def test_generated_sections_are_current(path):
    page = path.read_text()
    assert page.count("<!-- generated") == page.count("<!-- end generated -->")
    assert regenerated(page) == page, "run: python -m docs.generate"


def test_only_what_lies_between_the_markers_is_rewritten():
    page = "before\n<!-- generated: kinds.overview -->\n{}<!-- end generated -->\nafter\n"
    assert regenerated(page.format("stale\n")) == page.format(f"\n{kinds.overview()}\n\n")


def test_every_kind_has_a_sample():
    environment = kinds.environment()
    assert all(f"### {kind.name}\n" in environment for kind in KUBEFLOW_KINDS)


def test_the_metrics_include_those_of_each_job():
    assert "`oarlock_job_step`" in operator.metrics()
