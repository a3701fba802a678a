"""Finding the cluster as kubectl does, and saying what is wrong when there is none."""

import os
import subprocess
import sys

import pytest

from oarlock.kube.credentials import load_credentials
from oarlock.kube.errors import CredentialsError

FIRST = """
current-context: one
contexts: [{name: one, context: {cluster: shared, user: ada, namespace: research}}]
clusters: [{name: shared, cluster: {server: "https://first.test/"}}]
"""
SECOND = """
current-context: two
contexts: [{name: two, context: {cluster: own}}]
clusters:
- {name: shared, cluster: {server: "https://shadowed.test"}}
- {name: own, cluster: {server: "second.test:6443"}}
users: [{name: ada, user: {tokenFile: token}}]
"""


@pytest.fixture
def files(tmp_path, monkeypatch):
    (tmp_path / ".kube").mkdir()
    first, second = tmp_path / "first", tmp_path / ".kube" / "config"
    first.write_text(FIRST)
    second.write_text(SECOND)
    second.with_name("token").write_text("secret\n")
    monkeypatch.setenv(
        "KUBECONFIG", os.pathsep.join(map(str, [tmp_path / "absent", first, second]))
    )
    return first, second


async def test_the_first_file_wins_and_paths_follow_their_own_file(files):
    credentials = await load_credentials()
    assert (credentials.server, credentials.namespace) == ("https://first.test", "research")
    assert (await credentials.identity()).headers == (("Authorization", "Bearer secret"),)


async def test_a_context_can_be_chosen(files):
    credentials = await load_credentials(context="two")
    assert (credentials.server, credentials.namespace) == ("https://second.test:6443", "default")
    with pytest.raises(CredentialsError, match=r"no context named 'three' \(found: one, two\)"):
        await load_credentials(context="three")


async def test_an_explicit_file_is_not_merged(files):
    with pytest.raises(CredentialsError, match="first: no user named 'ada'"):
        await load_credentials(str(files[0]))


async def test_the_home_file_is_the_default(files, tmp_path, monkeypatch):
    monkeypatch.delenv("KUBECONFIG")
    monkeypatch.setenv("HOME", str(tmp_path))
    assert (await load_credentials()).server == "https://second.test:6443"


async def test_there_is_no_fallback_server(tmp_path):
    with pytest.raises(CredentialsError, match=r"no kubeconfig at .*absent; set KUBECONFIG"):
        await load_credentials()
    with pytest.raises(CredentialsError, match=r"cannot read kubeconfig .*typo"):
        await load_credentials(str(tmp_path / "typo"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "current-context is not set"),
        ("a: [", "is not valid YAML"),
        ("- a", "is not a kubeconfig"),
        ("users: {a: b}", "users must be a list"),
        ("clusters: [{name: a, cluster: text}]", "clusters must be a list"),
    ],
)
async def test_a_broken_file_is_named(tmp_path, text, message):
    (tmp_path / "config").write_text(text)
    with pytest.raises(CredentialsError, match=message) as error:
        await load_credentials(str(tmp_path / "config"))
    assert str(tmp_path / "config") in str(error.value)
    assert "\n" not in str(error.value)


@pytest.mark.parametrize(
    ("cluster", "user", "message"),
    [
        ({"server": ""}, {}, "needs a server"),
        ({"server": "https://host.test:port"}, {}, "needs a server"),
        ({"certificate-authority": "lost.crt"}, {}, "cannot read certificate-authority .*lost.crt"),
        ({"certificate-authority-data": "a"}, {}, "certificate-authority-data is not base64"),
        ({"certificate-authority-data": "YWJj"}, {}, "not a PEM certificate"),
        ({"proxy-url": "ftp://proxy.test"}, {}, "must be http, https or socks5"),
        ({}, {"client-certificate-data": "YWJj"}, "matching PEM pair"),
        ({}, {"token": "two\nlines"}, "must be one line"),
    ],
)
async def test_a_broken_field_is_named(kubeconfig, cluster, user, message):
    with pytest.raises(CredentialsError, match=message):
        await load_credentials(kubeconfig({"server": "https://host.test"} | cluster, user))


@pytest.mark.parametrize(
    ("host", "proxied"),
    [
        ("api.test", True),
        ("api.inside.test", False),
        ("192.0.2.7", False),
        ("198.51.100.7", True),
        ("127.0.0.1", False),
    ],
)
async def test_proxy_variables_are_read_as_kubectl_reads_them(
    kubeconfig, monkeypatch, host, proxied
):
    monkeypatch.setenv("https_proxy", "proxy.test:3128")
    monkeypatch.setenv("no_proxy", ".inside.test, 192.0.2.0/24")
    credentials = await load_credentials(kubeconfig({"server": f"https://{host}"}))
    assert credentials.proxy == ("http://proxy.test:3128" if proxied else None)


def test_heavy_libraries_load_only_when_needed(files):
    program = """
import asyncio, sys
import oarlock.kube.errors, oarlock.kube.resources
assert "aiohttp" not in sys.modules
import oarlock.kube.api
asyncio.run(oarlock.kube.credentials.load_credentials())
assert "kubernetes" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
