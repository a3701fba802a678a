"""Exec plugins and auth providers, run by the official client. Both calls block.

That client is slow to import, so only users who have a plugin pay for it.
"""

import os
from dataclasses import dataclass
from datetime import datetime

from oarlock.kube.errors import CredentialsError
from oarlock.kube.kubeconfig import Profile


@dataclass(frozen=True, repr=False)
class Issued:
    """What a plugin printed. `expires` is a Unix time."""

    token: str
    certificate: bytes
    key: bytes
    expires: float | None


def run_exec_plugin(profile: Profile) -> Issued:
    # The loader above ExecProvider would log a failure and go on without credentials.
    from kubernetes.config.exec_provider import ExecProvider
    from kubernetes.config.kube_config import ConfigNode

    plugin = profile.user["exec"]
    failed = f"{profile.origin}: credential plugin {plugin.get('command')}"
    cluster = (
        [ConfigNode("cluster", {**profile.cluster})] if plugin.get("provideClusterInfo") else []
    )
    try:
        status = ExecProvider(ConfigNode("exec", plugin), None, *cluster).run()
        expiry = status.get("expirationTimestamp")
        issued = Issued(
            token=status.get("token", ""),
            certificate=status.get("clientCertificateData", "").encode(),
            key=status.get("clientKeyData", "").encode(),
            expires=datetime.fromisoformat(expiry).timestamp() if expiry else None,
        )
    except FileNotFoundError as error:
        hint = plugin.get("installHint") or "Install it, or correct exec.command."
        raise CredentialsError(f"{failed} was not found. {hint}") from error
    except Exception as error:  # A plugin's output can break the provider in any way.
        raise CredentialsError(f"{failed} failed: {error}") from error
    if not issued.token and not (issued.certificate and issued.key):
        raise CredentialsError(f"{failed} printed neither a token nor a certificate and key")
    return issued


def auth_provider_token(profile: Profile) -> str:
    """The provider's token. A refreshed one is saved in the kubeconfig, as kubectl does."""
    from kubernetes.client import Configuration
    from kubernetes.config import load_kube_config

    failed = f"{profile.origin}: auth-provider"
    configuration = Configuration()
    try:
        load_kube_config(os.pathsep.join(map(str, profile.files)), profile.context, configuration)
    except Exception as error:  # Each provider raises its own library's errors.
        raise CredentialsError(f"{failed} failed: {error}") from error
    if not configuration.api_key:
        raise CredentialsError(f"{failed} gave no token; log in again")
    return str(next(iter(configuration.api_key.values()))).removeprefix("Bearer ")
