"""Key pairs for Volcano's ssh plugin. They are random, so the pure layers cannot make them."""

from oarlock.kinds.volcano.plugins import SSH_KEYS
from oarlock.model.job import Json


def with_ssh_keys(secret: Json) -> Json:
    """The Secret with a new pair in place of keys that were left empty."""
    if secret["stringData"].get(SSH_KEYS[0]) != "":
        return secret
    # Imported late: few jobs need it, and it is several MiB.
    from cryptography.hazmat.primitives import serialization as formats
    from cryptography.hazmat.primitives.asymmetric import rsa

    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    private = key.private_bytes(
        formats.Encoding.PEM, formats.PrivateFormat.TraditionalOpenSSL, formats.NoEncryption()
    )
    public = key.public_key().public_bytes(formats.Encoding.OpenSSH, formats.PublicFormat.OpenSSH)
    texts = private.decode(), f"{public.decode()}\n", f"{public.decode()}\n"
    return secret | {"stringData": secret["stringData"] | dict(zip(SSH_KEYS, texts, strict=True))}
