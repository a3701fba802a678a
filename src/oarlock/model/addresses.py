"""Where replicas find each other."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from oarlock.model.replica import Replica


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
