"""Bad input gets its line and its remedy, and never an exception."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from oarlock.manifest import limits, parse, read, tree

HEAD = "apiVersion: v1\nkind: Job\n"
ALIAS_TOWER = "a0: &a0 [x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]\n" for n in range(12)
)
ALIAS_CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))

BAD_INPUTS = {
    "empty": ("# nothing\n---\n", None, "is empty"),
    "binary": (b"\x7fELF\x02\x01\x00\x00", None, "binary file"),
    "latin-1": (f"{HEAD}a: caf\xe9\n".encode("latin-1"), 3, "save the file as UTF-8"),
    "colour codes": (f"{HEAD}a: \x1b[0m\n", 3, "U+001B"),
    "tab": (f"{HEAD}spec:\n\ta: 1\n", 4, "use spaces"),
    "tab after a value": (f"{HEAD}spec:\n  a: 1\n\tb: 1\n", 5, "use spaces"),
    "duplicate": (f"{HEAD}s:\n  a: 1\n  a: 2\n", 5, "s.a: duplicate key, first set on line 4"),
    "json duplicate": ('{"apiVersion": "v1", "kind": "A",\n"kind": "B"}', 2, "duplicate key"),
    "json comma": ('{"apiVersion": "v1"\n"kind": "A"}', 2, "not valid JSON"),
    "json nan": ('{"apiVersion": "v1", "kind": "A", "a": NaN}', 1, "no number NaN"),
    "indentation": (f"{HEAD}s:\n    a: 1\n  b: 2\n", 5, "line it up"),
    "colon in a value": (f"{HEAD}a: echo b: c\n", 3, "quote a value"),
    "open quote": (f'{HEAD}a: "b\nc: d\n', 3, "close the quote"),
    "open list": (f"{HEAD}a: [b, c\nd: e\nf: g\n", 3, "close the ["),
    "backslash": (f'{HEAD}a: "C:\\work"\n', 3, "double the backslash"),
    "template value": (f"{HEAD}a: {{{{ .Values.a }}}}\n", 3, "unrendered"),
    "template block": (f"{HEAD}{{{{- if .Values.a }}}}\nb: c\n", 3, "unrendered"),
    "curly quotes": (f"{HEAD}a: \u201c3\u201d\n", 3, "curly quotes"),
    "no-break indent": (f"{HEAD}s:\n\xa0\xa0a: 1\n", 4, "non-breaking space"),
    "no-break after colon": (f"{HEAD}a:\xa01\nb: 2\n", 3, "non-breaking space"),
    "merge conflict": (f"{HEAD}<<<<<<< HEAD\na: 1\n", 3, "merge conflict"),
    "text": ("hello\n", 1, "should be a mapping"),
    "list": ("- a\n", 1, "kind: List"),
    "no kind": ("apiVersion: v1\n", 1, "kind: is required"),
    "wrong case": ("kind: A\napiversion: v1\n", 2, "did you mean apiVersion?"),
    "bad item": ("apiVersion: v1\nkind: List\nitems:\n- kind: A\n", 4, "apiVersion: is required"),
    "tag": (f"{HEAD}a: !Ref b\n", 3, "a: unknown tag !Ref"),
    "infinity": (f"{HEAD}a: .inf\n", 3, 'write ".inf"'),
    "boolean key": (f"{HEAD}on: 1\n", 3, "warning: true: YAML reads the key on as true"),
    "late merge": (f"{HEAD}s:\n  a: 1\n  <<: {{a: 2}}\n", 5, "move << above it"),
    "no anchor": (f"{HEAD}a: *b\n", 3, "define &b"),
    "recursive alias": (f"{HEAD}a: &a [*a]\n", 3, "never ends"),
    "alias expansion": (ALIAS_TOWER, 7, "aliases expand"),
    "depth through aliases": (ALIAS_CHAIN, 100, "levels deep"),
    "depth": ("a: " + "[" * 100_000, 1, "levels deep"),
    "json depth": ('{"a":' * 100_000, 1, "levels deep"),
    "escape in a key": (f'{HEAD}"\\e[2J": 1\n"\\e[2J": 2\n', 4, "\\x1b[2J: duplicate"),
}


@pytest.mark.parametrize("name", BAD_INPUTS)
def test_bad_input_is_named_with_its_line(name):
    data, line, message = BAD_INPUTS[name]
    (finding,) = parse(data if isinstance(data, bytes) else data.encode(), "job.yaml").findings
    assert message in str(finding)
    assert finding.line == line


def test_every_source_is_tried(tmp_path):
    (tmp_path / "bare").mkdir()
    with (tmp_path / "huge.yaml").open("wb") as huge:
        huge.truncate(limits.MAX_FILE_BYTES + 1)
    (tmp_path / "good.yaml").write_text(HEAD)
    reading = read([tmp_path / name for name in ("gone.yaml", "bare", "huge.yaml", "good.yaml")])
    missing, bare, large = map(str, reading.findings)
    assert "gone.yaml: no such file" in missing
    assert "bare: holds no .yaml" in bare
    assert "huge.yaml: is larger than 32 MiB" in large
    assert len(reading.documents) == 1


def test_too_many_values_are_refused(monkeypatch):
    monkeypatch.setattr(tree, "MAX_VALUES", 10)
    (finding,) = parse(f"{HEAD}a: {[1] * 10}".encode(), "x").findings
    assert "more than 10 values" in str(finding)


PIECES = ["a", ": ", "- ", "\n", " ", "\t", "&a ", "*a", "<<", "---", "!!int ", "!", "? ", "1"]


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(["", HEAD, '{"a"']), st.lists(st.sampled_from([*PIECES, *"{}[],\"'|%\x85"])))
def test_any_text_gives_json_documents_or_a_finding(start, pieces):
    reading = parse((start + "".join(pieces)).encode(), "x")
    assert reading.documents or reading.findings
    for document in reading.documents:
        assert json.loads(json.dumps(document.body, allow_nan=False)) == document.body
