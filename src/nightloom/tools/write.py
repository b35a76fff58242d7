"""The `write` tool."""

import os

from pydantic import BaseModel

from nightloom.tools.base import Effect, Tool, ToolContext, ToolError, ToolOutput
from nightloom.tools.files import (
    NOT_UTF8,
    keep_line_ends,
    line_end_near,
    opened_to_change,
    refuse_new_masks,
    replace_content,
    text_to_change,
)

BYTE_ORDER_MARK = "\ufeff"


class Arguments(BaseModel):
    path: str
    content: str


def _run(arguments: Arguments, context: ToolContext) -> ToolOutput:
    content = arguments.content
    refuse_new_masks("", content)
    with opened_to_change(arguments.path, context, os.O_CREAT) as stream:
        before = text_to_change(stream, arguments.path, content)
        if NOT_UTF8.search(before):  # The model would drop the letters that it could not read.
            raise ToolError(
                f"Nothing was changed: {arguments.path} is not UTF-8. Use edit, or bash and iconv."
            )
        if before.startswith(BYTE_ORDER_MARK):
            content = BYTE_ORDER_MARK + content.removeprefix(BYTE_ORDER_MARK)
        if "\r\n" not in content:
            content = keep_line_ends(before, content, line_end_near(before, 0))
        replace_content(stream, content)
    return ToolOutput(f"Wrote {arguments.path}.")


WRITE = Tool(
    "write",
    "Create a file, with any missing folders, or replace all of one. An existing file keeps its "
    "line endings and mode. To change part of a file, use edit.",
    Arguments,
    _run,
    Effect.FILES,
)
