"""HTTP to the API server: credentials, retries and errors. No aiohttp exception gets past here."""

import asyncio
import random
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import Self
from urllib.parse import urlencode

import aiohttp
import orjson
from yarl import URL

from oarlock._version import __version__
from . import nesting
from .credentials import Credentials
from .errors import ApiError, Invalid, Unauthorized, Unreachable, api_error
from .resources import Json
from .throttle import RateLimit, Throttle

Query = Mapping[str, str | int | bool | None]

_CONNECT_SECONDS = 10
# The server gives up on a request after 60 s, and its answer says more than our timeout could.
_TIMEOUT = aiohttp.ClientTimeout(total=70, connect=_CONNECT_SECONDS)
_LONGEST_RETRY_AFTER = 60
_PING_SECONDS, _CLOSE_SECONDS = 60, 0.2
_POOL: Json = {"limit": 0, "keepalive_timeout": 60}
_NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)

# Called with the status code, the host and the method of each request.
Counting = Callable[[str, str, str], None]


class Transport:
    """A pool of connections to one API server. `Api` adds the verbs."""

    def __init__(
        self,
        credentials: Credentials,
        *,
        max_in_flight: int = 64,
        rate: RateLimit | None = None,
        retries: int = 10,
        count: Counting | None = None,
    ) -> None:
        self.credentials = credentials
        # How many requests the server has answered so far.
        self.replies = 0
        # Called before each try of anything but a GET, after all waiting. It stops it by raising.
        self.before_write: Callable[[], None] | None = None
        self._count = count
        self._throttle = Throttle(max_in_flight)
        self._rate = rate
        self._retries = retries
        server = URL(credentials.server)
        self._server = str(server).rstrip("/")
        self._host = f"{server.host}:{server.port}"

    async def __aenter__(self) -> Self:
        self._proxy = self.credentials.proxy
        self._network_errors: tuple[type[Exception], ...] = _NETWORK_ERRORS
        if self._proxy and self._proxy.startswith("socks5://"):
            import aiohttp_socks as socks  # Only its users pay for the import.

            connector: aiohttp.TCPConnector = socks.ProxyConnector.from_url(
                self._proxy, rdns=True, **_POOL
            )
            self._proxy = None
            refusals = socks.ProxyError, socks.ProxyConnectionError, socks.ProxyTimeoutError
            self._network_errors += (*refusals, EOFError)
        else:
            connector = aiohttp.TCPConnector(**_POOL)
        self._session = aiohttp.ClientSession(
            connector=connector,
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={
                "User-Agent": f"oarlock/{__version__}",
                "Accept": "application/json, */*",
                "Accept-Encoding": "identity",
            },
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def _request(
        self,
        method: str,
        path: str,
        query: Query | None = None,
        body: object = None,
        media: str = "json",
    ) -> Json:
        url = self._url(path, query)
        data = _encode(body)
        async with self._throttle:
            try:
                response = await self._open(method, url, _TIMEOUT, data, media)
                content = await response.read()
            except self._network_errors as error:
                raise self._unreachable(error) from error
            self._throttle.grow()
        return self._decode(content)

    async def _lines(
        self, path: str, query: Query, seconds: float | None
    ) -> AsyncGenerator[bytes, None]:
        """Stream a reply for at most `seconds`. Each line but the last keeps its newline."""
        timeout = aiohttp.ClientTimeout(total=seconds, connect=_CONNECT_SECONDS)
        try:
            async with await self._open("GET", self._url(path, query), timeout) as response:
                # aiohttp's own line reader refuses long lines, and an object can take megabytes.
                partial = bytearray()
                async for chunk in response.content.iter_any():
                    start = 0
                    while end := chunk.find(b"\n", start) + 1:
                        yield bytes(partial) + chunk[start:end]
                        partial.clear()
                        start = end
                    partial += chunk[start:]
                if partial:
                    yield bytes(partial)
        except self._network_errors as error:
            raise self._unreachable(error) from error

    @asynccontextmanager
    async def _socket(
        self, path: str, query: Sequence[tuple[str, str]], protocols: Sequence[str]
    ) -> AsyncIterator[aiohttp.ClientWebSocketResponse]:
        """A WebSocket. A refusal has only its status code, since aiohttp drops the body."""
        identity = await self.credentials.identity()
        try:
            socket = await self._session.ws_connect(
                URL(f"{self._server}{path}?{urlencode(query)}", encoded=True),
                protocols=protocols,
                headers=identity.headers,
                ssl=identity.tls,
                server_hostname=self.credentials.tls_server_name,
                proxy=self._proxy,
                heartbeat=_PING_SECONDS,
            )
        except aiohttp.WSServerHandshakeError as error:
            message = f"{self._server} answered {error.status} to a WebSocket request for {path}"
            raise api_error(error.status, "", message) from error
        except self._network_errors as error:
            raise self._unreachable(error) from error
        try:
            yield socket
        finally:
            # The other side answers a close only after all that it has yet to send.
            with suppress(TimeoutError):
                await asyncio.wait_for(socket.close(), _CLOSE_SECONDS)

    def _decode(self, content: bytes) -> Json:
        if (reply := _json_object(content)) is None:
            raise Unreachable(
                f"{self._server} did not answer as a Kubernetes API server: {content[:80]!r}"
            )
        return reply

    async def _open(
        self,
        method: str,
        url: URL,
        timeout: aiohttp.ClientTimeout,
        content: bytes | None = None,
        media: str = "json",
    ) -> aiohttp.ClientResponse:
        """Try until the server accepts, and return its reply unread."""
        retries = self._retries
        reloaded = False
        while True:
            if self._rate:
                await self._rate.wait()
            identity = await self.credentials.identity()
            if self.before_write and method != "GET":
                self.before_write()
            response = await self._session.request(
                method,
                url,
                data=content,
                headers=(*identity.headers, ("Content-Type", f"application/{media}")),
                ssl=identity.tls,
                server_hostname=self.credentials.tls_server_name,
                proxy=self._proxy,
                timeout=timeout,
                allow_redirects=False,
            )
            self.replies += 1
            if self._count:
                self._count(str(response.status), self._host, method)
            if response.status < 300:
                return response
            refusal = self._refusal(response, await response.read())
            if isinstance(refusal, Unauthorized) and not reloaded:
                reloaded = True
                await self.credentials.reload(identity)
                continue
            pause = _retry_after(response)
            if pause is not None and response.status == 429:
                self._throttle.shrink(pause)
            if pause is None or not retries:
                raise refusal
            retries -= 1
            # The request keeps its slot meanwhile, so that the queue behind it waits too.
            await asyncio.sleep(pause * random.uniform(1, 1.25))

    def _url(self, path: str, query: Query | None) -> URL:
        if query:
            given = {name: value for name, value in query.items() if value not in (None, "")}
            path += "?" + urlencode(given)
        return URL(self._server + path, encoded=True)

    def _refusal(self, response: aiohttp.ClientResponse, content: bytes) -> ApiError:
        status = _json_object(content) or {}
        reason = status.get("reason") or response.reason or ""
        if response.status == 401:
            remedy = "log in again or check the kubeconfig"
            message = f"{self._server} refused our credentials; {remedy}"
        elif not (message := status.get("message", "")):
            text = content[:200].decode(errors="replace")
            message = f"{self._server} answered {response.status} {reason}: {text}".rstrip(": ")
        return api_error(response.status, str(reason), str(message))

    def _unreachable(self, error: Exception) -> Unreachable:
        if isinstance(error, TimeoutError):
            cause = "timed out"
        elif isinstance(error, aiohttp.ClientConnectorCertificateError):
            cause = f"{error.certificate_error}; check the kubeconfig's certificate-authority"
        elif isinstance(error, aiohttp.ClientConnectorError):
            cause = str(error.os_error) or "the connection was closed"
        elif isinstance(error, aiohttp.ClientResponseError):
            cause = error.message  # str(error) may show a proxy's password.
        else:
            cause = str(error) or type(error).__name__
        return Unreachable(f"cannot reach the Kubernetes API server at {self._server}: {cause}")


def _encode(body: object) -> bytes | None:
    try:
        return None if body is None else orjson.dumps(body)
    except TypeError as error:
        raise Invalid(400, "BadRequest", f"the object cannot be sent as JSON: {error}") from error


def _json_object(content: bytes) -> Json | None:
    try:
        value = nesting.loads(content)
    except orjson.JSONDecodeError:
        return None
    return value if isinstance(value, dict) else None


def _retry_after(response: aiohttp.ClientResponse) -> float | None:
    """Seconds to wait, or None if trying again is not safe or not useful.

    A 5xx without the header may have stored the write, or be a broken webhook that someone
    should hear about now.
    """
    header = response.headers.get("Retry-After", "")
    if header.isdecimal() and (response.status == 429 or response.status >= 500):
        return min(int(header), _LONGEST_RETRY_AFTER)
    return 1 if response.status == 429 else None
