"""A real one-node Kubernetes: kubelet, containerd, scheduler, controllers, kube-proxy and CoreDNS.

It needs root. It lives in network, mount and PID namespaces of its own, so several can run at
once, and it has no route out. It is for tests only: its kubelet asks for no credentials.
The API server alone is also served on the host's loopback, so one kubeconfig works on both sides.
"""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path
from typing import Self

from testbed import images
from testbed.cache import locked
from testbed.cluster import API_SERVER_FLAGS, Cluster
from testbed.daemon import Daemon
from testbed.machine import UNSHARE, Machine, node_programs

_SCRIPT = str(Path(__file__).with_name("node.sh"))
_DEBIAN_PACKAGES = (
    "busybox-static",
    "containerd",
    "containernetworking-plugins",
    "iproute2",
    "iptables",
    "procps",
    "runc",
)


class Node(Cluster, Machine):
    """Enter it to start a node. Without that, it is a handle on one that runs in `folder`."""

    def __init__(self, folder: Path | str, dns_cache: bool = True, quick: bool = False) -> None:
        """With `dns_cache`, CoreDNS keeps answers and misses for 30 s, as kubeadm sets it.

        With `quick`, Kubernetes calls a silent node NotReady after 15 s instead of 50.
        """
        super().__init__(folder)
        self._dns_cache, self._quick = dns_cache, quick

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def quick(self) -> bool:
        return (self.folder / "quick").exists()

    def start(self, *, detached: bool = False) -> None:
        """Return once pods can run. Unless `detached`, the node ends with this process."""
        if os.geteuid() != 0:
            raise PermissionError("the one-node cluster needs root")
        if self.kubeconfig.exists():
            raise FileExistsError(f"{self.folder} already holds a cluster: choose another folder")
        install_debian_packages(*_DEBIAN_PACKAGES)
        programs = node_programs()
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
            self._write_credentials(port)
            self._write_container_spec()
            if self._quick:
                (self.folder / "quick").touch()
            settings = {
                "PATH": f"{programs}:{self.env['PATH']}:/usr/sbin",
                "PYTHON": sys.executable,
                "DNS_CACHE": "cache 30" if self._dns_cache else "",
                "QUICK": "yes" if self.quick else "",
            }
            self._daemon = Daemon(
                [*UNSHARE, "bash", _SCRIPT, *API_SERVER_FLAGS, f"--secure-port={port}"],
                self.folder / "log/node.log",
                detached=detached,
                cwd=self.folder,
                env=self.env | settings,
                stdin=listener,
            )
        (self.folder / "pid").write_text(str(self._daemon.process.pid))
        try:
            self._daemon.wait_until((self.folder / "ready").exists)
            self.load_usual_images()
        except BaseException:
            self.stop()
            raise

    def _write_container_spec(self) -> None:
        """Write what every container starts from: containerd's defaults, and /host."""
        spec = json.loads(subprocess.check_output(["ctr", "oci", "spec"]))
        # A container of Kubernetes has no tmpfs on /run, and the limits of the runtime itself.
        spec["mounts"] = [mount for mount in spec["mounts"] if mount["destination"] != "/run"]
        del spec["process"]["rlimits"]
        spec["mounts"] += [
            {"source": str(folder), "destination": f"/host{folder}", "options": ["bind", "ro"]}
            for folder in images.shared_folders()
        ]
        (self.folder / "container-spec.json").write_text(json.dumps(spec))


def install_debian_packages(*names: str) -> None:
    """Nothing goes to stdout, since a shell evaluates what `testbed up` prints there."""
    with locked("debian"):
        if subprocess.run(["dpkg", "--status", *names], capture_output=True).returncode:
            subprocess.run(["apt-get", "update", "-qq"], stdout=sys.stderr, check=True)
            subprocess.run(
                ["apt-get", "install", "-qq", "--no-install-recommends", *names],
                env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"},
                stdout=sys.stderr,
                check=True,
            )
