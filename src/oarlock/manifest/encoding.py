"""From bytes, as any editor or shell saved them, to text with plain line ends."""

import codecs
import re

from oarlock.manifest.limits import MAX_FILE_BYTES, MIB
from oarlock.manifest.tree import Unreadable

# UTF-32 comes first, since its little-endian mark starts with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f]")
_BINARY = "is a binary file: give a manifest in YAML or JSON"


def decode(data: bytes) -> str:
    if len(data) > MAX_FILE_BYTES:
        raise Unreadable(
            None, f"is larger than {MAX_FILE_BYTES // MIB} MiB, which is the limit: split it"
        )
    encoding = _encoding(data)
    if encoding == "utf-8" and b"\0" in data:
        raise Unreadable(None, _BINARY)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding).count("\n") + 1
        raise Unreadable(
            line,
            f"byte 0x{data[error.start]:02x} is not {encoding.upper()}: save the file as UTF-8",
        ) from None
    # Joining files with `cat` leaves a byte order mark at the start of each.
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = text.lstrip("\ufeff").replace("\n\ufeff", "\n")
    if "\0" in text:
        raise Unreadable(None, _BINARY)
    if control := _CONTROL.search(text):
        raise Unreadable(
            text.count("\n", 0, control.start()) + 1,
            f"holds the control character U+{ord(control.group()):04X}: remove it",
        )
    return text


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # A manifest starts in ASCII, so in UTF-16 every other byte there is zero.
    if re.match(rb"([^\0]\0){2}", data):
        return "utf-16-le"
    if re.match(rb"(\0[^\0]){2}", data):
        return "utf-16-be"
    return "utf-8"
