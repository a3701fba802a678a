"""`python -m docs.generate` rewrites the generated parts of the pages in this folder.

A page asks for one with a pair of markers, which name a function in a module of `docs.sections`:

    <!-- generated: status.rules -->
    <!-- end generated -->

The function takes nothing and returns Markdown. There is nothing else to register.
"""

import re
from importlib import import_module
from pathlib import Path

PAGES = Path(__file__).parent

_SECTION = re.compile(r"(<!-- generated: (\w+)\.(\w+) -->\n).*?(<!-- end generated -->)", re.DOTALL)


def regenerated(page: str) -> str:
    def fill(match: re.Match[str]) -> str:
        opening, module, function, closing = match.groups()
        section = getattr(import_module(f"docs.sections.{module}"), function)
        return f"{opening}\n{section().strip()}\n\n{closing}"

    return _SECTION.sub(fill, page)


def main() -> None:
    for path in sorted(PAGES.glob("*.md")):
        page = path.read_text()
        if (current := regenerated(page)) != page:
            path.write_text(current)
            print(f"rewrote {path.name}")


if __name__ == "__main__":
    main()
