"""What the file tools share: opening within the sandbox's rules, and text that keeps its bytes."""

import codecs
import errno
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from nightloom.secrets import MASK
from nightloom.tools.base import ToolContext, ToolError

LARGEST_EDIT_BYTES = 20 << 20
SAMPLE_BYTES = 8192
BYTE_ORDER_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
LINE_END = re.compile(r"\r?\n")


@contextmanager
def opened(path: str, flags: int, context: ToolContext) -> Iterator[int]:
    """A regular file or a folder. Failures, in the block too, reach the model."""
    try:
        file = context.shell.open(Path(path), flags, cwd=context.workspace)
        try:
            if stat.S_IFMT(os.fstat(file).st_mode) not in (stat.S_IFREG, stat.S_IFDIR):
                raise ToolError(f"{path} is a pipe, socket or device, not a file.")
            yield file
        finally:
            os.close(file)
    except OSError as error:
        is_refused = error.errno in (errno.EACCES, errno.EPERM, errno.EROFS)
        hint = " Its mode or the sandbox forbids this." if is_refused else ""
        raise ToolError(f"{path}: {error.strerror or error}.{hint}") from error


@contextmanager
def opened_to_change(path: str, context: ToolContext, flags: int = 0) -> Iterator[BinaryIO]:
    with opened(path, os.O_RDWR | flags, context) as file:
        if os.fstat(file).st_size > LARGEST_EDIT_BYTES:
            raise ToolError(f"{path} is over {LARGEST_EDIT_BYTES >> 20} MB: change it with bash.")
        with os.fdopen(file, "r+b", closefd=False) as stream:
            yield stream


def replace_content(stream: BinaryIO, content: bytes) -> None:
    """In place, which keeps the file's mode and links."""
    stream.seek(0)
    stream.write(content)
    stream.truncate()


def refuse_new_masks(before: str, after: str) -> None:
    if after.count(MASK) > before.count(MASK):
        raise ToolError(
            f"Nothing was changed. {MASK} only stands in for a secret that you cannot see, and "
            "must not be written to a file. Use edit on the text around it."
        )


@dataclass(frozen=True)
class Encoding:
    name: str
    mark: bytes = b""

    @classmethod
    def of(cls, data: bytes) -> Self:
        """Latin-1 stands for any 8-bit encoding: it gives every byte back unchanged."""
        for mark, name in BYTE_ORDER_MARKS.items():
            if data.startswith(mark):
                return cls(name, mark)
        has_utf8 = not data.decode(errors="ignore").isascii()
        return cls("utf-8" if has_utf8 or data.isascii() else "latin-1")

    def is_binary(self, data: bytes) -> bool:
        return "\0" in data[:SAMPLE_BYTES].decode(self.name, errors="ignore")

    def decode(self, data: bytes) -> str:
        try:
            return data[len(self.mark) :].decode(self.name, errors="surrogateescape")
        except UnicodeError as error:
            raise ToolError(f"Nothing was changed: the file is not valid {self.name}.") from error

    def encode(self, text: str) -> bytes:
        try:
            return self.mark + text.encode(self.name, errors="surrogateescape")
        except UnicodeEncodeError as error:
            raise ToolError(
                f"Nothing was changed: the file is {self.name}, which cannot hold "
                f"{text[error.start]!a}. Use an escape, or convert the file first."
            ) from error


def keep_line_ends(old: str, new: str, nearby: str) -> str:
    """`new`, with lines that `old` has too ending as they did and the rest as their neighbours."""
    if "\r\n" not in old and nearby == "\n":
        return new
    ends: dict[str, list[str]] = {}
    for line, end in reversed(list(zip(LINE_END.split(old), LINE_END.findall(old), strict=False))):
        ends.setdefault(line, []).append(end)
    *lines, last = LINE_END.split(new)
    parts: list[str] = []
    end = nearby
    for line in lines:
        end = ends[line].pop() if ends.get(line) else end
        parts += (line, end)
    return "".join(parts) + last


def line_end_near(text: str, position: int) -> str:
    at = text.find("\n", position, position + SAMPLE_BYTES)
    at = text.rfind("\n", max(0, position - SAMPLE_BYTES), position) if at < 0 else at
    return "\r\n" if at > 0 and text[at - 1] == "\r" else "\n"


def numbered(number: int, line: str) -> str:
    return f"{number}\t{line}"
