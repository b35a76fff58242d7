"""What the file tools share: opening within the sandbox's rules, and text that keeps its bytes."""

import errno
import os
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from nightloom.secrets import MASK
from nightloom.tools.base import ToolContext, ToolError

LARGEST_EDIT_BYTES = 20 << 20
SAMPLE_BYTES = 8192
LINE_END = re.compile(r"\r?\n")
NOT_UTF8 = re.compile("[\ud800-\udfff]")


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


def is_binary(data: bytes) -> bool:
    return b"\0" in data[:SAMPLE_BYTES]


def text_to_change(stream: BinaryIO, path: str, new: str) -> str:
    """Bytes that are not UTF-8 come back unchanged from `replace_content`."""
    if is_binary(data := stream.read()):
        raise ToolError(f"Nothing was changed: {path} is binary or UTF-16. Change it with bash.")
    text = data.decode(errors="surrogateescape")
    if not new.isascii() and NOT_UTF8.search(text + new):
        raise ToolError(
            f"Nothing was changed: {path} or the new text is not UTF-8. "
            "Use edit with ASCII text, or bash and iconv."
        )
    return text


def replace_content(stream: BinaryIO, text: str) -> None:
    """In place, which keeps the file's mode and links."""
    stream.seek(0)
    stream.write(text.encode(errors="surrogateescape"))
    stream.truncate()


def refuse_new_masks(before: str, after: str) -> None:
    if after.count(MASK) > before.count(MASK):
        raise ToolError(
            f"Nothing was changed. {MASK} only stands in for a secret that you cannot see, and "
            "must not be written to a file. Use edit on the text around it."
        )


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
