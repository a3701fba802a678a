"""Every scenario by name, in the order of a run."""

from collections.abc import Awaitable, Callable, Collection
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from bench import (
    agent,
    commands,
    dashboard,
    keeping,
    load,
    neighbours,
    node_loss,
    reporting,
    shipping,
    stall,
    swarm,
    training,
    transfers,
)
from bench.run import Run


def _nowhere(_: Run) -> AbstractAsyncContextManager[None]:
    return nullcontext()


@dataclass(frozen=True)
class Scenario:
    """Neighbours share their `site`. `needs` names the scenario that its targets refer to."""

    name: str
    measure: Callable[[Run, Any], Awaitable[None]]
    site: Callable[[Run], AbstractAsyncContextManager[Any]] = _nowhere
    needs: str | None = None


SCENARIOS = (
    Scenario("help", commands.help_text),
    Scenario("run", commands.local_run),
    Scenario("start", training.start, training.site),
    Scenario("recovery", training.recovery, training.site),
    Scenario("hung", training.hung_recovery, training.site, needs="recovery"),
    Scenario("shipping", shipping.start, training.site),
    Scenario("transfers", transfers.copy, training.site),
    Scenario("agent-start", agent.start, training.site),
    Scenario("agent-restart", agent.restart, training.site),
    Scenario("agent-lost-bet", agent.lost_bet, training.site),
    Scenario("agent-torchrun", agent.restart_under_torchrun, training.site),
    Scenario("agent-goodput", agent.goodput, training.site),
    Scenario("tensorflow", training.start_tensorflow, training.site),
    Scenario("xgboost", training.start_xgboost, training.site),
    Scenario("node-loss", node_loss.recovery, node_loss.site),
    Scenario("agent-step", agent.step_cost),
    Scenario("reporting", reporting.cost),
    Scenario("keep-gigabyte", keeping.gigabyte),
    Scenario("keep-cost", keeping.cost),
    Scenario("keep-goodput", keeping.goodput),
    Scenario("agent-swarm", swarm.swarm),
    Scenario("agent-logs", swarm.full_logs),
    Scenario("agent-stall", stall.explain),
    Scenario("burst", load.burst),
    Scenario("gated", load.gated_burst),
    Scenario("wide", load.wide),
    Scenario("neighbours", neighbours.neighbours),
    Scenario("dashboard", dashboard.drawing),
    Scenario("dashboard-group", dashboard.group),
    Scenario("wide-x10", load.large_wide, needs="wide"),
    Scenario("burst-x10", load.large_burst, load.crowded, needs="burst"),
    Scenario("idle", load.idle, load.crowded),
)


def select(names: Collection[str]) -> list[Scenario]:
    wanted = {*names, *(each.needs for each in SCENARIOS if each.name in names)}
    return [each for each in SCENARIOS if each.name in wanted or not names]


async def measure(run: Run, scenarios: list[Scenario], save: Callable[[], None]) -> None:
    for site, group in groupby(scenarios, lambda each: each.site):
        neighbours = list(group)
        with run.attempt(f"the cluster for {', '.join(each.name for each in neighbours)}"):
            async with site(run) as place:
                for scenario in neighbours:
                    run.say(scenario.name)
                    with run.attempt(scenario.name):
                        await scenario.measure(run, place)
                    save()
