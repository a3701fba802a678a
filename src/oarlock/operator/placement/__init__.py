"""Whether a job's pods can be placed: gangs, competing jobs and the health of nodes."""
