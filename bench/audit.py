"""An API server that logs each write by the operator, so that none is counted on trust."""

import asyncio
import json
import secrets
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import pairwise
from pathlib import Path
from typing import Self

import psutil

from testbed.apiserver import ApiServer
from testbed.daemon import Daemon

_USER = "operator"
_WRITES = ["create", "update", "patch", "delete", "deletecollection"]
_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "users": [_USER], "verbs": _WRITES}],
}
# Older operators keep their lease in an Endpoints object.
_LOCKS = ("leases", "endpoints")


@dataclass
class Writes:
    """Requests to change something, refused ones and events included. Renewals are kept apart."""

    by_kind: Counter[str] = field(default_factory=Counter)
    renewals: list[float] = field(default_factory=list)

    @classmethod
    def parse(cls, lines: Iterable[str | bytes]) -> Self:
        writes = cls()
        for entry in map(json.loads, lines):
            target, code = entry["objectRef"], entry["responseStatus"]["code"]
            if target["resource"] not in _LOCKS:
                what = "/".join(filter(None, (target["resource"], target.get("subresource"))))
                writes.by_kind[f"{entry['verb']} {what}{f' ({code})' if code >= 400 else ''}"] += 1
            elif code < 400:
                writes.renewals.append(datetime.fromisoformat(entry["stageTimestamp"]).timestamp())
        return writes

    def longest_without_renewal(self, began: float, ended: float) -> float:
        return max(later - sooner for sooner, later in pairwise([began, *self.renewals, ended]))

    def __str__(self) -> str:
        counts = [f"{count} {what}" for what, count in self.by_kind.most_common()]
        return f"{', '.join(counts) or 'none'}; {len(self.renewals)} lease renewals apart"


class AuditedServer(ApiServer):
    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self._read_up_to = 0
        self._daemons: list[Daemon] = []

    @property
    def operator_kubeconfig(self) -> Path:
        return self.folder / "operator-kubeconfig"

    def cpu_seconds(self) -> float:
        """Those of kube-apiserver and etcd together."""
        times = (psutil.Process(each.process.pid).cpu_times() for each in self._daemons)
        return sum(each.user + each.system for each in times)

    async def new_writes(self) -> Writes:
        """Those since the last call, once a second has passed with none: events trail."""
        lines = self._new_lines()
        async with asyncio.timeout(120):
            while True:
                await asyncio.sleep(1)
                late = self._new_lines()
                lines += late
                if not Writes.parse(late).by_kind:
                    return Writes.parse(lines)

    def _new_lines(self) -> list[bytes]:
        with (self.folder / "log/audit.log").open("rb") as log:
            log.seek(self._read_up_to)
            lines = [line for line in log if line.endswith(b"\n")]
        self._read_up_to += sum(map(len, lines))
        return lines

    def _write_credentials(self, port: int) -> None:
        super()._write_credentials(port)
        token = secrets.token_hex(16)
        self.operator_kubeconfig.write_text(self.kubeconfig.read_text().replace(self.token, token))
        with (self.folder / "tokens.csv").open("a") as tokens:
            tokens.write(f"{token},{_USER},{_USER},system:masters\n")
        (self.folder / "audit-policy.json").write_text(json.dumps(_POLICY))

    def _start(self, *argv: str) -> Daemon:
        if argv[0] == "kube-apiserver":
            argv += (
                "--audit-policy-file=audit-policy.json",
                "--audit-log-path=log/audit.log",
                "--audit-log-maxsize=10000",
            )
        self._daemons.append(super()._start(*argv))
        return self._daemons[-1]
