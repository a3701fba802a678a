"""How long the operator's event loop is blocked, as /healthz shows it from outside."""

import time
from contextlib import closing
from http.client import HTTPConnection

INTERVAL = 0.01


def slowest_answer(port: int, seconds: float) -> float:
    """Ask every 10 ms. Run this in a process of its own, which nothing else can hold up."""
    slowest, deadline = 0.0, time.monotonic() + seconds
    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        while (asked_at := time.monotonic()) < deadline:
            connection.request("GET", "/healthz")
            connection.getresponse().read()
            slowest = max(slowest, time.monotonic() - asked_at)
            time.sleep(INTERVAL)
    return slowest
