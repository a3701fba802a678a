"""From bytes to documents, as kubectl reads them. Knows nothing of job kinds."""

from oarlock.reader.document import Document, Finding, Reading
from oarlock.reader.manifests import parse
from oarlock.reader.sources import read

__all__ = ["Document", "Finding", "Reading", "parse", "read"]
