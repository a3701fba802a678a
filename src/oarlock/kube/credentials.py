"""How to reach the API server and prove who we are, kept fresh as tokens rotate."""

import asyncio
import base64
import ipaddress
import math
import os
import re
import ssl
import tempfile
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from urllib.parse import quote, urlsplit
from urllib.request import getproxies, proxy_bypass

from .errors import CredentialsError
from .kubeconfig import Profile, find_profile, read_profile
from .resources import Json

REREAD_SECONDS = 60.0


@dataclass(frozen=True, repr=False)
class _Pem:
    authority: bytes
    certificate: bytes
    key: bytes
    insecure: bool


@dataclass(frozen=True, repr=False)
class ClientIdentity:
    """What a request presents, until the Unix time `expires`."""

    headers: tuple[tuple[str, str], ...]
    tls: ssl.SSLContext
    pem: _Pem
    expires: float


class Credentials:
    """Made by `load_credentials`. Several `Api` objects may share one."""

    def __init__(self, profile: Profile) -> None:
        self.server = profile.server
        self.namespace = profile.namespace
        self.tls_server_name: str | None = profile.cluster.get("tls-server-name") or None
        self.proxy = _proxy(profile)
        self._profile = profile
        self._identity = _identify(profile, previous=None)
        self._reloading = asyncio.Lock()

    async def identity(self) -> ClientIdentity:
        identity = self._identity
        if time.time() < identity.expires:
            return identity
        try:
            await self.reload(identity)
        except CredentialsError:
            if self._profile.user.get("exec"):
                raise
            # A file may be caught mid-rotation. What it held is good until the server says not.
            self._identity = replace(self._identity, expires=time.time() + REREAD_SECONDS)
        return self._identity

    async def reload(self, stale: ClientIdentity) -> None:
        """Replace `stale`, once however many requests find it wanting."""
        async with self._reloading:
            if self._identity is stale:
                self._identity = await asyncio.to_thread(self._read_again)

    def _read_again(self) -> ClientIdentity:
        profile = self._profile
        if profile.files:
            profile = read_profile(profile.files, profile.context)
        if profile.server != self.server:
            moved = f"{profile.origin} now names {profile.server}, not {self.server}"
            raise CredentialsError(f"{moved}; start again")
        return _identify(profile, self._identity)


async def load_credentials(
    kubeconfig: str | None = None, context: str | None = None
) -> Credentials:
    """Use `kubeconfig`, else $KUBECONFIG, else ~/.kube/config, else the pod's service account."""
    return await asyncio.to_thread(lambda: Credentials(find_profile(kubeconfig, context)))


def _identify(profile: Profile, previous: ClientIdentity | None) -> ClientIdentity:
    user = profile.user
    pem = _Pem(
        authority=_file_or_data(profile, profile.cluster, "certificate-authority"),
        certificate=_file_or_data(profile, user, "client-certificate"),
        key=_file_or_data(profile, user, "client-key"),
        insecure=profile.cluster.get("insecure-skip-tls-verify") is True,
    )
    expires = time.time() + REREAD_SECONDS
    token = _file(profile, user, "tokenFile").decode("latin-1") or user.get("token")
    if not token and user.get("auth-provider"):
        token = _auth_provider_token(profile)
    elif not token and not pem.certificate and user.get("exec"):
        token, pem, expires = _run_exec_plugin(profile, pem)
    # Connections are pooled by TLS context, so an unchanged one keeps them open.
    tls = previous.tls if previous and previous.pem == pem else _tls_context(profile, pem)
    return ClientIdentity(_headers(profile, str(token or "").strip()), tls, pem, expires)


def _headers(profile: Profile, token: str) -> tuple[tuple[str, str], ...]:
    user = profile.user
    headers = []
    if token:
        headers.append(("Authorization", f"Bearer {token}"))
    elif user.get("username"):
        login = f"{user['username']}:{user.get('password', '')}".encode()
        headers.append(("Authorization", f"Basic {base64.b64encode(login).decode()}"))
    if user.get("as"):
        headers.append(("Impersonate-User", str(user["as"])))
        headers += [("Impersonate-Group", str(group)) for group in user.get("as-groups") or ()]
        if user.get("as-uid"):
            headers.append(("Impersonate-Uid", str(user["as-uid"])))
        for key, values in (user.get("as-user-extra") or {}).items():
            headers += [(f"Impersonate-Extra-{quote(key, safe='')}", str(v)) for v in values]
    for name, value in headers:
        if not value.isprintable():
            raise profile.error(f"the {name} value must be one line of text")
    return tuple(headers)


