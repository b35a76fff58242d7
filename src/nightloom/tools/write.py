"""The `write` tool."""

import os

from pydantic import BaseModel

from nightloom.tools.base import Effect, Tool, ToolContext, ToolOutput
from nightloom.tools.files import (
    Encoding,
    keep_line_ends,
    line_end_near,
    opened_to_change,
    refuse_new_masks,
    replace_content,
)


class Arguments(BaseModel):
    path: str
    content: str


def _run(arguments: Arguments, context: ToolContext) -> ToolOutput:
    content = arguments.content
    refuse_new_masks("", content)
    with opened_to_change(arguments.path, context, os.O_CREAT) as stream:
        data = stream.read()
        encoding = Encoding.of(data)
        if encoding.is_binary(data):
            encoding, data = Encoding("utf-8"), b""
        before = encoding.decode(data)
        content = content.removeprefix("\ufeff") if encoding.mark else content
        if "\r\n" not in content:
            content = keep_line_ends(before, content, line_end_near(before, 0))
        replace_content(stream, encoding.encode(content))
    return ToolOutput(f"Wrote {arguments.path}.")


WRITE = Tool(
    "write",
    "Create a file, with any missing folders, or replace all of one. An existing file keeps its "
    "encoding, line endings and mode. To change part of a file, use edit.",
    Arguments,
    _run,
    Effect.FILES,
)
