import asyncio
import time

import pytest
from aiohttp import web

from oarlock.kube.api import Api
from oarlock.kube.errors import NotFound
from oarlock.kube.lease import Lease, LeaseLost
from oarlock.kube.resources import CONFIG_MAPS, LEASES, PODS
from tests.support.waiting import eventually_async


def lease_of(*args, duration=15, renew_deadline=10, retry=0.01):
    return Lease(*args, duration=duration, renew_deadline=renew_deadline, retry=retry)


@pytest.fixture
def candidate(api, namespace):
    def build(identity, duration=60, renew_deadline=30):
        timing = {"duration": duration, "renew_deadline": renew_deadline, "retry": 0.05}
        return Lease(api, namespace, "lead", identity, **timing)

    return build


@pytest.fixture
def record(api, namespace):
    async def read():
        return (await api.get(LEASES, namespace, "lead"))["spec"]

    return read


async def store(request):
    return web.json_response(await request.json())


async def test_one_of_two_candidates_leads_until_it_releases(api, namespace, record, background):
    leases = [lease_of(api, namespace, "lead", name, retry=0.5) for name in "ab"]
    running = {background(lease.acquire()): lease for lease in leases}
    (won,), (waiting,) = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
    running[won].check()
    with pytest.raises(LeaseLost):
        running[waiting].check()
    await running[won].release()
    with pytest.raises(LeaseLost):
        running[won].check()
    await asyncio.wait_for(waiting, 10)  # Less than the duration, so it is the release that did it.
    assert (await record())["leaseTransitions"] == 1


async def test_a_paused_leader_is_replaced_and_then_fenced(api, namespace, candidate, record):
    paused = candidate("paused", duration=1, renew_deadline=0.9)
    await paused.acquire()
    await candidate("standby").acquire()
    async with Api(api.credentials) as writer:
        writer.before_write = paused.check
        with pytest.raises(LeaseLost):
            await writer.create(CONFIG_MAPS, namespace, {"metadata": {"name": "damage"}})
    with pytest.raises(LeaseLost):
        await paused.keep()
    await paused.release()
    assert (await record())["holderIdentity"] == "standby"


@pytest.mark.parametrize("year", [2000, 2100])
async def test_a_holders_clock_is_not_believed(api, namespace, candidate, year):
    spec = {
        "holderIdentity": "client-go",
        "leaseDurationSeconds": 1,
        "renewTime": f"{year}-01-01T00:00:00.000000Z",
    }
    await api.create(LEASES, namespace, {"metadata": {"name": "lead"}, "spec": spec})
    started = time.monotonic()
    await asyncio.wait_for(candidate("standby").acquire(), 10)
    assert time.monotonic() - started >= 1


async def test_the_leader_survives_edits_and_stops_for_a_new_holder(
    api, namespace, candidate, record
):
    lease = candidate("leader")
    await lease.acquire()
    keeping = asyncio.create_task(lease.keep())
    edited = await api.patch(LEASES, namespace, "lead", {"metadata": {"labels": {"a": "b"}}})

    async def renewed():
        return (await record())["renewTime"] > edited["spec"]["renewTime"]

    await eventually_async(renewed)
    await api.delete(LEASES, namespace, "lead", uid=edited["metadata"]["uid"])
    await eventually_async(lambda: api.list(LEASES, namespace))
    await api.patch(LEASES, namespace, "lead", {"spec": {"holderIdentity": "usurper"}})
    with pytest.raises(LeaseLost, match="usurper holds it"):
        await keeping


async def test_a_missing_namespace_is_raised_at_once(api):
    with pytest.raises(NotFound, match="nowhere"):
        await lease_of(api, "nowhere", "lead", "a").acquire()


async def test_the_deadline_cancels_hung_renewals(server, scripted):
    server.reply({}, 404)
    server.script.append(store)
    lease = lease_of(scripted, "ns", "lead", "a", renew_deadline=0.3)
    await lease.acquire()
    with pytest.raises(LeaseLost, match="not renewed in time"):
        await asyncio.wait_for(lease.keep(), 10)


async def test_one_hung_renewal_does_not_lose_the_lease(server, scripted, background):
    server.reply({}, 404)
    server.script.extend([store, server.hang])
    server.otherwise = store
    lease = lease_of(scripted, "ns", "lead", "a", renew_deadline=1)
    await lease.acquire()
    background(lease.keep())
    await eventually_async(lambda: len(server.requests) > 4)
    lease.check()


async def test_the_lease_is_renewed_through_a_storm_of_429s(server, scripted, background):
    async def throttle_pods(request):
        if request.path.endswith("/pods"):
            return web.Response(status=429, headers={"Retry-After": "30"})
        return await store(request)

    server.reply({}, 404)
    server.otherwise = throttle_pods
    async with Api(scripted.credentials) as own:
        lease = lease_of(own, "ns", "lead", "a")
        await lease.acquire()
        for _ in range(500):
            background(scripted.create(PODS, "ns", {}))
        keeping = background(lease.keep())
        await eventually_async(lambda: sum(r.method == "PUT" for r in server.requests) > 10)
        keeping.cancel()
    lease.check()
    assert sum(request.path.endswith("/pods") for request in server.requests) == 64
