"""How an agent knows the operator, and the operator an agent. Neither needs any set-up."""

import asyncio
import base64
import ssl
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from typing import NamedTuple

import orjson

from oarlock.agent.protocol import AUDIENCE
from oarlock.install.permissions import AGENT_SECRET
from oarlock.kube.api import Api
from oarlock.kube.errors import AlreadyExists, NotFound
from oarlock.kube.resources import SECRETS
from oarlock.model.job import Json
from oarlock.model.podspec import new_object

# A token that names an unknown key makes us read the keys again, but no more often than this.
_KEYS_INTERVAL = 10.0
_CLOCK_SKEW = 60


class Identity(NamedTuple):
    namespace: str
    pod: str
    uid: str


async def load_certificate(api: Api, namespace: str) -> tuple[ssl.SSLContext, str]:
    """A server's context, and the certificate that agents pin. The first replica makes it."""
    try:
        secret = await api.get(SECRETS, namespace, AGENT_SECRET)
    except NotFound:
        made = new_object("v1", "Secret", AGENT_SECRET, type="kubernetes.io/tls")
        with suppress(AlreadyExists):
            await api.create(SECRETS, namespace, made | {"stringData": await _new_certificate()})
        secret = await api.get(SECRETS, namespace, AGENT_SECRET)
    certificate, key = (base64.b64decode(secret["data"][name]) for name in ("tls.crt", "tls.key"))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.num_tickets = 0
    # ssl reads only files, and our root file system is read-only.
    with tempfile.TemporaryFile(dir="/dev/shm", buffering=0) as file:
        file.write(certificate + key)
        context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
    return context, certificate.decode()


class Tokens:
    """Checks pods' projected tokens against the API server's public keys."""

    def __init__(self, api: Api) -> None:
        self._api, self._lock = api, asyncio.Lock()
        self._keys: dict[str | None, Json] = {}
        self._read_at = float("-inf")

    async def read_keys(self) -> None:
        """Raises KubeError."""
        async with self._lock:
            if time.monotonic() - self._read_at >= _KEYS_INTERVAL:
                self._read_at = time.monotonic()
                keys = (await self._api.signing_keys())["keys"]
                self._keys = {key.get("kid"): key for key in keys}

    async def identify(self, token: str) -> Identity:
        """Raises ValueError, or KubeError."""
        import jwt  # It brings cryptography, which an operator with no agents does without.

        try:
            key_id = jwt.get_unverified_header(token).get("kid")
            if key_id not in self._keys:
                await self.read_keys()
            key = jwt.PyJWK(self._keys[key_id])
            claims = jwt.decode(
                token, key.key, [key.algorithm_name], audience=AUDIENCE, leeway=_CLOCK_SKEW
            )["kubernetes.io"]
            return Identity(claims["namespace"], claims["pod"]["name"], claims["pod"]["uid"])
        except (jwt.PyJWTError, LookupError, TypeError) as error:
            raise ValueError(f"it is no pod's token for {AUDIENCE}: {error!r}") from None


async def _new_certificate() -> dict[str, str]:
    program = sys.executable, "-P", "-m", "oarlock.operator.agents.certificate"
    output = await asyncio.to_thread(subprocess.check_output, program)
    return dict(orjson.loads(output))
