import orjson
import pytest

from bench.figures import NEVER, Figure, Results, Target
from bench.report import as_json, print_table


def measured(figure, results=None, **samples):
    results = results or Results()
    for contender, values in samples.items():
        for value in values:
            results.add(figure, contender, value)
    return results


@pytest.mark.parametrize(
    ("target", "samples", "met"),
    [
        (Target("floor", 1.5), {"floor": [4], "oarlock": [6]}, True),
        (Target("floor", 1.5), {"floor": [4], "oarlock": [6.1]}, False),
        (Target("floor", 1.5), {"floor": [1, 4, 5], "oarlock": [5, 90, 6]}, True),
        (Target("floor", plus=0.7), {"floor": [4], "oarlock": [4.8]}, False),
        (Target(plus=0), {"oarlock": [0]}, True),
        (Target(plus=0), {"oarlock": [1]}, False),
        (Target("peer"), {"oarlock": [1]}, None),
        (Target("peer"), {"peer": [1]}, None),
        (Target("peer"), {"peer": [NEVER], "oarlock": [9]}, True),
        (Target("peer"), {"peer": [NEVER], "oarlock": [NEVER]}, False),
    ],
)
def test_a_target_is_judged_on_medians(target, samples, met):
    figure = Figure("start", (target,))
    (verdict,) = measured(figure, **samples).verdicts(figure)
    assert verdict.met is met


def test_a_target_can_refer_to_another_figure():
    small = Figure("small")
    large = Figure("large", (Target("oarlock", 12, figure=small),))
    results = measured(large, measured(small, oarlock=[2]), oarlock=[26])
    (verdict,) = results.verdicts(large)
    assert (verdict.ratio, verdict.met) == (13, False)


def test_the_table_shows_medians_ratios_and_the_number_of_runs(capsys):
    figure = Figure("start", (Target("floor", 1.3),))
    print_table(measured(figure, floor=[4, 5, 9], oarlock=[7, 8, 6], peer=[NEVER]), [])
    row = next(line for line in capsys.readouterr().out.splitlines() if "start" in line)
    cells = [cell.strip() for cell in row.split("|")[2:-1]]
    assert cells == ["5", "7", "never", "1.40 x", "", "3/3/1", "≤ 1.3 x floor", "MISSED"]


def test_json_keeps_every_sample():
    results = measured(Figure("start"), oarlock=[3, NEVER, 1])
    (figure,) = orjson.loads(orjson.dumps(as_json(results, [])))["figures"]
    assert figure["samples"] == {"oarlock": [3, None, 1]}
    assert figure["medians"] == {"oarlock": 3}
