"""A real one-node Kubernetes: kubelet, containerd, scheduler, controllers, kube-proxy and CoreDNS.

It needs root. It lives in network, mount and PID namespaces of its own, so several can run at
once, and it has no route out. It is for tests only: its kubelet asks for no credentials.
The API server alone is also served on the host's loopback, so one kubeconfig works on both sides.
"""

import json
import os
import re
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self

import psutil

from testbed import images
from testbed.cache import conda_prefix, locked
from testbed.cluster import API_SERVER_FLAGS, KUBERNETES, Cluster
from testbed.daemon import Daemon

_SCRIPT = str(Path(__file__).with_name("node.sh"))
_UNSHARE = ("unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child")
_DEBIAN_PACKAGES = (
    "busybox-static",
    "containerd",
    "containernetworking-plugins",
    "iproute2",
    "iptables",
    "procps",
    "runc",
)


class Node(Cluster):
    """Enter it to start a node. Without that, it is a handle on one that runs in `folder`."""

    def __init__(self, folder: Path | str, dns_cache: bool = True) -> None:
        """With `dns_cache`, CoreDNS keeps answers and misses for 30 s, as kubeadm sets it."""
        super().__init__(folder)
        self._dns_cache = dns_cache

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def running(self) -> bool:
        return self._first_process() is not None

    def start(self, *, detached: bool = False) -> None:
        """Return once pods can run. Unless `detached`, the node ends with this process."""
        if os.geteuid() != 0:
            raise PermissionError("the one-node cluster needs root")
        if self.kubeconfig.exists():
            raise FileExistsError(f"{self.folder} already holds a cluster: choose another folder")
        _install_debian_packages()
        programs = conda_prefix("node", f"kubernetes-node =={KUBERNETES}", "coredns 1.*") / "bin"
        with socket.create_server(("127.0.0.1", 0)) as listener:
            port = listener.getsockname()[1]
            self._write_credentials(port)
            self._write_container_spec()
            settings = {
                "PATH": f"{programs}:{self.env['PATH']}:/usr/sbin",
                "PYTHON": sys.executable,
                "DNS_CACHE": "cache 30" if self._dns_cache else "",
            }
            self._daemon = Daemon(
                [*_UNSHARE, "bash", _SCRIPT, *API_SERVER_FLAGS, f"--secure-port={port}"],
                self.folder / "log/node.log",
                detached=detached,
                cwd=self.folder,
                env=self.env | settings,
                stdin=listener,
            )
        (self.folder / "pid").write_text(str(self._daemon.process.pid))
        try:
            self._daemon.wait_until((self.folder / "ready").exists)
            self._load_usual_images()
        except BaseException:
            self.stop()
            raise

    def stop(self) -> None:
        """End every process of the node. Its folder stays, with the logs in `log`."""
        if first := self._first_process():
            first.kill()
            while first.is_running():
                time.sleep(0.05)
        self._remove_cgroups()

    def command(self, *argv: str | Path) -> list[str]:
        """Return `argv`, prefixed so that it runs where pod and Service addresses are reachable."""
        return [*self._enter("--net"), *map(str, argv)]

    def load_image(
        self, name: str, environment: Path | None = None, entrypoint: Sequence[str] = ()
    ) -> None:
        """Load a stand-in for `name`. Its programs are those of `environment`, or of this Python.

        The prefix must lie in one of `images.shared_folders()`, as those of `environment()` do.
        """
        self._load(name, images.stand_in(environment or Path(sys.prefix)), entrypoint)

    def load_images_of(self, manifest: Path, environment: Path | None = None) -> None:
        """Load a stand-in for every image that the manifest names."""
        for name in set(re.findall(r"^[ -]*image: (\S+)", manifest.read_text(), re.MULTILINE)):
            self.load_image(name, environment)

    def load_self_contained_image(
        self, name: str, *folders: Path, entrypoint: Sequence[str] = ()
    ) -> None:
        """Load an image of busybox and copies of `folders`, each one's `bin` on PATH.

        For a Python program, give a venv made by `environment("python")`, then that prefix.
        """
        self._load(name, images.self_contained(folders), entrypoint)

    def _load_usual_images(self) -> None:
        self.load_self_contained_image("testbed.local/pause:1", entrypoint=["sleep", "inf"])
        self.load_self_contained_image("alpine:3.10")
        self.load_image("python:3.11-slim")
        self.load_image(
            "ghcr.io/kubeflow/training-v1/kubectl-delivery:v1.9.4",
            self._programs.parent,
            entrypoint=["sh", "-c", 'cp "$(command -v kubectl)" "$TARGET_DIR"'],
        )

    def _load(self, name: str, image: images.Image, entrypoint: Sequence[str]) -> None:
        ctr = [*self._enter("--net", "--mount", "--pid"), "ctr", "--namespace=k8s.io"]
        with tempfile.TemporaryFile() as archive:
            image.write(archive, name, entrypoint)
            archive.seek(0)
            subprocess.check_output([*ctr, "images", "import", "-"], stdin=archive)

    def _enter(self, *namespaces: str) -> list[str]:
        if not (first := self._first_process()):
            raise ProcessLookupError(f"no node runs in {self.folder}")
        return ["nsenter", f"--target={first.pid}", *namespaces]

    def _first_process(self) -> psutil.Process | None:
        with suppress(FileNotFoundError, psutil.Error):
            unshare = psutil.Process(int((self.folder / "pid").read_text()))
            # The id may have passed to a stranger since it was written.
            if unshare.name() == "unshare" and Path(unshare.cwd()) == self.folder:
                return next(iter(unshare.children()), None)
        return None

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

    def _remove_cgroups(self) -> None:
        """No namespace takes the cgroups of killed containers with it."""
        for container in self.folder.glob("containerd/io.containerd.runtime.v2.task/k8s.io/*"):
            for hierarchy in ("", "*/"):
                for cgroup in Path("/sys/fs/cgroup").glob(f"{hierarchy}k8s.io/{container.name}"):
                    with suppress(OSError):
                        cgroup.rmdir()


def _install_debian_packages() -> None:
    with locked("debian"):
        if subprocess.run(["dpkg", "--status", *_DEBIAN_PACKAGES], capture_output=True).returncode:
            subprocess.run(["apt-get", "update", "-qq"], check=True)
            subprocess.run(
                ["apt-get", "install", "-qq", "--no-install-recommends", *_DEBIAN_PACKAGES],
                env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"},
                check=True,
            )
