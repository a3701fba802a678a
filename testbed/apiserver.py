"""A real etcd and kube-apiserver on loopback. Needs no root.

There is no scheduler, kubelet or garbage collector, so a test writes pod status itself.
"""

import http.client
import socket
import ssl
from collections.abc import Callable
from contextlib import ExitStack
from typing import Self

from testbed.cluster import API_SERVER_FLAGS, Cluster
from testbed.daemon import Daemon


class ApiServer(Cluster):
    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._port, self._etcd_port, peer_port = (_reserve_port(stack) for _ in range(3))
            self._write_credentials(self._port)
            etcd = self._start(
                "etcd",
                "--data-dir=etcd",
                f"--listen-client-urls=http://127.0.0.1:{self._etcd_port}",
                f"--advertise-client-urls=http://127.0.0.1:{self._etcd_port}",
                f"--listen-peer-urls=http://127.0.0.1:{peer_port}",
            )
            stack.callback(etcd.kill)
            self._api = self._start_api()
            stack.callback(lambda: self._api.kill())
            self._api.wait_until(self._ready)
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def restart(self, meanwhile: Callable[[], object] = lambda: None) -> None:
        """Kill kube-apiserver, and return once it serves the same data on the same port."""
        self._api.kill()
        meanwhile()
        self._api = self._start_api()
        self._api.wait_until(self._ready)

    def _start(self, *argv: str) -> Daemon:
        return Daemon(argv, self.folder / "log" / f"{argv[0]}.log", cwd=self.folder, env=self.env)

    def _start_api(self) -> Daemon:
        return self._start(
            "kube-apiserver",
            *API_SERVER_FLAGS,
            f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
            f"--secure-port={self._port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--disable-admission-plugins=ServiceAccount",
        )

    def _ready(self) -> bool:
        return self._serves("/readyz") and self._serves("/api/v1/namespaces/default")

    def _serves(self, path: str) -> bool:
        trust = ssl.create_default_context(cafile=self.ca_file)
        api = http.client.HTTPSConnection("127.0.0.1", self._port, context=trust, timeout=5)
        try:
            api.request("GET", path, headers={"Authorization": f"Bearer {self.token}"})
            return api.getresponse().status == 200
        except (OSError, http.client.HTTPException):
            return False
        finally:
            api.close()


def _reserve_port(stack: ExitStack) -> int:
    """Bind a free port without listening: it is handed to nobody else, yet a server can take it."""
    holder = stack.enter_context(socket.socket())
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return int(holder.getsockname()[1])
