"""Prints a new key and certificate for the agents' endpoint, as the data of a TLS Secret.

It is a program of its own because cryptography, once imported, is a tenth of the operator's memory.
"""

import json
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from oarlock.agent.protocol import AUDIENCE


def new_certificate() -> dict[str, str]:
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


if __name__ == "__main__":
    print(json.dumps(new_certificate()))
