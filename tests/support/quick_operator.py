"""`oarlock`, with timers a tenth as long, but for the Lease's limits: a busy machine needs them."""

import sys
from dataclasses import asdict

from oarlock.model import timing

if __name__ == "__main__":
    usual = asdict(timing.TIMING)
    del usual["lease_duration"], usual["renew_deadline"]
    # Before any module has imported the value.
    timing.TIMING = timing.Timing(**{name: seconds / 10 for name, seconds in usual.items()})

    from oarlock.cli import main

    sys.exit(main())
