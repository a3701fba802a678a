from dataclasses import replace

import pytest

from oarlock.diagnosis.waits import Waits
from oarlock.kinds.registry import KINDS
from oarlock.lifecycle import blame, rules
from oarlock.lifecycle.facts import Facts
from oarlock.lifecycle.situation import Situation
from oarlock.model import member
from tests.simulator.faults import simulate

# These are known to reach a rare rule, or to expose a mutant.
KNOWN = (
    26,
    60,
    34,
    115,
    162,
    182,
    209,
    359,
    44,
    51,
    131,
    163,
    3,
    92,
    143,
    158,
    204,
    214,
    329,
    687,
    3773,
)
SEEDS = (*KNOWN, *range(2000))


def test_every_promise_holds_until_every_rule_and_kind_has_been_drawn():
    missing = {*(rule.name for rule in rules.RULES), *KINDS, "nodes and agents together"}
    for world in map(simulate, SEEDS):
        missing -= {*world.referee.rules_used, world.kind}
        if world.lost_a_node and world.referee.restarts_in_place and world.referee.culprits_named:
            missing.discard("nodes and agents together")
        if not missing:
            break
    assert not missing


@pytest.mark.parametrize("seed", [3773, 3924, 5915, 7385, 8023, 9000, 9916])
def test_a_seed_that_once_broke_a_promise(seed):
    simulate(seed)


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
        (Facts, "may_launch", True, "attempts overlap"),
        (
            blame,
            "_suspicion",
            lambda incident: incident.replica,
            "a node's fault|a victim is blamed",
        ),
        (Facts, "settling", {}, "Succeeded is false|a victim is blamed"),
        (Facts, "is_unreachable", lambda *_: False, "a node's fault|a victim is blamed"),
        (blame.Incident, "is_free", False, "a disruption none"),
        (member.Member, "reuses_pod", False, "attempts overlap|before it was stored"),
        (Waits, "culprits", property(lambda waits: waits.ranks[:1]), "an innocent rank"),
        (Waits, "is_deadlock", lambda *_: True, "without proof"),
        (Situation, "failed_in_place", [], "a left-over|is stuck"),
        (member, "_ended_waiting", lambda member: False, "a disruption is blamed"),
    ],
)
def test_the_simulator_notices_a_broken_lifecycle(monkeypatch, owner, name, mutant, complaint):
    monkeypatch.setattr(owner, name, mutant)
    with pytest.raises(AssertionError, match=complaint):
        for seed in SEEDS:
            simulate(seed)
