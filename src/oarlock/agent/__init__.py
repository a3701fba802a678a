"""The agent: a training container's first process. It starts, stops, looks and reports.

The agent decides nothing: the lifecycle does, from the reports that `protocol` describes.

This folder is mounted into pods and run by the image's own Python. So it needs only the standard
library of Python 3.8, and imports nothing of Oarlock.

    start        the script that a container runs
    machine      the table of its states
    supervisor   the loop: signals, orders and reports
    attempt      one run of the user's command, whose output `command` passes on
    stopping     who gets SIGTERM, and when
    preload      the interpreter that waits for the next attempt
    masking      keeps secrets out of reports
    meeting      whether it has met the job's other nodes
    watch        steps and other signs of life
    ranks        which processes are ranks, and what each is doing
    keeping      its part in keeping steps; `holder` has the memory
    library/     what a training script calls: `oarlock.keep`
    probe/       what runs inside the user's Python processes; `delivery` gets it there
"""

# Not in `protocol`, which a Python that is too old cannot import.
UNFIT = "oarlock: the agent needs Python 3.8 or later"
