"""The verbs, against a real API server."""

import asyncio
from contextlib import aclosing

import pytest

from oarlock.kube.api import Api
from oarlock.kube.credentials import load_credentials
from oarlock.kube.errors import AlreadyExists, Conflict, Forbidden, Invalid, NotFound
from oarlock.kube.resources import (
    BUILT_IN,
    CONFIG_MAPS,
    PODS,
    ROLE_BINDINGS,
    ROLES,
    SERVICES,
    Resource,
)
from tests.support.waiting import eventually_async


def config_map(name, **labels):
    return {"metadata": {"name": name, "labels": labels}, "data": {"a": "1"}}


async def test_refusals_have_their_own_types(api, namespace):
    stored = await api.create(CONFIG_MAPS, namespace, config_map("one"))
    with pytest.raises(AlreadyExists) as taken:
        await api.create(CONFIG_MAPS, namespace, config_map("one"))
    assert not isinstance(taken.value, Conflict)
    with pytest.raises(NotFound, match='"two" not found'):
        await api.get(CONFIG_MAPS, namespace, "two")
    with pytest.raises(Invalid, match=r"metadata\.name"):
        await api.create(CONFIG_MAPS, namespace, config_map("Not_A_Name"))
    await api.replace(CONFIG_MAPS, namespace, "one", stored | {"data": {"a": "2"}})
    with pytest.raises(Conflict):
        await api.replace(CONFIG_MAPS, namespace, "one", stored)


async def test_a_dry_run_stores_nothing(api, namespace):
    assert (await api.create(CONFIG_MAPS, namespace, config_map("one"), dry_run=True))["data"]
    with pytest.raises(NotFound):
        await api.get(CONFIG_MAPS, namespace, "one")


async def test_merge_patch_json_patch_and_apply(api, namespace):
    await api.create(CONFIG_MAPS, namespace, config_map("one"))
    await api.patch(CONFIG_MAPS, namespace, "one", {"data": {"b": "2"}})
    await api.patch(CONFIG_MAPS, namespace, "one", [{"op": "remove", "path": "/data/a"}])
    body = {"apiVersion": "v1", "kind": "ConfigMap", "data": {"b": "3", "c": "4"}}
    assert (await api.apply(CONFIG_MAPS, namespace, "one", body))["data"] == body["data"]


async def test_a_status_write_needs_the_version_that_was_read(api, namespace):
    body = {"metadata": {"name": "one"}, "spec": {"clusterIP": "None"}}
    read = await api.create(SERVICES, namespace, body)
    condition = {"type": "Seen", "status": "True", "reason": "Test", "message": ""}
    read["status"] = {"conditions": [condition | {"lastTransitionTime": "2025-01-01T00:00:00Z"}]}
    stored = await api.replace(SERVICES, namespace, "one", read, subresource="status")
    assert stored["status"]["conditions"][0]["type"] == "Seen"
    with pytest.raises(Conflict):
        await api.replace(SERVICES, namespace, "one", read, subresource="status")


@pytest.mark.parametrize(
    ("resource", "body"),
    [
        (CONFIG_MAPS, config_map("one")),
        (
            PODS,
            {"metadata": {"name": "one"}, "spec": {"containers": [{"name": "c", "image": "i"}]}},
        ),
    ],
)
async def test_delete_spares_a_successor_of_the_same_name(api, namespace, resource, body):
    uid = (await api.create(resource, namespace, body))["metadata"]["uid"]
    assert await api.delete(resource, namespace, "one", uid=uid, grace=0)
    assert await api.delete(resource, namespace, "one", uid=uid) is None
    successor = await api.create(resource, namespace, body)
    assert await api.delete(resource, namespace, "one", uid=uid) is None
    assert await api.get(resource, namespace, "one") == successor


async def test_lists_are_paged_selected_and_shaped_like_single_reads(api, namespace):
    for name in "abcde":
        await api.create(CONFIG_MAPS, namespace, config_map(name, team="x"))
    other = await api.create(CONFIG_MAPS, namespace, config_map("other"))
    pages = [page async for page in api.pages(CONFIG_MAPS, namespace, labels="team=x", limit=2)]
    assert len(pages) == 3
    assert [item["metadata"]["name"] for page in pages for item in page["items"]] == [*"abcde"]
    assert await api.list(CONFIG_MAPS, namespace, fields="metadata.name=other") == [other]


async def test_a_watch_carries_huge_objects_and_unicode_line_breaks(api, namespace):
    version = (await api.create(CONFIG_MAPS, namespace, config_map("a")))["metadata"]
    data = {"text": "next\u0085line\u2028" + "x" * 1_000_000}
    await api.patch(CONFIG_MAPS, namespace, "a", {"data": data})
    events = api.watch(CONFIG_MAPS, namespace, version["resourceVersion"], fields="metadata.name=a")
    async with aclosing(events):
        change, obj = await anext(events)
    assert (change, obj["data"]["text"]) == ("MODIFIED", data["text"])


async def test_discovery_agrees_with_the_built_in_resources(api):
    found = await asyncio.gather(*(api.resource_for(*key) for key in BUILT_IN))
    assert found == list(BUILT_IN.values())
    assert await api.serves(PODS)
    assert not await api.serves(Resource("example.test", "v1", "things", "Thing"))
    assert not await api.serves(Resource("", "v1", "things", "Thing"))
    assert await api.resource_for("v1", "Thing") is None


async def test_may_reports_the_permissions_of_an_impersonated_user(
    api, namespace, apiserver, kubeconfig
):
    rule = {"apiGroups": [""], "resources": ["pods/log"], "verbs": ["get"]}
    await api.create(ROLES, namespace, {"metadata": {"name": "r"}, "rules": [rule]})
    binding = {
        "metadata": {"name": "r"},
        "roleRef": {"kind": "Role", "name": "r"},
        "subjects": [{"kind": "User", "name": "ada"}],
    }
    await api.create(ROLE_BINDINGS, namespace, binding)
    cluster = {"server": apiserver.url, "certificate-authority": str(apiserver.ca_file)}
    path = kubeconfig(cluster, {"token": apiserver.token, "as": "ada"})
    async with Api(await load_credentials(path)) as ada:
        await eventually_async(lambda: ada.may("get", PODS, namespace, subresource="log"))
        assert not await ada.may("get", PODS, None, subresource="log")
        assert not await ada.may("get", PODS, namespace)
        with pytest.raises(Forbidden, match='"ada" cannot list'):
            await ada.list(PODS, namespace)


def test_paths_escape_their_parts():
    assert PODS.path("a/b", "c?d", "log") == "/api/v1/namespaces/a%2Fb/pods/c%3Fd/log"
    assert ROLES.path() == "/apis/rbac.authorization.k8s.io/v1/roles"


@pytest.mark.parametrize("name", ["", ".", ".."])
def test_a_name_never_collapses_into_its_collection(name):
    with pytest.raises(Invalid, match="not a valid Kubernetes name"):
        PODS.path("default", name)
