"""The health signals that the operator knows."""

from docs.sections.markdown import code, table
from oarlock.install.health_signals import USUAL_SIGNALS


def health_signals():
    rows = [(source, code(*signals)) for source, signals in USUAL_SIGNALS.items()]
    return table(["`usual` has those of", "Signals"], rows)
