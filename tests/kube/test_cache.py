import asyncio

import pytest
from structlog.testing import capture_logs

from oarlock.kube.cache import Cache
from oarlock.kube.resources import CONFIG_MAPS
from tests.support.waiting import eventually_async

EXPIRED = {"code": 410, "reason": "Expired", "message": "too old resource version"}


def obj(name, version, value=None, uid=None, owner="job"):
    metadata = {
        "namespace": "ns",
        "name": name,
        "uid": uid or name,
        "resourceVersion": str(version),
        "labels": {"owner": owner} if owner else {},
    }
    return {"metadata": metadata, "data": {"value": value or f"{name}{version}"}}


def until(predicate):
    return eventually_async(predicate, interval=0.005)


@pytest.fixture
def changes():
    return []


@pytest.fixture
def follow(changes):
    def build(api, namespace):
        return Cache(
            api,
            CONFIG_MAPS,
            namespace=namespace,
            labels="owner",
            project=lambda obj: obj["data"]["value"],
            group=lambda obj: obj["metadata"]["labels"]["owner"],
            on_change=lambda old, new: changes.append((old, new)),
        )

    return build


@pytest.fixture
def cache(scripted, follow):
    return follow(scripted, "ns")


@pytest.fixture
def play(server, cache, background):
    """Runs the cache until it has used up the script and asks for more."""

    async def run():
        steps = len(server.script)
        background(cache.run())
        await until(lambda: len(server.requests) > steps)

    return run


def asked(server):
    return [request.query.get("resourceVersion", "list") for request in server.requests]


async def test_events_update_values_and_groups(server, cache, changes, play):
    server.page([obj("a", 1), obj("b", 2)], 2)
    server.stream(
        ("ADDED", obj("c", 3)),
        ("MODIFIED", obj("c", 4, value="c3")),
        ("MODIFIED", obj("a", 5, owner="other")),
        ("DELETED", obj("b", 6)),
    )
    await play()
    assert changes == [(None, "a1"), (None, "b2"), (None, "c3"), ("a1", "a5"), ("b2", None)]
    assert (cache.members("job"), cache.members("other")) == (["c3"], ["a5"])
    assert (len(cache), cache.get("ns", "a"), cache.get("ns", "b")) == (2, "a5", None)


async def test_a_stream_cut_mid_line_resumes_without_a_list(server, cache, play):
    server.page([], 1)
    server.stream(("ADDED", obj("a", 2)), b'{"type":"ADDED","obj')
    server.stream(("ADDED", obj("b", 3)))
    await play()
    assert cache.values() == ["a2", "b3"]
    assert asked(server) == ["list", "1", "2", "3"]


async def test_a_bookmark_only_advances_the_version(server, changes, play):
    server.page([], 1)
    server.stream(("BOOKMARK", {"metadata": {"resourceVersion": "9"}}))
    await play()
    assert (asked(server), changes) == (["list", "1", "9"], [])


async def test_a_silent_connection_is_given_up(server, cache, play, monkeypatch):
    monkeypatch.setattr("oarlock.kube.api.WATCH_SECONDS", (0, 0))
    monkeypatch.setattr("oarlock.kube.api.WATCH_GRACE_SECONDS", 0.1)
    server.page([], 1)
    server.stream(stay_open=True)
    await play()
    assert asked(server)[:3] == ["list", "1", "1"]


async def test_instant_closes_back_off(server, play):
    server.page([], 1)
    for _ in range(4):
        server.stream()
    started = asyncio.get_running_loop().time()
    await play()
    assert asyncio.get_running_loop().time() - started >= (0.05 + 0.1 + 0.2 + 0.4) / 2


@pytest.mark.parametrize("form", ["status", "event"])
async def test_an_expired_watch_finds_what_changed_in_the_gap(server, changes, play, form):
    server.page([obj("same", 1), obj("gone", 2), obj("reborn", 3)], 3)
    if form == "status":
        server.reply(EXPIRED, 410)
    else:
        server.stream(("ERROR", EXPIRED))
    server.page([obj("same", 1), obj("reborn", 7, uid="second"), obj("new", 8)], 9)
    await play()
    assert changes[3:] == [("gone2", None), ("reborn3", "reborn7"), (None, "new8")]
    assert asked(server) == ["list", "3", "list", "9"]


async def test_a_server_restored_from_a_backup_is_believed(server, cache, play):
    server.page([obj("a", 90), obj("b", 91)], 91)
    server.stream(("ERROR", {"code": 504, "message": "Timeout: Too large resource version: 91"}))
    server.page([obj("a", 5)], 6)
    await play()
    assert cache.values() == ["a5"]


async def test_a_partial_list_is_never_visible(server, cache, changes, background):
    last_page = asyncio.Event()
    server.page([obj("stale", 1)], 1, more="t")
    server.reply(EXPIRED, 410)
    server.page([obj("a", 2)], 4, more="t")
    server.page([obj("b", 3)], 4, more="t")
    server.page([obj("c", 4)], 4, after=last_page)
    background(cache.run())
    await until(lambda: not server.script)
    assert (cache.synced.is_set(), len(cache), changes) == (False, 0, [])
    last_page.set()
    await cache.synced.wait()
    assert cache.values() == ["a2", "b3", "c4"]


async def test_an_unreadable_object_is_logged_and_is_not_a_deletion(server, cache, play):
    server.page([obj("a", 1), obj("bad", 2) | {"data": {}}], 2)
    server.stream(("MODIFIED", obj("a", 3) | {"data": {}}), ("ADDED", obj("b", 4)))
    with capture_logs() as logs:
        await play()
    assert cache.values() == ["a1", "b4"]
    assert [line["object"] for line in logs] == ["ns/bad", "ns/a"]


