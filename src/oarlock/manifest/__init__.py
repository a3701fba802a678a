"""From bytes to documents, as kubectl reads them. Knows nothing of job kinds."""

from .document import Document, LocatedProblem, Reading
from .reader import parse, read

__all__ = ["Document", "LocatedProblem", "Reading", "parse", "read"]
