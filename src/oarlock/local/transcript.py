"""What one run of a container prints: kept in its log, and passed on line by line."""

import codecs
import re
import time
from collections.abc import Callable
from pathlib import Path

from oarlock.diagnosis.tracebacks import TAIL_BYTES
from .log_files import STAMP, times_path

# What a kubelet puts in a termination message.
MESSAGE_BYTES = 2048
# Output that never ends its line is passed on in pieces.
MAX_LINE = 65_536

# Output that follows a time stamp this closely shares it.
_STAMP_SECONDS = 0.001
# A run of carriage returns is taken whole, or the search would start again at each of them.
_LINE_END = re.compile(r"(\r+\n?|\n)")


class Transcript:
    def __init__(
        self, log: Path, on_line: Callable[[str, bool], None], on_error: Callable[[OSError], None]
    ) -> None:
        """`on_line` is also told whether the line ended in a bare carriage return."""
        self._log, self._on_line, self._on_error = log, on_line, on_error
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._recent = bytearray()
        self._stamped_at = 0.0
        self._unfinished = ""
        # The last text that ended in a bare carriage return, such as a progress bar. If only a
        # newline follows, it is passed on again as a finished line.
        self._frame = ""
        self._keep(b"")

    @property
    def tail(self) -> str:
        return self._recent[-MESSAGE_BYTES:].decode(errors="ignore")

    @property
    def recent(self) -> str:
        """As much as is read to find the cause of a failure."""
        return self._recent.decode(errors="ignore")

    def feed(self, data: bytes) -> None:
        self._keep(data)
        self._recent += data
        del self._recent[:-TAIL_BYTES]
        *parts, self._unfinished = _LINE_END.split(self._unfinished + self._decoder.decode(data))
        for text, end in zip(parts[::2], parts[1::2], strict=True):
            if end.endswith("\n"):
                self._finish(text)
            elif text:
                self._frame = text
                self._on_line(text, True)
        if len(self._unfinished) >= MAX_LINE:
            text, self._unfinished = self._unfinished, ""
            self._finish(text)

    def close(self) -> None:
        rest = self._unfinished + self._decoder.decode(b"", final=True)
        if rest or self._frame:
            self._finish(rest)

    def _finish(self, text: str) -> None:
        line, self._frame = text or self._frame, ""
        self._on_line(line, False)

    def _keep(self, data: bytes) -> None:
        """Append to the log. An error is only reported, so that a full disk does not end a job."""
        try:
            if not data:
                self._log.parent.mkdir(parents=True, exist_ok=True)
            with self._log.open("ab") as file:
                if data and abs((now := time.time()) - self._stamped_at) >= _STAMP_SECONDS:
                    self._stamped_at = now
                    with times_path(self._log).open("ab") as times:
                        times.write(STAMP.pack(file.tell(), now))
                file.write(data)
        except OSError as error:
            self._on_error(error)
