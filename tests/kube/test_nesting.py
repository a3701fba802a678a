import orjson
import pytest

from oarlock.kube import nesting


def nested(depth, core):
    return '{"a":[' * (depth // 2) + core + "]}" * (depth // 2)


@pytest.mark.parametrize("depth", [300, 1100, 10_000])
def test_what_lies_too_deep_becomes_null_and_its_neighbours_are_kept(depth):
    brackets = r'"]}\"[{\\"'
    text = f'{{"before":{brackets},"deep":[{nested(depth, brackets)},7],"after":[[{brackets}]]}}'
    kept = orjson.loads(nesting.dumps(nesting.loads(text.encode())))
    assert kept == orjson.loads(text.replace(nested(depth, brackets), nested(198, "null")))


@pytest.mark.parametrize("text", [b"", b"<html>", b"[" * 5000, b'{"a": "' + b"[" * 5000, b"]]["])
def test_what_is_not_json_is_still_an_error(text):
    with pytest.raises(orjson.JSONDecodeError):
        nesting.loads(text)
