"""The lifecycle's rules, as a table and as a diagram, and the causes."""

from collections import defaultdict

from docs.sections.markdown import code, table
from oarlock.lifecycle.rules import FINAL, LIVE, OPEN, RULES
from oarlock.model.cause import Cause
from oarlock.model.state import Phase

_GROUPS = {LIVE: "live", OPEN: "live, Suspended", FINAL: "final"}


def causes() -> str:
    rows = [
        (code(cause), cause.about.meaning, cause.about.remedy.format(job="JOB", n=""))
        for cause in Cause
    ]
    return table(["Cause", "What it means", "What to do"], rows)


def rules() -> str:
    rows = (
        (
            rule.name,
            _GROUPS.get(rule.phases) or ", ".join(rule.phases),
            rule.when,
            f"**{rule.target}.** {rule.then}" if rule.target else rule.then,
        )
        for rule in RULES
    )
    return table(["Rule", "In phase", "When", "Then"], rows)


def diagram() -> str:
    arrows: dict[tuple[str, str], list[str]] = defaultdict(list)
    for rule in RULES:
        for phase in rule.phases:
            if rule.target not in (None, phase):
                leaves = set(LIVE) <= set(rule.phases) and phase in LIVE and rule.target not in LIVE
                arrows["live" if leaves else phase, str(rule.target)].append(rule.name)

    def lines(inner: bool) -> list[str]:
        return [
            f"{'    ' * (1 + inner)}{source} --> {target}: {', '.join(dict.fromkeys(names))}"
            for (source, target), names in arrows.items()
            if (source in LIVE and target in LIVE) == inner
        ]

    inside = ["    state live {", f"        [*] --> {Phase.CREATED}", *lines(inner=True), "    }"]
    return "\n".join(["```mermaid", "stateDiagram-v2", *inside, *lines(inner=False), "```"])
