"""The `history` tool: anything that was folded, cut or compacted, exactly as it was."""

import re
from collections.abc import Iterator
from itertools import islice

from pydantic import BaseModel, Field

from nightloom.context.items import text_in_part
from nightloom.providers.messages import Reasoning, ToolCall
from nightloom.session.entries import Entry
from nightloom.session.entries.context import Compaction
from nightloom.session.entries.conversation import Attachment, Prompt, Reply, ToolResult
from nightloom.session.log import SessionLog
from nightloom.tools.base import Effect, Tool, ToolContext, ToolError, ToolOutput

NAME = "history"
EXCERPT_CHARS = 200
FOOTER_CHARS = 200
MATCHES_PER_PAGE = 50
MATCHES_PER_ENTRY = 5


class HistoryArguments(BaseModel):
    query: str | None = Field(None, description="Plain text to find, in any case")
    id: int | None = Field(None, description="The entry to return, or with query to search in")
    page: int = Field(1, ge=1)


def history(arguments: HistoryArguments, context: ToolContext) -> ToolOutput:
    page_chars = max(context.output_chars - FOOTER_CHARS, FOOTER_CHARS)
    entry = None if arguments.id is None else _entry(context.log, arguments.id)
    if arguments.query:
        matches = _search(arguments.query, entry, page_chars, context)
        return ToolOutput(_page_of_matches(matches, arguments.page, page_chars))
    if entry is None:
        raise ToolError("Give a query to search for, or the id of an entry.")
    text = _page_of_text(_text(context.log, entry), arguments.page, page_chars)
    stored = entry.images if isinstance(entry, ToolResult) and context.vision else ()
    return ToolOutput(text, tuple(map(context.log.image, stored)))


def _entry(log: SessionLog, number: int) -> Entry:
    entry = log.entries[number - 1] if 1 <= number <= len(log.entries) else None
    if not isinstance(entry, Prompt | Reply | ToolResult | Attachment | Compaction):
        raise ToolError(f"No message has the id {number}. Search with query to find ids.")
    return entry


def _text(log: SessionLog, entry: Entry) -> str:
    match entry:
        case ToolResult(whole=str(blob)) | Attachment(whole=blob):
            return log.blob(blob).decode(errors="replace")
        case ToolResult(text=text) | Prompt(text=text) | Compaction(summary=text):
            return text
        case Reply(parts=parts):
            said = (part for part in parts if not isinstance(part, Reasoning))
            return "\n".join(map(text_in_part, said))
    return ""


def _page_of_text(text: str, page: int, page_chars: int) -> str:
    pages = max(1, -(-len(text) // page_chars))
    if page > pages:
        raise ToolError(f"The last page of this entry is {pages}.")
    piece = text[(page - 1) * page_chars : page * page_chars]
    return piece if pages == 1 else f"{piece}\n[page {page} of {pages}]"


def _search(query: str, only: Entry | None, page_chars: int, context: ToolContext) -> Iterator[str]:
    """Matching lines, newest entry first."""
    pattern = re.compile(re.escape(query), re.IGNORECASE)
    if only:
        yield from _matches(pattern, only, _text(context.log, only), page_chars)
        return
    for entry in reversed(context.log.entries):
        if _is_look_up(entry):
            continue
        matches = _matches(pattern, entry, _text(context.log, entry), page_chars)
        yield from islice(matches, MATCHES_PER_ENTRY)
        if next(matches, None):
            yield f"id={entry.id} has more matches: search with this id to see them."


def _is_look_up(entry: Entry) -> bool:
    """This tool's own calls and results would only repeat the query and earlier matches."""
    if isinstance(entry, Reply):
        return all(isinstance(part, ToolCall) and part.name == NAME for part in entry.parts)
    return isinstance(entry, ToolResult) and entry.tool == NAME


def _matches(pattern: re.Pattern[str], entry: Entry, text: str, page_chars: int) -> Iterator[str]:
    kind = entry.tool if isinstance(entry, ToolResult) else entry.type
    position = 0
    while match := pattern.search(text, position):
        earliest = max(0, match.start() - EXCERPT_CHARS // 2)
        start = max(earliest, text.rfind("\n", earliest, match.start()) + 1)
        line = text[start : start + EXCERPT_CHARS].partition("\n")[0]
        yield f"id={entry.id} page={match.start() // page_chars + 1} {kind}: {line}"
        position = max(match.end(), start + len(line))


def _page_of_matches(matches: Iterator[str], page: int, page_chars: int) -> str:
    size = max(1, min(MATCHES_PER_PAGE, page_chars // (EXCERPT_CHARS + 50)))
    lines = list(islice(matches, (page - 1) * size, page * size))
    if next(matches, None):
        lines.append(f"[More matches are on page {page + 1} of this search.]")
    return "\n".join(lines) or "No matches."


HISTORY = Tool(
    NAME,
    "Search this session's whole history, or return one entry exactly. It has everything that was "
    "folded, cut or compacted out of your context, and attached files.",
    HistoryArguments,
    history,
    Effect.NONE,
)
