"""From bytes to documents, as kubectl reads them. Knows nothing of job kinds."""

from oarlock.manifest.document import Document, LocatedProblem, Reading
from oarlock.manifest.reader import parse, read

__all__ = ["Document", "LocatedProblem", "Reading", "parse", "read"]
