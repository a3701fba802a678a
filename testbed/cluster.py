"""What the bare API server and the one-node cluster share: programs, credentials and kubectl."""

import base64
import json
import os
import secrets
import subprocess
import time
from pathlib import Path
from typing import Any

from testbed.cache import conda_prefix

KUBERNETES = "1.34.3"

_API_NAMES = "IP:127.0.0.1,IP:10.96.0.1,DNS:localhost,DNS:kubernetes.default.svc"
_NEW_CERTIFICATE = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 30"
_OPENSSL_COMMANDS = (
    f"{_NEW_CERTIFICATE} -keyout ca.key -out ca.crt -subj /CN=testbed-ca"
    " -addext keyUsage=critical,keyCertSign",
    f"{_NEW_CERTIFICATE} -keyout api.key -out api.crt -subj /CN=kube-apiserver"
    " -CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE"
    f" -addext subjectAltName={_API_NAMES}",
    "genrsa -out accounts.key 2048",
)

# Paths are relative to the cluster's folder.
API_SERVER_FLAGS = (
    "--tls-cert-file=api.crt",
    "--tls-private-key-file=api.key",
    "--token-auth-file=tokens.csv",
    "--authorization-mode=RBAC",
    "--service-cluster-ip-range=10.96.0.0/16",
    "--service-account-key-file=accounts.key",
    "--service-account-signing-key-file=accounts.key",
    "--service-account-issuer=https://kubernetes.default.svc",
)


def control_plane_programs() -> Path:
    """Return the folder of etcd, kube-apiserver, the controllers, the scheduler and kubectl."""
    pins = (f"kubernetes-server =={KUBERNETES}", f"kubernetes-client =={KUBERNETES}", "etcd 3.4.*")
    return conda_prefix("control-plane", *pins) / "bin"


class Cluster:
    """An administrator's access to the cluster whose state is in `folder`."""

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder).resolve()
        self.kubeconfig = self.folder / "kubeconfig"
        self.ca_file = self.folder / "ca.crt"
        self._programs = control_plane_programs()

    @property
    def url(self) -> str:
        return str(json.loads(self.kubeconfig.read_text())["clusters"][0]["cluster"]["server"])

    @property
    def token(self) -> str:
        return (self.folder / "tokens.csv").read_text().partition(",")[0]

    @property
    def env(self) -> dict[str, str]:
        return os.environ | {
            "KUBECONFIG": str(self.kubeconfig),
            "KUBECACHEDIR": str(self.folder / "kubectl-cache"),
            "PATH": f"{self._programs}:{os.environ['PATH']}",
        }

    def kubectl(
        self, *args: str | Path, input: str | None = None, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            ["kubectl", *args], input=input or "", env=self.env, capture_output=True, text=True
        )
        if check and done.returncode:
            error = subprocess.CalledProcessError(
                done.returncode, done.args, done.stdout, done.stderr
            )
            error.add_note(done.stderr)
            raise error
        return done

    def wait_for_crds(self, timeout: float = 60) -> None:
        """Until all are served. `kubectl wait` fails on one that has no conditions yet."""
        deadline = time.monotonic() + timeout
        while not all(map(_is_established, self._crds())):
            if time.monotonic() > deadline:
                raise TimeoutError(f"a CRD is not established after {timeout} s")
            time.sleep(0.1)

    def _crds(self) -> list[dict[str, Any]]:
        path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        return list(json.loads(self.kubectl("get", "--raw", path).stdout)["items"])

    def _write_credentials(self, port: int) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for command in _OPENSSL_COMMANDS:
            argv = ["openssl", *command.split()]
            subprocess.run(argv, cwd=self.folder, check=True, capture_output=True)
        token = secrets.token_hex(16)
        (self.folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        cluster = {
            "server": f"https://127.0.0.1:{port}",
            "certificate-authority-data": base64.b64encode(self.ca_file.read_bytes()).decode(),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "testbed", "cluster": cluster}],
            "users": [{"name": "admin", "user": {"token": token}}],
            "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": "admin"}}],
            "current-context": "testbed",
        }
        self.kubeconfig.write_text(json.dumps(config, indent=2))


def _is_established(crd: dict[str, Any]) -> bool:
    conditions = crd["status"].get("conditions") or ()
    return any((each["type"], each["status"]) == ("Established", "True") for each in conditions)
