"""The lifecycle's rules, as a table and as a diagram."""

from collections import defaultdict

from docs.sections.markdown import table
from oarlock.lifecycle.rules import FINAL, LIVE, OPEN, RULES
from oarlock.model.state import Phase

_GROUPS = {LIVE: "live", OPEN: "live, Suspended", FINAL: "final"}


def rules() -> str:
    rows = (
        (
            number,
            rule.name,
            _GROUPS.get(rule.phases) or ", ".join(rule.phases),
            rule.when,
            rule.target or "",
            rule.then,
        )
        for number, rule in enumerate(RULES, start=1)
    )
    return table(["#", "Rule", "In phase", "When", "Goes to", "Does"], rows)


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
