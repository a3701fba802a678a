"""Jobs as HTML, for notebooks. All text is escaped, since a job's own output is among it."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from typing import Any

from .report import PHASE_COLOURS, StyledLine, age

_COLUMNS = ("Name", "Kind", "Phase", "Running", "Restarts", "Age", "Cause", "Message")
# Legible on light and dark themes.
_STYLES = {"bold": "font-weight:bold", "dim": "opacity:.7", "red": "color:#d9453d"}
_STYLES |= {"green": "color:#2a9147", "yellow": "color:#b8860b"}


def status_table(statuses: Iterable[Any]) -> str:
    """Of `Status` objects, whose module imports this one."""
    statuses = list(statuses)
    qualified = len({status.namespace for status in statuses}) > 1
    rows = [_row("th", map(escape, _COLUMNS))]
    for status in statuses:
        name = f"{status.namespace}/{status.name}" if qualified else status.name
        counts = f"{status.running}/{status.replicas}", str(status.restarts)
        rest = *counts, age(status.created_at), status.cause, status.message
        phase = _styled(status.phase, PHASE_COLOURS.get(status.phase, ""))
        rows.append(_row("td", [escape(name), escape(status.kind), phase, *map(escape, rest)]))
    return f"<table>{''.join(rows)}</table>"


def table(rows: Sequence[Mapping[str, str]]) -> str:
    body = "".join(_row("td", map(escape, row.values())) for row in rows)
    return f"<table>{_row('th', map(escape, rows[0]))}{body}</table>"


def page(lines: Iterable[StyledLine]) -> str:
    text = "\n".join(_styled(line.text, line.style) for line in lines)
    return f'<pre style="white-space:pre-wrap">{text}</pre>'


def _row(tag: str, cells: Iterable[str]) -> str:
    return "<tr>" + "".join(f'<{tag} style="text-align:left">{c}</{tag}>' for c in cells) + "</tr>"


def _styled(text: str, style: str) -> str:
    css = ";".join(_STYLES[name] for name in style.split())
    return f'<span style="{css}">{escape(text)}</span>' if css else escape(text)
