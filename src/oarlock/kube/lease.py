"""Leader election on a Lease, compatible with client-go's.

No clocks are compared. A standby waits until the record has stood still for the lease's duration
on its own monotonic clock; the leader stops sooner, `renew_deadline` after it sent its last
successful renewal.
"""

import asyncio
import math
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NoReturn

import structlog

from .api import Api
from .errors import AlreadyExists, Conflict, Forbidden, Invalid, KubeError, NotFound
from .resources import LEASES, Json


class LeaseLost(KubeError):
    """Another process may be leading. Stop writing and exit."""


@dataclass
class Lease:
    """Give it an `Api` of its own, so that a renewal never queues behind other requests."""

    api: Api
    namespace: str
    name: str
    identity: str
    duration: float
    renew_deadline: float
    retry: float

    def __post_init__(self) -> None:
        self._log = structlog.get_logger(lease=f"{self.namespace}/{self.name}")
        self._stored: Json | None = None
        self._record: Json = {}  # The last spec seen. It outlives a deletion, as its holder may.
        self._record_expires = -math.inf
        self._leading_until = -math.inf

    async def acquire(self) -> None:
        """Wait to become the leader. A missing permission or namespace is raised at once."""
        while True:
            try:
                async with asyncio.timeout(self.renew_deadline):
                    await self._read()
                    if not self._rival() or time.monotonic() >= self._record_expires:
                        await self._claim()
                        return
            except (AlreadyExists, Conflict):
                pass  # Another candidate was quicker.
            except (KubeError, TimeoutError) as error:
                # Once the lease has been seen, a refusal is more likely a server starting up.
                if isinstance(error, Forbidden | Invalid | NotFound) and not self._record:
                    raise
                self._log.warning("cannot acquire the lease", error=str(error) or "timed out")
            remaining = self._record_expires - time.monotonic()
            await asyncio.sleep(remaining if 0 < remaining < self.retry else self.retry)

    async def keep(self) -> NoReturn:
        """Renew until cancelled, or raise `LeaseLost`."""
        pause = self.retry
        while True:
            await asyncio.sleep(min(pause, self._leading_until - time.monotonic()))
            self.check()
            # One dead connection must leave time to try another.
            patience = min(self.renew_deadline / 2, self._leading_until - time.monotonic())
            try:
                async with asyncio.timeout(patience):
                    await self._renew()
                pause = self.retry
            except (KubeError, TimeoutError) as error:
                self._log.warning("cannot renew the lease", error=str(error) or "timed out")
                pause = self.retry / 4

    def check(self) -> None:
        """Raise `LeaseLost` unless we can be sure that we still lead."""
        if time.monotonic() >= self._leading_until:
            rival = self._rival()
            cause = f"{rival} holds it" if rival else "it was not renewed in time"
            raise LeaseLost(f"lost the lease {self.namespace}/{self.name}: {cause}")

    async def release(self) -> None:
        """Let a standby take over now. Stop `keep` and all writers first.

        A failure is only logged, since the lease then expires by itself.
        """
        self._leading_until = -math.inf
        if self._record.get("holderIdentity") != self.identity:
            return
        try:
            async with asyncio.timeout(self.retry):
                try:
                    await self._vacate()
                except Conflict:  # A cancelled renewal can still have been stored.
                    await self._read()
                    await self._vacate()
        except (KubeError, TimeoutError) as error:
            self._log.warning("cannot release the lease", error=str(error) or "timed out")

    async def _renew(self) -> None:
        try:
            await self._claim()
        except (AlreadyExists, Conflict, NotFound):
            await self._read()
            if self._rival():
                self._leading_until = -math.inf
            else:
                await self._claim()

    async def _claim(self) -> None:
        sent = time.monotonic()
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        record = self._record | {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": math.ceil(self.duration),
            "renewTime": now,
        }
        if self._record.get("holderIdentity") != self.identity:
            transitions = self._record.get("leaseTransitions", 0) + 1 if self._record else 0
            record |= {"acquireTime": now, "leaseTransitions": transitions}
        await self._write(record)
        self._leading_until = sent + self.renew_deadline

    async def _vacate(self) -> None:
        if self._stored and not self._rival():
            await self._write(self._record | {"holderIdentity": "", "leaseDurationSeconds": 1})

    async def _read(self) -> None:
        try:
            self._observe(await self.api.get(LEASES, self.namespace, self.name))
        except NotFound:
            self._stored = None

    async def _write(self, record: Json) -> None:
        """Compare and swap: this fails if the lease has changed since we last saw it."""
        if self._stored:
            lease = self._stored | {"spec": record}
            self._observe(await self.api.replace(LEASES, self.namespace, self.name, lease))
        else:
            lease = {"metadata": {"name": self.name}, "spec": record}
            self._observe(await self.api.create(LEASES, self.namespace, lease))

    def _observe(self, lease: Json) -> None:
        self._stored = lease
        if (record := lease.get("spec", {})) != self._record:
            self._record = record
            duration = record.get("leaseDurationSeconds", self.duration)
            self._record_expires = time.monotonic() + duration

    def _rival(self) -> str:
        holder: str = self._record.get("holderIdentity", "")
        return "" if holder == self.identity else holder