def _file_or_data(profile: Profile, entry: Json, field: str) -> bytes:
    try:
        return base64.b64decode(entry.get(f"{field}-data") or "") or _file(profile, entry, field)
    except (TypeError, ValueError) as error:
        raise profile.error(f"{field}-data is not base64") from error


def _file(profile: Profile, entry: Json, field: str) -> bytes:
    try:
        return Path(entry[field]).read_bytes() if entry.get(field) else b""
    except OSError as error:
        raise profile.error(f"cannot read {field} {entry[field]}: {error.strerror}") from error


def _tls_context(profile: Profile, pem: _Pem) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Like Go, trust an intermediate CA.
    if pem.insecure:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif pem.authority:
        try:
            context.load_verify_locations(cadata=pem.authority.decode("ascii", "ignore"))
        except (ssl.SSLError, ValueError) as error:
            raise profile.error("certificate-authority is not a PEM certificate") from error
    elif profile.server.startswith("https:"):
        context.load_default_certs()
    if pem.certificate or pem.key:
        try:
            # The ssl module loads keys from files only. This one is private and short-lived.
            with tempfile.NamedTemporaryFile(buffering=0) as file:
                file.write(pem.certificate + b"\n" + pem.key)
                context.load_cert_chain(file.name, password="")
        except OSError as error:
            pair = "client-certificate and client-key, which must be a matching PEM pair"
            raise profile.error(f"cannot load {pair}: {error}") from error
    return context


def _proxy(profile: Profile) -> str | None:
    url = urlsplit(profile.server)
    proxies = getproxies()
    proxy: str | None = profile.cluster.get("proxy-url")
    if not proxy and not _is_direct(url.hostname or "", proxies.get("no", "")):
        proxy = proxies.get(url.scheme)
    if not proxy:
        return None
    if "://" not in proxy:
        return f"http://{proxy}"
    if not proxy.startswith(("http://", "https://", "socks5://")):
        raise profile.error("a proxy must be http, https or socks5")
    if proxy.startswith("socks5://") and not re.search(r":[0-9]+/?$", proxy):
        return f"{proxy.rstrip('/')}:1080"
    return proxy


def _is_direct(host: str, no_proxy: str) -> bool:
    """Go's reading of NO_PROXY, which adds loopback and address ranges to Python's."""
    for network in ("127.0.0.0/8", "::1", *no_proxy.split(",")):
        with suppress(ValueError):
            if ipaddress.ip_address(host) in ipaddress.ip_network(network.strip(), strict=False):
                return True
    return host == "localhost" or bool(proxy_bypass(host))


def _run_exec_plugin(profile: Profile, pem: _Pem) -> tuple[str, _Pem, float]:
    """The plugin's token, `pem` with its certificate, and when they expire."""
    # Plugins are run by the official client, which is slow to import: only their users pay.
    # The loader above ExecProvider would log a failure and go on without credentials.
    from kubernetes.config.exec_provider import ExecProvider
    from kubernetes.config.kube_config import ConfigNode

    plugin = profile.user["exec"]
    failed = f"credential plugin {plugin.get('command')}"
    cluster = ConfigNode("cluster", {**profile.cluster})
    extra = [cluster] if plugin.get("provideClusterInfo") else []
    try:
        status = ExecProvider(ConfigNode("exec", plugin), None, *extra).run()
        expiry = status.get("expirationTimestamp")
        expires = datetime.fromisoformat(expiry).timestamp() if expiry else math.inf
        certificate = status.get("clientCertificateData", "").encode()
        key = status.get("clientKeyData", "").encode()
        token = status.get("token", "")
    except FileNotFoundError as error:
        hint = plugin.get("installHint") or "Install it, or correct exec.command."
        raise profile.error(f"{failed} was not found. {hint}") from error
    except Exception as error:  # A plugin's output can break the provider in any way.
        raise profile.error(f"{failed} failed: {error}") from error
    if not token and not (certificate and key):
        raise profile.error(f"{failed} printed neither a token nor a certificate and key")
    return token, replace(pem, certificate=certificate, key=key), expires


def _auth_provider_token(profile: Profile) -> str:
    """The provider's token. A refreshed one is saved in the kubeconfig, as kubectl does."""
    from kubernetes.client import Configuration
    from kubernetes.config import load_kube_config

    configuration = Configuration()
    try:
        load_kube_config(os.pathsep.join(map(str, profile.files)), profile.context, configuration)
    except Exception as error:  # Each provider raises its own library's errors.
        raise profile.error(f"auth-provider failed: {error}") from error
    if not configuration.api_key:
        raise profile.error("auth-provider gave no token; log in again")
    return str(next(iter(configuration.api_key.values()))).removeprefix("Bearer ")
