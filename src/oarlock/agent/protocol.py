"""What an agent and its runtime say to each other: JSON objects, one to a line.

Both sides state how things are, never what has changed, so a message may be lost or repeated.
Times are ages in seconds, because the two clocks may differ. Fields can be added freely.

Over TLS, an agent first sends {"version", "token"}. From then on it sends reports:

    attempt, phase   see the phases below
    age              since it took up this attempt
    address          its pod's IP
    exit             {"code", "age", "reason"}, once the command has ended
    log              the end of this attempt's output, after a failure or an uncaught exception.
                     It is left out while it is as this connection last had it.
    quiet            since the last step, collective or output
    still            since anything moved, stacks and I/O included
    gap              the longest quiet time that a step has followed
    steps            {"count", "first", "last", "rate", "total", "loss"}
    waits            for each rank, the share of its time in which it waits for its peers
    ranks            each rank's stack: after a long quiet time, or when asked
    look             the request that `ranks` answers
    note             why preloading does not work

It obeys these orders, if their "uid" is its pod's. An empty line only shows that the link is alive.

    {"do": "restart", "attempt", "grace"}   end what runs, and wait for the start of this attempt
    {"do": "start", "attempt", "peers"}     start the attempt that it waits for
    {"do": "leave", "attempt"}              end what runs, and exit with the command's code
    {"do": "look", "look"}                  report every stack
    {"do": "pace", "seconds"}               report this often
"""

VERSION = 1

# At its gate or between attempts. Nothing of an earlier attempt runs.
WAITING = "waiting"
RUNNING = "running"
# The command has failed, and the agent stays for an order.
FAILED = "failed"
# The container is about to end, so the kubelet will tell the rest.
LEAVING = "leaving"

MAX_REPORT_BYTES = 1024 * 1024
# The audience of a pod's token, and the name in the operator's certificate.
AUDIENCE = "oarlock"

# Holds the agent's settings, as JSON. The command does not inherit it.
CONFIG_VARIABLE = "OARLOCK_AGENT"
# Stands for $(OARLOCK_ATTEMPT) in arguments and variables, which the kubelet expands only once.
ATTEMPT_PLACEHOLDER = "<oarlock-attempt>"

# Lines that the agent adds to a container's log.
ATTEMPT_MARK = "--- oarlock: attempt {} ---"
GAVE_UP = "oarlock: the operator was out of reach in the middle of a restart"
TOO_OLD = "oarlock: the agent needs Python 3.8 or later"
