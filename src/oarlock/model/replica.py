"""A replica's identity and address, and short spellings of many replicas."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple, Protocol


class Replica(NamedTuple):
    role: str
    index: int  # type: ignore[assignment]  # shadows tuple.index, which nobody needs here

    def __str__(self) -> str:
        return f"{self.role}-{self.index}"

    @classmethod
    def parse(cls, text: str) -> "Replica":
        role, _, index = text.rpartition("-")
        return cls(role, int(index))


class Addresses(Protocol):
    @property
    def loopback(self) -> bool:
        """All replicas share one machine and meet on its loopback interface."""

    def host(self, replica: Replica) -> str: ...

    def qualified_host(self, replica: Replica) -> str:
        """A name that also resolves from other namespaces."""

    def port(self, replica: Replica) -> int: ...


@dataclass(frozen=True, slots=True)
class OwnAddress:
    """An env value that only the running pod knows: its IP."""


Env = Mapping[str, str | OwnAddress]


def replicas_of(role: str, count: int) -> tuple[Replica, ...]:
    return tuple(Replica(role, index) for index in range(count))


def spans(replicas: Iterable[Replica]) -> list[str]:
    """Fold neighbours together: `["master-0", "worker-0..999"]`."""
    ordered = enumerate(sorted(replicas))
    folded = []
    for _, group in groupby(ordered, lambda item: (item[1].role, item[1].index - item[0])):
        first, *rest = (replica for _, replica in group)
        folded.append(f"{first}..{rest[-1].index}" if rest else str(first))
    return folded


def from_spans(folded: Iterable[str]) -> Iterator[Replica]:
    for span in folded:
        role, _, indices = span.rpartition("-")
        first, _, last = indices.partition("..")
        yield from (Replica(role, index) for index in range(int(first), int(last or first) + 1))


def name_some(replicas: Iterable[Replica], most: int = 4) -> str:
    """Name any number of replicas in a few words."""
    folded = spans(replicas)
    rest = sum(1 for _ in from_spans(folded[most:]))
    return ", ".join(folded[:most]) + (f" and {rest} more" if rest else "")
