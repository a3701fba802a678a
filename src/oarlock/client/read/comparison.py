"""Jobs side by side: what differs between them, and their order by a number."""

import math
import re
import shlex
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple, Self

from oarlock.client.errors import Error
from oarlock.model.experiment import DIRTY
from oarlock.model.text import listed, one_line
from .report import duration
from .spec import variables_of
from .status import Status

_LOWER_IS_BETTER = re.compile(r"loss|error|perplexity|\b(err|ppl|nll|wer|cer|r?mse|mae|fid)\b")
_HIGHER_IS_BETTER = re.compile(
    r"accuracy|precision|recall|reward|\b(acc\d*|f1|auc|auroc|bleu|rouge\w*|m?iou|map|r2)\b"
)


class Order(NamedTuple):
    """The best first. A job that has diverged comes last, after those that lack the number."""

    name: str
    # None if neither the user nor the name says.
    highest_first: bool | None

    @classmethod
    def parse(cls, text: str) -> Self:
        """From NAME, min:NAME or max:NAME."""
        if text.startswith(("min:", "max:")):
            return cls(text[4:], text.startswith("max:"))
        words = text.lower().replace("_", " ")
        lower, higher = bool(_LOWER_IS_BETTER.search(words)), bool(_HIGHER_IS_BETTER.search(words))
        return cls(text, None if lower == higher else higher)

    def key(self, status: Status) -> tuple[bool, bool, bool, float]:
        number = self._number(status)
        is_odd = number is not None and not math.isfinite(number)
        value = 0.0 if number is None or is_odd else number
        return status.diverged, is_odd, number is None, -value if self.highest_first else value

    def check(self, statuses: Sequence[Status]) -> None:
        """Raises Error for a name that is probably misspelt."""
        known = dict.fromkeys(name for status in statuses for name in status.numbers)
        if known and all(self._number(status) is None for status in statuses):
            name = one_line(self.name, 80)
            raise Error(f'no job has reported "{name}": they have {listed(list(known), 12)}')

    def best(self, statuses: Sequence[Status]) -> Status:
        """Raises Error where that would be a guess."""
        self.check(statuses)
        if self.highest_first is None:
            raise Error(f"say which {self.name} is best: write min:{self.name} or max:{self.name}")
        best = min(statuses, key=self.key)
        if any(self.key(best)[:3]):
            raise Error(f"there is no best job: each has diverged, or has no finite {self.name}")
        return best

    def _number(self, status: Status) -> float | None:
        try:
            return float(status.numbers.get(self.name, status.values.get(self.name, "")))
        except ValueError:
            return None


def differences(statuses: Sequence[Status]) -> list[dict[str, str]]:
    """For each job: its sweep's values, and its variables, arguments and commit if those vary."""
    rows = [variables_of(status.manifest) | dict(status.values) for status in statuses]
    swept = {name for status in statuses for name in status.values}
    # A sweep's values explain its commands, but not those of another sweep in the same group.
    sweeps = {status.name.rpartition("-")[0] for status in statuses}
    if len(sweeps) > 1 or not all(status.values for status in statuses):
        for row, arguments in zip(rows, _own_arguments(statuses), strict=True):
            row["arguments"] = arguments
    for row, status in zip(rows, statuses, strict=True):
        row["commit"] = short_commit(status)
    names = dict.fromkeys(name for row in rows for name in row)
    shown = [name for name in names if name in swept or len({row.get(name) for row in rows}) > 1]
    return [{name: row.get(name, "") for name in shown} for row in rows]


def comparison(statuses: Sequence[Status], *, wide: bool = False) -> list[dict[str, str]]:
    """A group's table. Its own headings are in capitals, and the user's names stay as they are."""
    numbers = dict.fromkeys(name for status in statuses for name in status.numbers)
    rows = []
    for status, differing in zip(statuses, differences(statuses), strict=True):
        row = {"NAME": status.name, "PHASE": status.phase}
        own = [
            *differing.items(),
            *((n, f"{status.numbers[n]:.5g}" if n in status.numbers else "") for n in numbers),
        ]
        last = {
            "STEP": str(status.progress.step) if status.progress else "",
            **cost(status),
            "CAUSE": "Diverged" if status.diverged else status.cause,
            **(origin(status) if wide else {}),
        }
        for name, text in own:
            heading = one_line(name)
            while heading in row or heading in last:
                heading += "'"
            row[heading] = text
        rows.append(row | last)
    used = [heading for heading in rows[0] if any(row[heading] for row in rows)] if rows else []
    return [{heading: row[heading] or "-" for heading in used} for row in rows]


def cost(status: Status) -> dict[str, str]:
    hours = status.accelerator_hours
    return {
        "TOOK": "" if status.duration is None else duration(status.duration),
        "GPU-HOURS": "" if hours is None else f"{hours:.2f}",
    }


def origin(status: Status) -> dict[str, str]:
    return {"COMMIT": short_commit(status), "COMMAND": shlex.join(status.command)}


def short_commit(status: Status) -> str:
    return (status.commit or "")[:10] + (DIRTY if status.dirty else "")


def _own_arguments(statuses: Sequence[Status]) -> list[str]:
    """Each command without the words that all begin and end with, but for a flag before a value."""
    commands = [_as_template(status) for status in statuses]
    start = _in_common(commands)
    end = _in_common([command[start:][::-1] for command in commands])
    if start and commands[0][start - 1].startswith("-"):
        start -= 1
    return [shlex.join(command[start : len(command) - end]) for command in commands]


def _in_common(commands: Sequence[list[str]]) -> int:
    """How many words all begin with."""
    columns = zip(*commands, strict=False)
    return len(list(takewhile(lambda words: len(set(words)) == 1, columns)))


def _as_template(status: Status) -> list[str]:
    """A sweep's values have their own columns, so they make no difference here."""
    names = {value: f"{{{name}}}" for name, value in status.values.items()}
    parts = (word.rpartition("=") for word in status.command)
    return [flag + equals + names.get(value, value) for flag, equals, value in parts]
