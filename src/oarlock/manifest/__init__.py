"""From bytes to documents, as kubectl reads them. Knows nothing of job kinds."""

from oarlock.manifest.document import Document, Finding, Reading
from oarlock.manifest.reader import parse, read

__all__ = ["Document", "Finding", "Reading", "parse", "read"]
