"""What the page is told about a group."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress

from oarlock.client.cluster.connection import run_together
from oarlock.client.errors import Error
from oarlock.client.groups import in_natural_order, listed_status
from oarlock.client.read.comparison import Order, differences
from oarlock.client.read.reader import JobReader
from oarlock.client.read.status import Status
from oarlock.model.job import Json
from .curves import Curve, reported_curves
from .views import cost, row, shown_number

_READ_AT_ONCE = 16
# A curve is stored no more often than this, and may come a little after its job's last status.
_FRESH_SECONDS = 10.0
_MOST_CACHED = 2000
# A chart of many curves shows no more than about this many points, or else this many of each.
_MOST_POINTS, _FEWEST_EACH = 5000, 20


class Curves:
    """Each job's curves. Reading them is a request for each job, and those of one that has ended
    never change."""

    def __init__(self) -> None:
        # By job: when they were read.
        self._cache: dict[str, tuple[float, dict[str, Curve]]] = {}
        self._room = asyncio.Semaphore(_READ_AT_ONCE)

    async def of(self, key: str, reader: JobReader, status: Status) -> dict[str, Curve]:
        read_at, curves = self._cache.get(key, (0.0, {}))
        if status.ended_at and read_at > status.ended_at.timestamp() + _FRESH_SECONDS:
            return curves
        if status.progress and time.time() > read_at + (1 if status.finished else _FRESH_SECONDS):
            with suppress(Error):  # Whoever may not read ConfigMaps still sees the table.
                async with self._room:
                    curves = reported_curves(await reader.archive())
            self._cache[key] = time.time() if curves else 0.0, curves
            if len(self._cache) > _MOST_CACHED:
                del self._cache[next(iter(self._cache))]
        return curves


async def compared(members: Mapping[str, JobReader], number: str, curves: Curves) -> Json:
    """`number` is the one whose curves are wanted. If no job has it, the first is taken."""
    ids = sorted(members, key=in_natural_order)
    statuses = [listed_status(members[id_]) for id_ in ids]
    numbers = list(dict.fromkeys(name for status in statuses for name in status.numbers))
    number = number if number in numbers else next(iter(numbers), "")
    differing = differences(statuses)

    async def member(id_: str, status: Status, differs: dict[str, str]) -> Json:
        about = row(id_, status.manifest, status)
        own = await curves.of(f"{id_} {about['uid']}", members[id_], status)
        # After a restart, the steps that were done again replace the earlier ones.
        points = sorted({sample.step: sample.value for sample in own.get(number, ())}.items())
        stride = len(points) // max(_MOST_POINTS // len(ids), _FEWEST_EACH) + 1
        return about | {
            **cost(status),
            "differs": {name: text for name, text in differs.items() if text},
            "numbers": {name: shown_number(value) for name, value in status.numbers.items()},
            "curve": points[::-stride][::-1],
        }

    jobs = await run_together(map(member, ids, statuses, differing))
    return {
        "name": jobs[0]["group"]["name"],
        "where": jobs[0]["where"],
        "differing": list(differing[0]),
        "numbers": numbers,
        "number": number,
        "highestFirst": [name for name in numbers if Order.parse(name).highest_first],
        "jobs": jobs,
    }
