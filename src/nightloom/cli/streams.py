"""Standard streams that outlive their reader.

When a terminal is closed, or `head` has had enough, the command still ends as it would have, and
with its own exit code.
"""

import errno
import io
import sys
from typing import Any, TextIO


class _Output(io.FileIO):
    def __init__(self, descriptor: int) -> None:
        super().__init__(descriptor, "w", closefd=False)
        self._reader_is_gone = errno.EIO if self.isatty() else errno.EPIPE

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            if error.errno != self._reader_is_gone:
                raise
            return len(data)


def outlive_readers() -> None:
    sys.stdout, sys.stderr = (stream and _reopened(stream) for stream in (sys.stdout, sys.stderr))


def _reopened(stream: Any) -> TextIO:
    buffer = io.BufferedWriter(_Output(stream.fileno()))
    by_line = stream.line_buffering or stream.write_through
    return io.TextIOWrapper(buffer, stream.encoding, stream.errors, line_buffering=by_line)
