"""Makes the peers' names resolve at once, whatever cluster DNS has cached."""

from __future__ import annotations

import re

from .processes import read

HOSTS = "/etc/hosts"

_OURS = " # oarlock"


def pin(peers: str, variables: dict[str, str], hosts: str = HOSTS) -> dict[str, str]:
    """Put the lines of `peers` into /etc/hosts.

    Only root may. For anybody else, this returns `variables` with addresses in place of names.
    """
    lines = [line for line in peers.splitlines() if "\t" in line]
    if not lines:
        return {}
    others = [line for line in read(hosts).splitlines() if not line.endswith(_OURS)]
    try:
        with open(hosts, "w") as file:
            file.write("\n".join([*(line + _OURS for line in lines), *others, ""]))
    except OSError:
        addresses = {name: line.split()[0] for line in lines for name in line.split()[1:]}

        def resolve(found: re.Match[str]) -> str:
            address = addresses.get(found[1], found[1])
            return f"[{address}]{found[2]}" if ":" in address and found[2] else address + found[2]

        return {name: re.sub(r"([\w.-]+)(:?)", resolve, text) for name, text in variables.items()}
    return {}
