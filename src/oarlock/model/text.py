"""Text that is safe to store and print, and times as Kubernetes spells them."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache

_ESCAPE_SEQUENCE = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])"
)
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_DURATION_PART = r"([0-9]{1,9}(?:\.[0-9]+)?)(ms|s|m|h)"
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}

# How a flag of a Go program can be written, in lower case.
GO_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


def printable(text: str) -> str:
    """Without anything that a terminal would obey. Tabs and newlines stay."""
    if text.isprintable():
        return text
    return _CONTROL.sub("", _ESCAPE_SEQUENCE.sub("", text))


def one_line(text: str, most: int = 400) -> str:
    line = " ".join(printable(text).split())
    return line if len(line) <= most else f"{line[: most - 3]}..."


def last_frame(line: bytes) -> str:
    """A progress bar rewrites its line. Only its last state counts."""
    return line.rstrip(b"\r\n").rpartition(b"\r")[2].decode(errors="replace")


def last_lines(log: str, most: int = 20) -> str:
    """Without empty ones, and with only the last state of a progress bar."""
    frames = (line.rstrip().rpartition("\r")[2] for line in log.rsplit("\n", 2 * most)[-2 * most :])
    return printable("\n".join([frame for frame in frames if frame][-most:]))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def listed(names: Sequence[str], most: int) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def parse_duration(text: str) -> float:
    """Seconds in a duration as Go writes it, such as `90s` or `1h30m`."""
    if text != "0" and not re.fullmatch(f"({_DURATION_PART})+", text):
        raise ValueError(f'must be a duration such as "90s" or "10m", not "{one_line(text, 40)}"')
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(_DURATION_PART, text))


@lru_cache(maxsize=256)
def format_time(seconds: float, *, precise: bool = False) -> str:
    moment = datetime.fromtimestamp(seconds, UTC)
    return moment.isoformat(timespec="milliseconds" if precise else "seconds")[:-6] + "Z"


def parse_time(text: str | None) -> float | None:
    return datetime.fromisoformat(text).timestamp() if text else None
