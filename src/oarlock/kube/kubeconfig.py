"""Which cluster and user to use, found where kubectl looks.

The official loader costs half a second and 40 MiB to import, so the files are read here.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from .errors import CredentialsError
from .resources import Json

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

_PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


@dataclass(frozen=True, repr=False)  # A repr would show the user's secrets.
class Profile:
    """One context: its `cluster` and `user` entries, with absolute paths.

    Inside a pod, `files` is empty and the entries describe the service account.
    """

    files: tuple[Path, ...]
    context: str
    server: str
    namespace: str
    cluster: Json
    user: Json

    @property
    def origin(self) -> str:
        if not self.files:
            return "the pod's service account"
        return f"{_names(self.files)}: context {self.context!r}"

    def error(self, message: str) -> CredentialsError:
        return CredentialsError(f"{self.origin}: {message}")


def find_profile(kubeconfig: str | None, context: str | None) -> Profile:
    if kubeconfig:
        return read_profile((_absolute(kubeconfig),), context)
    listed = os.environ.get("KUBECONFIG") or "~/.kube/config"
    candidates = [_absolute(name) for name in listed.split(os.pathsep) if name]
    # Unlike Path.exists, this does not raise under a home directory that we may not enter.
    if files := tuple(filter(os.path.exists, candidates)):
        return read_profile(files, context)
    if not context and os.environ.get("KUBERNETES_SERVICE_HOST"):
        return _pod_profile()
    raise CredentialsError(f"no kubeconfig at {listed}; set KUBECONFIG or pass --kubeconfig")


def read_profile(files: tuple[Path, ...], context: str | None) -> Profile:
    """Merge `files`. The first to name an entry, or a current context, wins."""
    entries: dict[str, dict[str, Json]] = {"context": {}, "cluster": {}, "user": {}}
    for file in files:
        document = _read(file)
        context = context or str(document.get("current-context") or "")
        for section, named in entries.items():
            for name, entry in _section(file, document, section).items():
                named.setdefault(name, entry)

    def lookup(section: str, name: object) -> Json:
        if str(name) not in entries[section]:
            known = ", ".join(entries[section]) or "none"
            raise CredentialsError(f"{_names(files)}: no {section} named {name!r} (found: {known})")
        return entries[section][str(name)]

    if not context:
        remedy = "pass --context or run `kubectl config use-context NAME`"
        raise CredentialsError(f"{_names(files)}: current-context is not set; {remedy}")
    chosen = lookup("context", context)
    cluster = lookup("cluster", chosen.get("cluster"))
    user = lookup("user", chosen["user"]) if chosen.get("user") else {}
    server = str(cluster.get("server") or "").rstrip("/")
    if "://" not in server:
        server = f"https://{server}"
    if not _is_http_url(server):
        message = f"cluster {chosen['cluster']!r} needs a server like https://HOST:PORT"
        raise CredentialsError(f"{_names(files)}: {message}")
    return Profile(files, context, server, str(chosen.get("namespace") or "default"), cluster, user)


def _absolute(name: str) -> Path:
    # Path.expanduser raises for an unknown ~user.
    return Path(os.path.expanduser(name)).absolute()  # noqa: PTH111


def _read(file: Path) -> Json:
    try:
        with file.open("rb") as stream:
            document = yaml.safe_load(stream) or {}
    except OSError as error:
        raise CredentialsError(f"cannot read kubeconfig {file}: {error.strerror}") from error
    except yaml.YAMLError as error:
        raise CredentialsError(f"kubeconfig {file} is not valid YAML: {error}") from error
    if not isinstance(document, dict):
        raise CredentialsError(f"{file} is not a kubeconfig: expected clusters, users and contexts")
    return document


def _section(file: Path, document: Json, section: str) -> dict[str, Json]:
    try:
        return {
            str(item["name"]): _anchored(item.get(section) or {}, file.parent)
            for item in document.get(f"{section}s") or ()
        }
    except (AttributeError, KeyError, TypeError) as error:
        message = f"{section}s must be a list, each entry with a name and a {section} mapping"
        raise CredentialsError(f"{file}: {message}") from error


def _anchored(entry: Json, folder: Path) -> Json:
    """Paths are relative to the file that holds them. A bare command is looked up on PATH."""
    entry = entry | {key: str(folder / entry[key]) for key in _PATH_FIELDS if entry.get(key)}
    plugin = entry.get("exec") or {}
    if os.sep in plugin.get("command", ""):
        entry["exec"] = plugin | {"command": str(folder / plugin["command"])}
    return entry


def _is_http_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in ("http", "https") and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


def _pod_profile() -> Profile:
    host = os.environ["KUBERNETES_SERVICE_HOST"]
    port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    try:
        namespace = (SERVICE_ACCOUNT / "namespace").read_text().strip()
    except OSError as error:
        raise CredentialsError(
            f"no kubeconfig, and no service account at {SERVICE_ACCOUNT}; "
            "set KUBECONFIG, or automountServiceAccountToken on the pod"
        ) from error
    return Profile(
        files=(),
        context="",
        server=f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}",
        namespace=namespace,
        cluster={"certificate-authority": str(SERVICE_ACCOUNT / "ca.crt")},
        user={"tokenFile": str(SERVICE_ACCOUNT / "token")},
    )


def _names(files: tuple[Path, ...]) -> str:
    return os.pathsep.join(map(str, files))
