"""How an agent knows the operator, and the operator an agent. Neither needs any set-up."""

import asyncio
import base64
import ssl
import tempfile
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import jwt
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from oarlock.agent.protocol import AUDIENCE
from oarlock.kube.api import Api
from oarlock.kube.errors import AlreadyExists, NotFound
from oarlock.kube.resources import SECRETS
from oarlock.model.podspec import new_object
from oarlock.operator.permissions import AGENT_SECRET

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
            await api.create(SECRETS, namespace, made | {"stringData": _new_certificate()})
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
        self._keys: dict[str | None, jwt.PyJWK] = {}
        self._read_at = float("-inf")

    async def read_keys(self) -> None:
        """Raises KubeError."""
        async with self._lock:
            if time.monotonic() - self._read_at >= _KEYS_INTERVAL:
                self._read_at = time.monotonic()
                keys = jwt.PyJWKSet.from_dict(await self._api.signing_keys()).keys
                self._keys = {key.key_id: key for key in keys}

    async def identify(self, token: str) -> Identity:
        """Raises ValueError, or KubeError."""
        try:
            key_id = jwt.get_unverified_header(token).get("kid")
            if key_id not in self._keys:
                await self.read_keys()
            key = self._keys[key_id]
            claims = jwt.decode(
                token, key.key, [key.algorithm_name], audience=AUDIENCE, leeway=_CLOCK_SKEW
            )["kubernetes.io"]
            return Identity(claims["namespace"], claims["pod"]["name"], claims["pod"]["uid"])
        except (jwt.PyJWTError, LookupError, TypeError) as error:
            raise ValueError(f"it is no pod's token for {AUDIENCE}: {error!r}") from None


def _new_certificate() -> dict[str, str]:
    """It signs itself, and outlives any job: a running pod could not be given another."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, AUDIENCE)])
    lifetime = now - timedelta(days=1), now + timedelta(days=36_500)
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), x509.random_serial_number(), *lifetime
        )
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(AUDIENCE)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return {"tls.crt": certificate.public_bytes(pem).decode(), "tls.key": private.decode()}
