"""The key pair with which an MPI launcher logs in to its workers."""

from collections.abc import Mapping

from oarlock.kube import resources
from oarlock.model.job import Json
from oarlock.model.podspec import mount
from .owned import Lifetime, OwnedObject, OwnedType

SECRET = OwnedType(resources.SECRETS, Lifetime.JOB, immutable=True)

_KEYS = ("ssh-privatekey", "ssh-publickey")
_FILES = {"id_rsa": _KEYS[0], "id_rsa.pub": _KEYS[1], "authorized_keys": _KEYS[1]}


def key_pair(name: str, labels: Mapping[str, str] | None = None) -> OwnedObject:
    # A Secret of this type may not have an empty key.
    blanks = dict.fromkeys(_KEYS, "(the operator generates this)")
    secret = SECRET.new(name, labels, type="kubernetes.io/ssh-auth", stringData=blanks)
    return secret._replace(ssh_keys=_KEYS)


def mount_key_pair(spec: Json, readers: list[Json], secret: str, volume: str, path: str) -> None:
    source = {
        "secretName": secret,
        "items": [{"key": key, "path": file} for file, key in _FILES.items()],
        # The files belong to root. ssh refuses root a key that others may read, and others need to.
        "defaultMode": 0o600 if path.rstrip("/") == "/root/.ssh" else 0o644,
    }
    mount(spec, {"name": volume, "secret": source}, readers, path)
