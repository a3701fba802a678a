"""`$(VAR)` costs no more than what a process could be given."""

import pytest

from oarlock.local.environment import expand
from oarlock.model.problem import InvalidJob
from tests.support.local import Trial, pytorch_job, role, shell, variables

DOUBLING = {"V0": "x"} | {f"V{n + 1}": f"$(V{n})$(V{n})" for n in range(40)}
LONG = {name: DOUBLING[name] for name in list(DOUBLING)[:17]}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"env": variables(**DOUBLING)}, r"\$\(V17\) makes a value longer than 128 KiB"),
        ({"env": variables(**LONG, **{f"W{n}": "$(V16)" for n in range(200)})}, "than 6 MiB"),
        ({"env": variables(**LONG), "args": ["$(V16)"] * 200}, "than 6 MiB"),
    ],
)
def test_references_that_multiply_are_refused(fields, message):
    with pytest.raises(InvalidJob, match=rf"containers\[0\]: .*{message}"):
        Trial(pytorch_job(role(shell("true", **fields))))


def test_references_that_never_close_stay_as_they_are():
    unclosed = "$(" * 500_000
    assert expand(f"$(A) $$(A) {unclosed}$$", {"A": "a"}) == f"a $(A) {unclosed}$"
