"""Each way of logging in, and of renewing a login."""

import asyncio
import base64
import json
import shutil
import ssl
import subprocess
from urllib.parse import urlsplit

import pytest
from aiohttp import web

from oarlock.kube.api import Api
from oarlock.kube.credentials import load_credentials
from oarlock.kube.errors import CredentialsError, Unauthorized, Unreachable
from oarlock.kube.resources import PODS

EXEC_VERSION = "client.authentication.k8s.io/v1"


async def connect(path):
    async with Api(await load_credentials(path)) as api:
        return await api.serves(PODS)


@pytest.fixture
def cluster(apiserver):
    return {"server": apiserver.url, "certificate-authority": str(apiserver.ca_file)}


class Plugin:
    """An exec plugin: a script beside the kubeconfig that prints what it was last told to."""

    def __init__(self, folder):
        self.folder = folder
        self.script('echo >> "$FOLDER/runs"; cat "$FOLDER/$1"')
        self.user = {
            "exec": {
                "apiVersion": EXEC_VERSION,
                "command": "./plugin",
                "args": ["output"],
                "env": [{"name": "FOLDER", "value": str(folder)}],
                "installHint": "Ask your administrator.",
                "provideClusterInfo": True,
            }
        }

    def script(self, text):
        (self.folder / "plugin").write_text(f"#!/bin/sh\n{text}\n")
        (self.folder / "plugin").chmod(0o755)

    def prints(self, **status):
        output = {"apiVersion": EXEC_VERSION, "kind": "ExecCredential", "status": status}
        (self.folder / "output").write_text(json.dumps(output))

    @property
    def runs(self):
        return len((self.folder / "runs").read_text())


@pytest.fixture
def plugin(tmp_path):
    return Plugin(tmp_path)


@pytest.fixture
def pair(tmp_path):
    """A self-signed certificate for `cluster.test`, and its key."""
    certificate, key = tmp_path / "pair.crt", tmp_path / "pair.key"
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 "
        "-subj /CN=ada -addext subjectAltName=DNS:cluster.test"
    )
    subprocess.run(
        [*command.split(), "-out", certificate, "-keyout", key], check=True, capture_output=True
    )
    return certificate, key


