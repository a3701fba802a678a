"""From a job, its stored state, what is observed of it and the time, to a plan."""

from oarlock.lifecycle.rules import decide

__all__ = ["decide"]
