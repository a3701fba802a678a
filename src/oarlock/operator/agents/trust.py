"""How an agent knows the operator, and the operator an agent. Neither needs any set-up.

Nothing is read or imported before a job needs it: cryptography is a tenth of the operator's memory.
"""

import asyncio
import base64
import ssl
import tempfile
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from oarlock.agent.protocol import AUDIENCE
from oarlock.install.manifests import AGENT_SECRET
from oarlock.kube.api import Api
from oarlock.kube.errors import AlreadyExists, NotFound
from oarlock.kube.resources import SECRETS
from oarlock.model.job import Json
from oarlock.model.podspec import new_object
from oarlock.model.text import parse_time

# A token that names an unknown key makes us read the keys again, but no more often than this.
_KEYS_INTERVAL = 10.0
_CLOCK_SKEW = 60


class Identity(NamedTuple):
    namespace: str
    pod: str
    uid: str


class Trust:
    """The certificate that agents pin, and the API server's keys, which sign pods' tokens."""

    def __init__(self, api: Api, namespace: str) -> None:
        self._api, self._namespace = api, namespace
        self._lock = asyncio.Lock()
        self._keys: dict[str | None, Json] = {}
        self._keys_read_at = 0.0
        self.context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.context.num_tickets = 0
        # The certificate, once it is loaded, and when its Secret was made.
        self.certificate, self.created_at = "", 0.0

    async def load(self) -> None:
        """Raises KubeError, and for a damaged Secret KeyError or SSLError."""
        async with self._lock:
            if self.certificate:
                return
            await self._read_keys()
            secret = await self._secret()
            certificate, key = (base64.b64decode(secret["data"][n]) for n in ("tls.crt", "tls.key"))
            # ssl reads only files, and our root file system is read-only.
            with tempfile.TemporaryFile(dir="/dev/shm", buffering=0) as file:
                file.write(certificate + key)
                self.context.load_cert_chain(f"/proc/self/fd/{file.fileno()}")
            self.certificate = certificate.decode()
            self.created_at = parse_time(secret["metadata"]["creationTimestamp"]) or 0.0

    async def identify(self, token: str) -> Identity:
        """Raises ValueError, or KubeError."""
        import jwt

        try:
            key_id = jwt.get_unverified_header(token).get("kid")
            async with self._lock:
                may_read = time.monotonic() >= self._keys_read_at + _KEYS_INTERVAL
                if key_id not in self._keys and may_read:
                    await self._read_keys()
            key = jwt.PyJWK(self._keys[key_id])
            claims = jwt.decode(
                token, key.key, [key.algorithm_name], audience=AUDIENCE, leeway=_CLOCK_SKEW
            )["kubernetes.io"]
            return Identity(claims["namespace"], claims["pod"]["name"], claims["pod"]["uid"])
        except (jwt.PyJWTError, LookupError, TypeError) as error:
            raise ValueError(f"it is no pod's token for {AUDIENCE}: {error!r}") from None

    async def _read_keys(self) -> None:
        self._keys_read_at = time.monotonic()
        self._keys = {key.get("kid"): key for key in (await self._api.signing_keys())["keys"]}

    async def _secret(self) -> Json:
        with suppress(NotFound):
            return await self._api.get(SECRETS, self._namespace, AGENT_SECRET)
        secret = new_object("v1", "Secret", AGENT_SECRET, type="kubernetes.io/tls")
        secret["stringData"] = await asyncio.to_thread(_new_certificate)
        with suppress(AlreadyExists):
            await self._api.create(SECRETS, self._namespace, secret)
        return await self._api.get(SECRETS, self._namespace, AGENT_SECRET)


def _new_certificate() -> dict[str, str]:
    """A self-signed one that outlives any job, since a running pod could not be given another."""
    from cryptography import x509
    from cryptography.hazmat.primitives import hashes, serialization
    from cryptography.hazmat.primitives.asymmetric import ec

    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, AUDIENCE)])
    now = datetime.now(UTC)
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