async def test_late_events_do_not_undo_a_remembered_write(server, cache, changes, background):
    late = asyncio.Event()
    server.page([obj("a", 8)], 8)
    server.stream(
        ("MODIFIED", obj("a", 9)), ("MODIFIED", obj("a", 10)), ("DELETED", obj("a", 11)), after=late
    )
    background(cache.run())
    await cache.synced.wait()
    cache.remember(obj("a", 10))
    cache.remember(obj("a", 9))
    assert cache.get("ns", "a") == "a10"
    late.set()
    await until(lambda: not len(cache))
    assert changes == [(None, "a8"), ("a8", "a10"), ("a10", None)]


async def test_a_late_reply_does_not_resurrect_a_deleted_object(server, cache, play):
    server.page([], 1)
    server.stream(("ADDED", obj("a", 2)), ("DELETED", obj("a", 3)))
    await play()
    cache.remember(obj("a", 2))
    assert cache.values() == []


async def test_a_write_made_during_a_list_survives_it(server, cache, background):
    slow = asyncio.Event()
    server.page([obj("a", 4)], 5, after=slow)
    background(cache.run())
    await until(lambda: server.requests)
    for reply in (obj("deleted", 3), obj("a", 6), obj("b", 7)):
        cache.remember(reply)
    slow.set()
    await cache.synced.wait()
    assert cache.members("job") == ["a6", "b7"]


async def test_remember_ignores_what_the_watch_could_not_correct(server, cache, play):
    server.page([], 1)
    await play()
    elsewhere = obj("a", 2)
    elsewhere["metadata"]["namespace"] = "other"
    for reply in (elsewhere, obj("b", 3, owner=None), obj("c", "opaque"), {"kind": "Status"}):
        cache.remember(reply)
    assert cache.values() == []


async def test_a_forgotten_object_stays_gone(server, cache, changes, background):
    late = asyncio.Event()
    server.page([obj("a", 1)], 1)
    server.stream(
        ("MODIFIED", obj("a", 2)),
        ("DELETED", obj("a", 3)),
        ("ADDED", obj("a", 4, uid="second")),
        after=late,
    )
    background(cache.run())
    await cache.synced.wait()
    cache.forget("ns", "a", "another")
    assert len(cache) == 1
    cache.forget("ns", "a", "a")
    late.set()
    await until(cache.values)
    assert changes == [(None, "a1"), ("a1", None), (None, "a4")]


async def test_a_real_object_that_loses_its_label_looks_deleted(
    api, namespace, follow, changes, background
):
    cache = follow(api, namespace)
    background(cache.run())
    await cache.synced.wait()
    body = {"metadata": {"name": "a", "labels": {"owner": "job"}}, "data": {"value": "one"}}
    cache.remember(await api.create(CONFIG_MAPS, namespace, body))
    assert cache.members("job") == ["one"]
    cache.remember(await api.patch(CONFIG_MAPS, namespace, "a", {"metadata": {"labels": None}}))
    await until(lambda: not len(cache))
    assert changes == [(None, "one"), ("one", None)]


async def test_the_cache_rides_out_a_real_restart(
    apiserver, api, namespace, follow, changes, background
):
    body = {"metadata": {"name": "a", "labels": {"owner": "job"}}, "data": {"value": "one"}}
    uid = (await api.create(CONFIG_MAPS, namespace, body))["metadata"]["uid"]
    cache = follow(api, namespace)
    background(cache.run())
    await cache.synced.wait()
    await asyncio.to_thread(apiserver.restart)
    await api.delete(CONFIG_MAPS, namespace, "a", uid=uid)
    await until(lambda: not len(cache))
    assert changes == [(None, "one"), ("one", None)]


async def test_a_watch_that_keeps_failing_is_stuck_until_it_hears_again(
    server, cache, background, monkeypatch
):
    monkeypatch.setattr("oarlock.kube.cache.FAILING_SECONDS", 0.05)
    mended = asyncio.Event()
    server.page([], 1)
    for _ in range(4):
        server.reply({"message": "not for you"}, status=403)
    server.stream(("ADDED", obj("a", 2)), stay_open=True, after=mended)
    assert cache.stuck is None
    background(cache.run())
    assert await until(lambda: cache.stuck) == "not for you"
    mended.set()
    await until(lambda: cache.get("ns", "a"))
    assert cache.stuck is None


async def test_a_watch_that_gets_no_answer_is_stuck(cache, background, monkeypatch):
    monkeypatch.setattr("oarlock.kube.cache.SILENT_SECONDS", 0.05)
    background(cache.run())
    assert "does not answer" in await until(lambda: cache.stuck)


async def test_a_watch_without_bookmarks_keeps_its_version_fresh_without_a_list(
    server, cache, background, monkeypatch
):
    monkeypatch.setattr("oarlock.kube.watch._HEALTHY_SECONDS", 0)
    server.page([], 1)
    for present in (50, 90):
        server.stream()
        server.page([obj("not-selected", present)], present, more="more")
    background(cache.run())
    await until(lambda: len(server.requests) == 6)
    queries = [request.query for request in server.requests[1:]]
    assert [query["resourceVersion"] for query in queries[::2]] == ["1", "1", "50"]
    assert [dict(query) for query in queries[1::2]] == [{"limit": "1"}] * 2
    assert len(cache) == 0
