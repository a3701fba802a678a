"""What every node of the testbed is: a few namespaces, a folder for a disk, and a containerd."""

import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from testbed import images
from testbed.cache import conda_prefix
from testbed.cluster import KUBERNETES, control_plane_programs

UNSHARE = ("unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child")


def node_programs() -> Path:
    """Return the folder of the kubelet, kube-proxy and CoreDNS."""
    return conda_prefix("node", f"kubernetes-node =={KUBERNETES}", "coredns 1.*") / "bin"


class Machine:
    """The file `pid` in its folder names its `unshare`, or an `nsenter` around that."""

    folder: Path

    @property
    def running(self) -> bool:
        return self.first_process() is not None

    def first_process(self) -> psutil.Process | None:
        """Process 1 of its PID namespace: when that ends, all of the machine ends."""
        with suppress(FileNotFoundError, IndexError, psutil.Error):
            process = psutil.Process(int((self.folder / "pid").read_text()))
            if process.name() == "nsenter":
                process = process.children()[0]
            # The id may have passed to a stranger since it was written.
            if process.name() == "unshare" and Path(process.cwd()) == self.folder:
                return process.children()[0]
        return None

    def stop(self) -> None:
        """End every process of the node. Its folder stays, with the logs in `log`."""
        if first := self.first_process():
            first.kill()
            while first.is_running():
                time.sleep(0.05)
        self._remove_cgroups()

    def command(self, *argv: str | Path) -> list[str]:
        """Return `argv`, prefixed so that it runs where pod and Service addresses are reachable."""
        return [*self.enter("--net"), *map(str, argv)]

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
        self, name: str, *folders: Path, entrypoint: Sequence[str] = (), user: str = ""
    ) -> None:
        """Load an image of busybox and copies of `folders`, each one's `bin` on PATH.

        For a Python program, give a venv made by `environment("python")`, then that prefix.
        """
        self._load(name, images.self_contained(folders), entrypoint, user)

    def load_usual_images(self) -> None:
        self.load_self_contained_image("testbed.local/pause:1", entrypoint=["sleep", "inf"])
        self.load_self_contained_image("alpine:3.10")
        self.load_image("python:3.11-slim")
        self.load_image(
            "ghcr.io/kubeflow/training-v1/kubectl-delivery:latest",
            control_plane_programs().parent,
            entrypoint=["sh", "-c", 'cp "$(command -v kubectl)" "$TARGET_DIR"'],
        )

    def _load(
        self, name: str, image: images.Image, entrypoint: Sequence[str], user: str = ""
    ) -> None:
        ctr = [*self.enter("--net", "--mount", "--pid"), "ctr", "--namespace=k8s.io"]
        with tempfile.TemporaryFile() as archive:
            image.write(archive, name, entrypoint, user)
            archive.seek(0)
            subprocess.check_output([*ctr, "images", "import", "-"], stdin=archive)

    def enter(self, *namespaces: str) -> list[str]:
        """The start of a command line that runs in these of its namespaces."""
        if not (first := self.first_process()):
            raise ProcessLookupError(f"no node runs in {self.folder}")
        return ["nsenter", f"--target={first.pid}", *namespaces]

    def _remove_cgroups(self) -> None:
        """No namespace takes the cgroups of killed containers with it."""
        tasks = "containerd/io.containerd.runtime.v2.task/k8s.io/*"
        for container in (*self.folder.glob(tasks), *self.folder.glob(f"node-*/{tasks}")):
            for hierarchy in ("", "*/"):
                for cgroup in Path("/sys/fs/cgroup").glob(f"{hierarchy}k8s.io/{container.name}"):
                    with suppress(OSError):
                        cgroup.rmdir()
