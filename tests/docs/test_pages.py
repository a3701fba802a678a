import re

import pytest

from docs.generate import PAGES

README = PAGES.parent / "README.md"
ALL = [README, PAGES.parent / "CHANGELOG.md", *sorted(PAGES.glob("*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize("page", ALL, ids=lambda path: path.name)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), name


def test_the_readme_lists_every_page():
    assert all(f"(docs/{page.name})" in README.read_text() for page in PAGES.glob("*.md"))
