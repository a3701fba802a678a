"""Further nodes for a running cluster, and the faults of real ones.

Node N has the address 10.200.0.(10+N), the pods 10.245.N.0/24 and the folder node-N as its disk.
A cable joins it to a bridge on node-0, which holds the control plane and so cannot fail. Claims
and hostPath volumes are shared even while a node is cut off, like storage on another network.
"""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from testbed.daemon import Daemon
from testbed.machine import UNSHARE, Machine, node_programs
from testbed.node import Node

MAX_FURTHER_NODES = 200

_SCRIPT = str(Path(__file__).with_name("further_node.sh"))


class FurtherNode(Machine):
    def __init__(self, first: Node, number: int) -> None:
        self.name, self.folder = f"node-{number}", first.folder / f"node-{number}"
        self._first, self._number = first, number

    def on(self) -> None:
        """Return once it is Ready. Its disk is as it was, and its containers are gone."""
        if self.running:
            raise FileExistsError(f"{self.name} is on")
        is_new = not self.folder.exists()
        self.folder.mkdir(exist_ok=True)
        (self.folder / "ready").unlink(missing_ok=True)
        # Inside the cluster's PID namespace, so that it ends with the cluster.
        argv = [*self._first.enter("--net", "--pid"), *UNSHARE, "--uts", "bash", _SCRIPT]
        env = self._first.env | {"QUICK": "yes" if self._first.quick else ""}
        env["PATH"] = f"{node_programs()}:{env['PATH']}:/usr/sbin"
        log = self.folder / "log/node.log"
        daemon = Daemon([*argv, str(self._number)], log, detached=True, cwd=self.folder, env=env)
        (self.folder / "pid").write_text(str(daemon.process.pid))
        daemon.wait_until(lambda: self.running)
        self._plug_in()
        daemon.wait_until((self.folder / "ready").exists)
        if is_new:
            self.load_usual_images()

    def off(self) -> None:
        """A power cut. The cable goes first, or its dying sockets would tell their peers."""
        self._on_first_node(f"ip link del {self.name}")
        self.stop()

    def cut(self) -> None:
        """Lose every packet to and from it. Its processes run on."""
        self._on_first_node(f"ip link set {self.name} nomaster")

    def join(self) -> None:
        self._on_first_node(f"ip link set {self.name} master nodes")

    def freeze(self) -> None:
        """Stop every process. Its kernel still acknowledges TCP."""
        stopped: set[psutil.Process] = set()
        # Again, for those that forked meanwhile.
        while running := [process for process in self._processes() if process not in stopped]:
            stopped.update(running)
            for process in running:
                with suppress(psutil.NoSuchProcess):
                    process.suspend()

    def thaw(self) -> None:
        for process in self._processes():
            with suppress(psutil.NoSuchProcess):
                process.resume()

    def _processes(self) -> list[psutil.Process]:
        first = self.first_process()
        return [first, *first.children(recursive=True)] if first else []

    def _plug_in(self) -> None:
        number, inside = self._number, self._processes()[0].pid
        self._on_first_node(f"""
            ip link add nodes type bridge 2>/dev/null
            ip addr replace 10.200.0.1/24 dev nodes
            ip link set nodes address 02:00:00:00:01:00 up
            sysctl -qw net.ipv4.conf.all.send_redirects=0 net.ipv4.conf.nodes.send_redirects=0
            ip link del {self.name} 2>/dev/null
            ip link add {self.name} master nodes up type veth peer eth0 netns {inside} &&
            ip route replace 10.245.{number}.0/24 via 10.200.0.{10 + number}""")

    def _on_first_node(self, script: str) -> None:
        subprocess.run(
            self._first.command("sh", "-c", f"PATH=$PATH:/usr/sbin; {script}"), check=True
        )


def further_nodes_of(first: Node) -> list[FurtherNode]:
    """Those that were ever on."""
    numbers = (int(folder.name.removeprefix("node-")) for folder in first.folder.glob("node-*"))
    return [FurtherNode(first, number) for number in sorted(numbers)]


def power_on(*nodes: FurtherNode) -> None:
    with ThreadPoolExecutor() as threads:
        list(threads.map(FurtherNode.on, nodes))


def set_capacity(first: Node, node: str, resource: str, amount: int) -> None:
    """Give a node a device such as nvidia.com/gpu. It is only a number, with no device plugin."""
    amounts = {resource: str(amount)}
    patch = json.dumps({"status": {"capacity": amounts, "allocatable": amounts}})
    first.kubectl("patch", f"node/{node}", "--subresource=status", "-p", patch)
