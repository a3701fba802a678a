"""127.0.0.1, with a port for each listener that no other run is given."""

import errno
import random
import socket

from oarlock.model.replica import Replica

HOST = "127.0.0.1"
# Below the ports that Linux and macOS give to outgoing connections and to `bind(0)`.
PORTS = range(20_000, 30_000)


class Loopback:
    """A listener binds seconds after it is told its port, and again in each attempt.

    Meanwhile the UDP port of the same number is held. That keeps every other run away, whoever
    owns it, does not hinder the listener, and ends with this process.
    """

    loopback = True

    def __init__(self) -> None:
        self._tokens: dict[Replica, socket.socket] = {}

    def host(self, replica: Replica) -> str:
        return HOST

    qualified_host = host

    def port(self, replica: Replica) -> int:
        if replica not in self._tokens:
            self._tokens[replica] = _reserve()
        return int(self._tokens[replica].getsockname()[1])

    def close(self) -> None:
        while self._tokens:
            self._tokens.popitem()[1].close()


class DryRun(Loopback):
    """For pods that are only looked at. It reserves nothing."""

    def port(self, replica: Replica) -> int:
        return 0


def _reserve() -> socket.socket:
    # Not the shared generator, which a training script that calls us may have seeded.
    first = random.SystemRandom().randrange(len(PORTS))
    for port in (*PORTS[first:], *PORTS[:first]):
        token = socket.socket(type=socket.SOCK_DGRAM)
        try:
            token.bind((HOST, port))
            with socket.socket() as probe:
                probe.bind(("", port))
        except OSError:
            token.close()
        else:
            return token
    raise OSError(errno.EADDRINUSE, f"no port of {HOST} from {PORTS[0]} to {PORTS[-1]} is free")
