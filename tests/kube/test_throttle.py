import asyncio
import time

from oarlock.kube.throttle import RateLimit, Throttle


async def crowd(throttle, count):
    """Send `count` callers through. Returns their order of entry, and the most inside at once."""
    order, inside, peak = [], set(), 0

    async def enter(number):
        nonlocal peak
        async with throttle:
            order.append(number)
            inside.add(number)
            peak = max(peak, len(inside))
            await asyncio.sleep(0)
            inside.remove(number)

    await asyncio.gather(*map(enter, range(count)))
    return order, peak


async def test_callers_enter_in_order_up_to_the_cap():
    assert await crowd(Throttle(3), 20) == (list(range(20)), 3)


async def test_one_overload_halves_the_cap_once():
    throttle = Throttle(8)
    for _ in range(8):
        throttle.shrink(60)
        throttle.grow()
    assert (await crowd(throttle, 20))[1] == 4


async def test_the_cap_falls_to_one_and_recovers():
    throttle = Throttle(8)
    for _ in range(10):
        throttle.shrink(0)
    assert (await crowd(throttle, 20))[1] == 1
    for _ in range(100):
        throttle.grow()
    assert (await crowd(throttle, 20))[1] == 8


async def test_cancelled_callers_leak_no_slot():
    throttle = Throttle(1)
    async with throttle:
        early, late = (asyncio.create_task(throttle.__aenter__()) for _ in range(2))
        await asyncio.sleep(0)
        early.cancel()
    late.cancel()  # It has just been given the slot.
    async with asyncio.timeout(5):
        assert await crowd(throttle, 3) == ([0, 1, 2], 1)


async def test_the_rate_limit_spaces_requests_beyond_the_burst():
    rate = RateLimit(qps=100, burst=5)
    started = time.monotonic()
    starts = [asyncio.create_task(rate.wait()) for _ in range(15)]
    await asyncio.sleep(0)
    assert all(start.done() for start in starts[:5])
    await asyncio.gather(*starts)
    assert time.monotonic() - started >= 0.099
