"""The agent: a training container's first process. It starts, stops, looks and reports.

The agent decides nothing: the lifecycle does, from the reports that `protocol` describes.

This folder is mounted into pods and run by the image's own Python. So it needs only the standard
library of Python 3.8, and imports nothing of Oarlock.

    start        the script that a container runs
    machine      the table of its states
    supervisor   the loop: signals, orders and reports
    command      one run of the user's command, and its output
    watch        steps, stacks and other signs of life
    probe/       what runs inside the user's Python processes
"""

# Not in `protocol`, which a Python that is too old cannot import.
TOO_OLD = "oarlock: the agent needs Python 3.8 or later"
