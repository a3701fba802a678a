"""Every cause that `oarlock why` can give, with its meaning and its advice."""

from docs.sections.markdown import code, table
from oarlock.model.cause import Cause


def advice():
    rows = [
        (code(cause), cause.about.meaning, cause.about.remedy.format(job="JOB", n=""))
        for cause in Cause
    ]
    return table(["Cause", "What it means", "What to do"], rows)
