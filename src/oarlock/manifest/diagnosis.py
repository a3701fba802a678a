"""Names the likely cause of a YAML fault, which the parser's own words seldom do."""

import re

import yaml

from oarlock.manifest.tree import TOO_DEEP, TreeBuilder, Unreadable

_TEMPLATE = "holds an unrendered {{ }} template: render the file first, or put the value in quotes"
_TAB = "a tab is used for indentation, which YAML forbids: use spaces"
_NO_BREAK = "a non-breaking space (U+00A0) stands where YAML needs a space: retype the spaces"
_CURLY = "curly quotes are not quotes in YAML: retype them as \" or '"
_CURLY_QUOTES = "\u201c\u201d\u201e\u2018\u2019"

_CAUSES = (
    (r"^[ -]*\t", _TAB),
    (r"^\s*\{%|(^|[:\[,-])\s*\{\{", _TEMPLATE),
    (r"^[ -]*\xa0|:\xa0", _NO_BREAK),
    (rf"(^|[:\[,-])\s*[{_CURLY_QUOTES}]", _CURLY),
    (r"^(<{7}|={7}|>{7})( |$)", "holds a merge conflict: resolve it"),
    (r"^```", "holds a Markdown code fence: remove the line"),
)
_INDENT = "line it up with its neighbours, and look for a stray quote"
_REMEDIES = {
    "mapping values are not allowed": "check the indentation, and quote a value that holds ': '",
    "expected ':'": "write key: value, with a space after the colon",
    "escape": "double the backslash, or use single quotes",
    "hex": "double the backslash, or use single quotes",
    "quoted scalar": "close the quote",
    "flow sequence": "close the [ and put commas between its items",
    "flow mapping": "close the { and put commas between its items",
    "cannot start any token": "put the value in quotes",
    "document start": "put a line with --- between documents",
}


def explain(error: yaml.YAMLError | Unreadable, text: str) -> Unreadable:
    if isinstance(error, Unreadable):
        return _known_cause(text, [error.line or 1]) or error
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return Unreadable(None, f"is not valid YAML: {' '.join(str(error).split())}")
    line = error.problem_mark.line + 1
    start = error.context_mark.line + 1 if error.context_mark else line
    words = f"{error.problem} {error.context or ''}".strip()
    if "nesting depth" in words:  # libyaml looks ahead, and may meet its own limit first
        return Unreadable(line, TOO_DEEP)
    remedy = next((fix for sign, fix in _REMEDIES.items() if sign in words), _INDENT)
    # What is left open is noticed only later, so its start is the line to look at.
    left_open = re.search("flow (sequence|mapping)|simple key|end of stream|indicator while", words)
    blamed = start if left_open and "block" not in words else line
    return _known_cause(text, [line, blamed, line - 1]) or Unreadable(
        blamed, f"is not valid YAML ({words}): {remedy}"
    )


def check_pasted_text(scalar: str, line: int, builder: TreeBuilder) -> None:
    """Text from a web page or a word processor can parse well and mean something else."""
    if scalar.startswith(("\xa0", "-\xa0")) or re.match(r"[\w./-]+:\xa0", scalar):
        raise Unreadable(line, _NO_BREAK)
    if scalar.endswith("\xa0"):
        builder.report(line, "ends in a non-breaking space (U+00A0): remove it", warning=True)
    elif scalar[0] in _CURLY_QUOTES and scalar[-1] in _CURLY_QUOTES:
        builder.report(line, _CURLY, warning=True)


def _known_cause(text: str, suspects: list[int]) -> Unreadable | None:
    lines = text.split("\n")
    for number in suspects:
        if 1 <= number <= len(lines):
            for pattern, message in _CAUSES:
                if re.search(pattern, lines[number - 1][:1000]):
                    return Unreadable(number, message)
    return None
