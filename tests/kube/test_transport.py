"""Retries, fencing and broken replies, against a scripted server."""

import asyncio
import socket

import pytest
from aiohttp import web

from oarlock._version import __version__
from oarlock.kube.api import Api
from oarlock.kube.credentials import load_credentials
from oarlock.kube.errors import Conflict, Invalid, Overloaded, Unreachable
from oarlock.kube.resources import PODS
from tests.support.waiting import eventually_async

AT_ONCE = {"Retry-After": "0"}


@pytest.mark.parametrize("status", [429, 503])
async def test_retry_after_is_honoured_a_bounded_number_of_times(
    server, scripted_credentials, status
):
    for _ in range(5):
        server.reply({"message": "busy"}, status, AT_ONCE)
    server.reply({"kind": "Pod"})
    async with Api(scripted_credentials, retries=2) as api:
        with pytest.raises(Overloaded, match="busy"):
            await api.create(PODS, "ns", {})
        assert len(server.requests) == 3
        assert await api.create(PODS, "ns", {}) == {"kind": "Pod"}


async def test_requests_in_line_wait_out_a_retry_after_too(server, scripted_credentials):
    server.reply({}, 429, {"Retry-After": "1"})
    server.reply()
    server.reply()
    loop = asyncio.get_running_loop()
    started = loop.time()
    async with Api(scripted_credentials, max_in_flight=1) as api:
        await asyncio.gather(api.get(PODS, "ns", "a"), api.get(PODS, "ns", "b"))
    assert loop.time() - started >= 1
    assert [request.url.name for request in server.requests] == ["a", "a", "b"]


async def test_a_500_without_retry_after_is_raised_at_once(server, scripted):
    server.reply({"message": "failed calling\nwebhook"}, 500)
    with pytest.raises(Overloaded, match="failed calling webhook"):
        await scripted.create(PODS, "ns", {})


async def test_a_create_whose_reply_is_lost_is_not_sent_again(server, scripted):
    async def drop(request):
        request.transport.abort()
        return web.Response()

    server.reply()
    server.otherwise = drop
    await scripted.get(PODS, "ns", "opens-the-connection")
    with pytest.raises(Unreachable, match=server.url):
        await scripted.create(PODS, "ns", {})
    assert len(server.requests) == 2


async def test_a_closed_port_names_the_server(kubeconfig):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"https://127.0.0.1:{closed.getsockname()[1]}"
        async with Api(await load_credentials(kubeconfig({"server": url}))) as api:
            with pytest.raises(Unreachable, match=url):
                await api.get(PODS, "ns", "a")


async def test_a_web_page_is_not_taken_for_a_reply(server, scripted):
    server.stream(b"<html>Sign in</html>")
    with pytest.raises(Unreachable, match="did not answer as a Kubernetes API server"):
        await scripted.get(PODS, "ns", "a")


async def test_a_body_that_is_not_json_is_invalid(scripted):
    with pytest.raises(Invalid, match="cannot be sent as JSON"):
        await scripted.create(PODS, "ns", {"data": {1, 2}})


async def test_the_fence_is_checked_before_each_try_of_a_write(server, scripted):
    def fence():
        if server.requests:
            raise PermissionDenied

    class PermissionDenied(Exception):
        pass

    scripted.before_write = fence
    server.reply({}, 429, AT_ONCE)
    server.reply({"kind": "Pod"})
    for write in (
        lambda: scripted.create(PODS, "ns", {}),
        lambda: scripted.replace(PODS, "ns", "a", {}),
        lambda: scripted.patch(PODS, "ns", "a", {}),
        lambda: scripted.apply(PODS, "ns", "a", {}),
        lambda: scripted.delete(PODS, "ns", "a", uid="u"),
    ):
        with pytest.raises(PermissionDenied):
            await write()
    assert await scripted.get(PODS, "ns", "a") == {"kind": "Pod"}
    assert [request.method for request in server.requests] == ["POST", "GET"]


async def test_a_delete_conflict_that_is_not_about_the_uid_is_raised(server, scripted):
    server.reply({"reason": "Conflict", "message": "the object has been modified"}, 409)
    with pytest.raises(Conflict):
        await scripted.delete(PODS, "ns", "a", uid="u")


async def test_a_list_starts_again_when_its_token_expires(server, scripted):
    server.page([{"n": "stale"}], 1, more="t1")
    server.reply({"reason": "Expired"}, 410)
    server.page([{"n": 1}], 2, more="t2")
    server.page([{"n": 2}], 2)
    assert [item["n"] for item in await scripted.list(PODS)] == [1, 2]
    assert [r.query.get("continue") for r in server.requests] == [None, "t1", None, "t2"]


async def test_logs_come_as_whole_lines(server, scripted):
    server.stream(b"one\ntw", b"o\n\n\xff", b"three")
    lines = [line async for line in scripted.logs("ns", "pod", "main", tail=0)]
    assert lines == [b"one\n", b"two\n", b"\n", b"\xffthree"]
    (request,) = server.requests
    assert (request.path, request.query["tailLines"]) == ("/api/v1/namespaces/ns/pods/pod/log", "0")
    assert request.headers["User-Agent"] == f"oarlock/{__version__}"


async def test_streams_take_no_slot(server, scripted_credentials):
    server.stream(stay_open=True)
    server.reply({"kind": "Pod"})
    async with Api(scripted_credentials, max_in_flight=1) as api:
        following = asyncio.ensure_future(anext(api.logs("ns", "a", "main", follow=True)))
        await eventually_async(lambda: server.requests, interval=0.005)
        assert await api.get(PODS, "ns", "a") == {"kind": "Pod"}
        following.cancel()