@pytest.fixture
async def mutual_tls(pair):
    """The cluster entry of a server that accepts only clients who hold `pair`."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pair[0])
    context.load_cert_chain(*pair)
    context.verify_mode = ssl.CERT_REQUIRED

    async def discovery(_):
        return web.json_response({"resources": [{"name": "pods"}]})

    runner = web.ServerRunner(web.Server(discovery))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
    yield {
        "server": f"https://127.0.0.1:{runner.addresses[0][1]}",
        "certificate-authority": pair[0].name,
        "tls-server-name": "cluster.test",
    }
    await runner.cleanup()


async def test_a_wrong_token_is_unauthorized(kubeconfig, cluster):
    with pytest.raises(Unauthorized, match="refused our credentials"):
        await connect(kubeconfig(cluster, {"token": "wrong"}))


async def test_the_server_is_verified_unless_told_otherwise(kubeconfig, apiserver, cluster, pair):
    user = {"token": apiserver.token}
    for mistake in ({"certificate-authority": str(pair[0])}, {"tls-server-name": "other.test"}):
        with pytest.raises(Unreachable, match="certificate verify failed"):
            await connect(kubeconfig(cluster | mistake, user))
    insecure = {"server": apiserver.url, "insecure-skip-tls-verify": True}
    assert await connect(kubeconfig(insecure, user))


async def test_client_certificates_from_files_data_or_a_plugin(
    kubeconfig, mutual_tls, pair, plugin
):
    certificate, key = pair
    files = {"client-certificate": certificate.name, "client-key": key.name}
    data = {
        "client-certificate-data": base64.b64encode(certificate.read_bytes()).decode(),
        "client-key-data": base64.b64encode(key.read_bytes()).decode(),
    }
    plugin.prints(clientCertificateData=certificate.read_text(), clientKeyData=key.read_text())
    for user in (files, data, plugin.user):
        assert await connect(kubeconfig(mutual_tls, user))
    with pytest.raises(Unreachable):
        await connect(kubeconfig(mutual_tls))


async def test_requests_go_through_the_proxy(kubeconfig, server):
    server.reply({"resources": [{"name": "pods"}]})
    assert await connect(kubeconfig({"server": "http://cluster.test", "proxy-url": server.url}))
    assert server.requests[0].host == "cluster.test"


async def test_a_pod_uses_its_service_account_and_rereads_it_after_a_401(
    apiserver, tmp_path, monkeypatch
):
    monkeypatch.setattr("oarlock.kube.kubeconfig.SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(urlsplit(apiserver.url).port))
    with pytest.raises(CredentialsError, match="automountServiceAccountToken"):
        await load_credentials()
    shutil.copy(apiserver.ca_file, tmp_path / "ca.crt")
    (tmp_path / "namespace").write_text("system")
    (tmp_path / "token").write_text("revoked")
    async with Api(await load_credentials()) as api:
        (tmp_path / "token").write_text(apiserver.token)
        assert await api.serves(PODS)
        assert api.credentials.namespace == "system"


async def test_a_token_file_is_reread_on_the_same_connection(
    kubeconfig, server, tmp_path, monkeypatch
):
    monkeypatch.setattr("oarlock.kube.credentials.REREAD_SECONDS", 0)
    token = tmp_path / "token"
    token.write_text("old")
    path = kubeconfig({"server": server.url}, {"tokenFile": "token"})
    async with Api(await load_credentials(path)) as api:
        for rotate in (token.unlink, lambda: token.write_text("new")):
            rotate()
            server.reply()
            await api.get(PODS, "ns", "a")
    assert [r.headers["Authorization"] for r in server.requests] == ["Bearer old", "Bearer new"]
    assert len(server.connections) == 1


async def test_another_clusters_token_is_never_sent(kubeconfig, server):
    async with Api(await load_credentials(kubeconfig({"server": server.url}))) as api:
        kubeconfig({"server": "https://other.test"}, {"token": "for-the-other"})
        server.reply(status=401)
        with pytest.raises(CredentialsError, match=r"now names https://other\.test"):
            await api.get(PODS, "ns", "a")


async def test_many_401s_run_the_plugin_once(kubeconfig, apiserver, cluster, plugin):
    plugin.prints(token="revoked")
    async with Api(await load_credentials(kubeconfig(cluster, plugin.user))) as api:
        plugin.prints(token=apiserver.token)
        assert all(await asyncio.gather(*(api.serves(PODS) for _ in range(10))))
    assert plugin.runs == 2


async def test_a_plugin_runs_again_only_when_its_token_has_expired(kubeconfig, server, plugin):
    plugin.prints(token="old", expirationTimestamp="2000-01-01T00:00:00Z")
    credentials = await load_credentials(kubeconfig({"server": server.url}, plugin.user))
    plugin.prints(token="new", expirationTimestamp="2200-01-01T00:00:00Z")
    for _ in range(2):
        assert (await credentials.identity()).headers == (("Authorization", "Bearer new"),)
    assert plugin.runs == 2


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("echo session expired >&2; exit 3", "returned 3. session expired"),
        ("echo hello", "failed to decode"),
        ('cat "$FOLDER/output"', "neither a token nor a certificate"),
    ],
)
async def test_a_failed_plugin_is_an_error(kubeconfig, server, plugin, script, message):
    plugin.prints()
    plugin.script(script)
    with pytest.raises(CredentialsError, match=message):
        await load_credentials(kubeconfig({"server": server.url}, plugin.user))


async def test_a_missing_plugin_shows_its_install_hint(kubeconfig, server, plugin):
    (plugin.folder / "plugin").unlink()
    with pytest.raises(CredentialsError, match=r"was not found\. Ask your administrator"):
        await load_credentials(kubeconfig({"server": server.url}, plugin.user))


async def test_an_oidc_provider_gives_its_token(kubeconfig, server):
    claims = base64.urlsafe_b64encode(b'{"exp": 7000000000}').decode().rstrip("=")
    token = f"header.{claims}.signature"
    user = {"auth-provider": {"name": "oidc", "config": {"id-token": token}}}
    credentials = await load_credentials(kubeconfig({"server": server.url}, user))
    assert (await credentials.identity()).headers == (("Authorization", f"Bearer {token}"),)


async def test_requests_go_through_a_socks_proxy(kubeconfig, cluster, apiserver):
    asked = []

    async def pump(source, sink):
        while data := await source.read(65536):
            sink.write(data)
        sink.close()

    async def serve(reader, writer):
        await reader.readexactly((await reader.readexactly(2))[1])
        writer.write(b"\5\0")
        asked.append(await reader.readexactly((await reader.readexactly(5))[4]))
        port = int.from_bytes(await reader.readexactly(2))
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"\5\0\0\1" + bytes(6))
        await asyncio.gather(pump(reader, far_writer), pump(far_reader, writer))

    async with await asyncio.start_server(serve, "127.0.0.1") as proxy:
        cluster["proxy-url"] = f"socks5://127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        cluster["server"] = apiserver.url.replace("127.0.0.1", "localhost")
        path = kubeconfig(cluster, {"token": apiserver.token})
        assert await connect(path)
    assert asked == [b"localhost"]
    with pytest.raises(Unreachable):
        await connect(path)


async def test_every_field_of_impersonation_reaches_the_server(kubeconfig, cluster, apiserver):
    extra = {"example.com/team": ["a", "b"]}
    user = {"token": apiserver.token, "as": "ada", "as-uid": "7", "as-user-extra": extra}
    async with Api(await load_credentials(kubeconfig(cluster, user))) as api:
        reviews = await api.resource_for("authentication.k8s.io/v1", "SelfSubjectReview")
        seen = (await api.create(reviews, None, {}))["status"]["userInfo"]
    assert (seen["username"], seen["uid"], seen["extra"]) == ("ada", "7", extra)
