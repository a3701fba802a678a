"""Every cause that `oarlock why` can give, with its advice."""

from docs.sections.markdown import code, table
from oarlock.client.remedies import REMEDIES


def advice():
    rows = [(code(cause), words.format(job="JOB", n="")) for cause, words in REMEDIES.items()]
    return table(["Cause", "What to do"], rows)
