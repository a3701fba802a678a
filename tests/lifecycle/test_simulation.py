from dataclasses import replace

import pytest

from oarlock.lifecycle import blame, rules
from oarlock.lifecycle.facts import Facts
from tests.lifecycle.simulator import simulate

SEEDS = range(330)
# Nothing in the simulated world is invalid, and it is no local run.
UNREACHED = {"invalid manifest", "hold", "invalid object", "interrupt"}
# Every job has replicas, and its nodes have room for them.
UNREACHED |= {"no replicas", "give way", "always rejected"}
# No status is wiped here. The soak does that.
UNREACHED |= {"start over"}
# No other controller and no agent takes part. tests/takeover and tests/agent have those.
UNREACHED |= {"leave alone", "beyond repair", "restart on request", "no Python"}


def test_every_promise_holds_whatever_goes_wrong():
    used = set().union(*(simulate(seed).rules_used for seed in SEEDS))
    assert used == {rule.name for rule in rules.RULES} - UNREACHED


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("first", range(0, 10_000, 1000))
def test_ten_thousand_seeds(first):
    for seed in range(first, first + 1000):
        simulate(seed)


def changed(name, **changes):
    return tuple(replace(rule, **changes) if rule.name == name else rule for rule in rules.RULES)


@pytest.mark.parametrize(
    ("owner", "name", "mutant", "complaint"),
    [
        (rules, "RULES", changed("read live", phases=()), "is blamed|overlap"),
        (rules, "RULES", changed("retries used up", phases=()), "past its limit"),
        (rules, "RULES", changed("restart", target=None), "undeclared transition"),
        (rules, "RULES", changed("clean up", actions=lambda s: ()), "outlives its job"),
        (rules, "_timers", lambda s: (), "is stuck|causes writes"),
        (rules.Situation, "lost", frozenset(), "unanswered failure"),
        (Facts, "may_launch", True, "attempts overlap"),
        (blame, "_suspicion", lambda incident: incident.replica, "a victim is blamed"),
        (Facts, "settling", {}, "Succeeded is false"),
        (Facts, "unreachable", (), "a node's fault|a victim is blamed"),
        (blame.Incident, "is_free", False, "a disruption none"),
    ],
)
def test_the_simulator_notices_a_broken_lifecycle(monkeypatch, owner, name, mutant, complaint):
    monkeypatch.setattr(owner, name, mutant)
    with pytest.raises(AssertionError, match=complaint):
        for seed in SEEDS:
            simulate(seed)
