"""The `read` tool."""

import io
import os
import stat
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import BinaryIO, TextIO

from pydantic import BaseModel, Field

from nightloom.secrets import Secrets
from nightloom.shell.output import MARGIN
from nightloom.stopping import StopSignal
from nightloom.tools.base import Effect, Tool, ToolContext, ToolError, ToolOutput
from nightloom.tools.files import SAMPLE_BYTES, is_binary, numbered, opened
from nightloom.tools.images import load_image

NOTICE_CHARS = 100
LINE_CHARS = 2000
CONTEXT_LINES = 120
"""Masked together with a page on each side, so that a private key is seen whole."""


class Arguments(BaseModel):
    path: str
    offset: int | None = Field(None, ge=0, description="First line, from 1.")
    limit: int | None = Field(None, ge=1, description="Number of lines.")


def _run(arguments: Arguments, context: ToolContext) -> ToolOutput:
    with opened(arguments.path, os.O_RDONLY, context) as file:
        if stat.S_ISDIR(os.fstat(file).st_mode):
            return _page(_names(file), arguments, context, numbers=False)
        with os.fdopen(file, "rb", closefd=False) as stream:
            if is_binary(stream.read(SAMPLE_BYTES)):
                return _binary(stream, arguments.path, context)
            stream.seek(0)
            text = io.TextIOWrapper(stream, "utf-8-sig", errors="replace", newline="\n")
            return _page(_lines(text, context.stop), arguments, context, numbers=True)


def _names(folder: int) -> list[str]:
    with os.scandir(folder) as entries:
        names = (entry.name + "/" * entry.is_dir(follow_symlinks=False) for entry in entries)
        return sorted(os.fsencode(name).decode(errors="replace") for name in names)


def _binary(stream: BinaryIO, path: str, context: ToolContext) -> ToolOutput:
    size = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    if context.vision and (image := load_image(stream)):
        return ToolOutput(f"{path}, shown at {image.width}x{image.height}.", (image,))
    blind = "" if context.vision else ", and you cannot view images"
    raise ToolError(f"{path} is binary or UTF-16 ({size:,} bytes){blind}. Inspect it with bash.")


def _lines(text: TextIO, stop: StopSignal) -> Iterator[str]:
    """Of a huge line only the start is held, with a margin for masking."""
    while line := text.readline(LINE_CHARS + MARGIN):
        rest = line
        while rest and not rest.endswith("\n"):
            stop.check()
            rest = text.readline(1 << 20)
        stop.check()
        yield line.removesuffix("\n").removesuffix("\r")


def _page(
    lines: Iterable[str], arguments: Arguments, context: ToolContext, *, numbers: bool
) -> ToolOutput:
    first, remaining = arguments.offset or 1, enumerate(lines, 1)
    earlier = deque(islice(remaining, min(first - 1, 1 << 60)), CONTEXT_LINES)
    room = context.output_chars - NOTICE_CHARS
    page, size = [], 0
    for _, line in remaining:
        page.append(line)
        size += min(len(line), LINE_CHARS) + 1
        if size > room or len(page) == arguments.limit:
            break
    if not page:
        if not earlier:
            return ToolOutput("(empty)")
        raise ToolError(f"{arguments.path} ends at line {earlier[-1][0]}.")
    later = [line for _, line in islice(remaining, CONTEXT_LINES)]
    masked = _masked([*(line for _, line in earlier), *page, *later], context.shell.secrets)
    shown: list[str] = []
    for number, line in enumerate(masked[len(earlier) :][: len(page)], first):
        line = _shortened(line, min(LINE_CHARS, context.output_chars // 2))
        line = numbered(number, line) if numbers else line
        room -= len(line) + 1
        if room < 0 and shown:
            break
        shown.append(line)
    if later or len(shown) < len(page):
        shown.append(f"[More follows: continue with offset={first + len(shown)}.]")
    return ToolOutput("\n".join(shown))


def _masked(lines: list[str], secrets: Secrets) -> list[str]:
    return secrets.mask("\n".join(lines), keep_lines=True).split("\n")


def _shortened(line: str, chars: int) -> str:
    return line if len(line) <= chars else f"{line[:chars]} [line cut: see the rest with bash]"


READ = Tool(
    "read",
    "Read a text file as numbered lines, list a folder, or view an image. Paths are relative to "
    "the repository root. A long file comes in pages, each saying how to continue; when you know "
    "where to look, give offset and limit.",
    Arguments,
    _run,
    Effect.NONE,
)
