"""The same objects come out, however the file was saved."""

import io
import json

import pytest
import yaml

from oarlock.manifest import Document, parse, read, yaml_text
from oarlock.manifest.schema.advice import wrong_type
from oarlock.model.problem import Problem

HEAD = "apiVersion: v1\nkind: Job\n"
TEXT = HEAD + "spec:\n  note: caf\xe9 \U0001f6a3\n  args:\n    - a\n    - 2\n"
BODY = {"apiVersion": "v1", "kind": "Job", "spec": {"note": "caf\xe9 \U0001f6a3", "args": ["a", 2]}}


def only(text):
    reading = parse(text.encode(), "job.yaml")
    assert reading.findings == []
    (document,) = reading.documents
    return document


def line_of(document, *path):
    return document.locate(Problem(path, "is wrong")).line


FORMS = {
    "crlf": TEXT.replace("\n", "\r\n").encode(),
    "bom": TEXT.encode("utf-8-sig"),
    "utf-16": TEXT.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": f"\ufeff{TEXT}".encode("utf-16-be"),
    "json with a bom": json.dumps(BODY).encode("utf-8-sig"),
    "json in utf-16": json.dumps(BODY, indent=2).replace("\n", "\r\n").encode("utf-16"),
    "empty documents": f"---\n# nothing\n---\n{TEXT}---\n".encode(),
    "json": json.dumps(BODY).encode(),
    "json with tabs": json.dumps(BODY, indent="\t").encode(),
    "json with a comment": f"{json.dumps(BODY, ensure_ascii=False)} # mine".encode(),
    "list": yaml.dump({"apiVersion": "v1", "kind": "List", "items": [BODY]}).encode(),
    "typed list": json.dumps(
        {"apiVersion": "v1", "kind": "JobList", "items": [{"spec": BODY["spec"]}]}
    ).encode(),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_form_gives_the_same_object(form):
    reading = parse(FORMS[form], "job.yaml")
    assert ([document.body for document in reading.documents], reading.findings) == ([BODY], [])


@pytest.mark.parametrize("text", [HEAD, TEXT, json.dumps(BODY)])
@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32", "utf-32-be"])
def test_an_encoding_that_kubectl_refuses_is_refused_with_the_fix(text, encoding):
    reading = parse(text.encode(encoding), "job.yaml")
    (finding,) = reading.findings
    assert "UTF-32 or in UTF-16 with no byte order mark" in str(finding)
    assert "saved as UTF-8" in str(finding)
    assert reading.documents == []


@pytest.mark.parametrize(
    "text", [f"{TEXT}---\n{TEXT}", f"\ufeff{TEXT}\ufeff---\n{TEXT}", json.dumps(BODY) * 2]
)
def test_a_stream_gives_each_object(text):
    assert [document.body for document in parse(text.encode(), "x").documents] == [BODY, BODY]


def test_reading_works_without_libyaml(monkeypatch):
    monkeypatch.setattr(yaml_text, "_LOADER", yaml.SafeLoader)
    assert only(TEXT).body == BODY


@pytest.mark.parametrize(
    ("spelling", "value"),
    [
        ("2024-01-02", "2024-01-02"),
        ("2024-01-02T03:04:05Z", "2024-01-02T03:04:05Z"),
        ("12:30", "12:30"),
        ("=", "="),
        ("y", True),
        ("N", False),
        ("on", True),
        ("oN", "oN"),
        ("'off'", "off"),
        ("~", None),
        ("1e-3", 0.001),
        ("2.0", 2),
        ("0644", 420),
        ("0o644", 420),
        ("08", 8),
        ("0x1F", 31),
        ("1_000", 1000),
        ("1e999", "1e999"),
        ("!!str 3", "3"),
        ("!!int '3'", 3),
        ("!!binary aGk=", "hi"),
        ("echo {{ later }}", "echo {{ later }}"),
    ],
)
def test_scalars_mean_what_they_mean_to_kubectl(spelling, value):
    got = only(f"{HEAD}value: {spelling}").body["value"]
    assert (got, type(got)) == (value, type(value))


def test_keys_become_strings():
    assert only(f"{HEAD}data: {{1: a, true: b}}").body["data"] == {"1": "a", "true": "b"}


ANCHORED = f"""{HEAD}master: &role
  env:
    - name: A
  replicas: 1
worker:
  <<: [*role, {{replicas: 9, extra: 1}}]
  replicas: 4
copy: *role
"""


def test_aliases_are_independent_copies():
    body = only(ANCHORED).body
    body["master"]["env"][0]["name"] = "changed"
    assert body["worker"] == {"env": [{"name": "A"}], "replicas": 4, "extra": 1}
    assert body["copy"] == {"env": [{"name": "A"}], "replicas": 1}


def test_a_problem_is_located_through_anchors_or_at_its_nearest_ancestor():
    document = only(ANCHORED)
    assert line_of(document, "worker", "env", 0, "name") == 5
    assert line_of(document, "worker", "replicas") == 9
    assert line_of(document, "copy") == 10
    assert line_of(document, "worker", "absent", 3) == 7


def test_json_has_lines_too():
    assert line_of(only(json.dumps(BODY, indent=2)), "spec", "args", 1) == 8


def test_findings_print_with_file_line_and_field():
    problem = Problem(("spec", "args", 1), "is odd", warning=True)
    assert str(only(TEXT).locate(problem)) == "job.yaml:7: warning: spec.args[1]: is odd"
    assert str(Document(BODY, "dict").locate(problem)) == "dict: warning: spec.args[1]: is odd"


def test_advice_to_quote_keeps_the_spelling_in_the_file():
    finding = only(f"{HEAD}python: 3.10").locate(wrong_type("string", 3.1, ("python",)))
    assert finding.problem.message == 'must be a string: write "3.10"'


def test_folders_are_read_in_order_beside_standard_input(tmp_path, monkeypatch):
    for name in ("b.yml", "a.yaml", "c.json", "notes.txt"):
        (tmp_path / name).write_text(json.dumps(BODY))
    (tmp_path / "off.yaml").write_text("# later\n")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(TEXT.encode("utf-16"))))
    reading = read([tmp_path, "-"])
    origins = [document.origin.removeprefix(f"{tmp_path}/") for document in reading.documents]
    assert origins == ["a.yaml", "b.yml", "c.json", "<stdin>"]
    assert [finding.problem.warning for finding in reading.findings] == [True]
