"""The `edit` tool."""

import re
from collections import Counter, defaultdict
from difflib import get_close_matches

from pydantic import BaseModel, Field

from nightloom.secrets import MASK
from nightloom.tools.base import Effect, Tool, ToolContext, ToolError, ToolOutput
from nightloom.tools.files import (
    LINE_END,
    keep_line_ends,
    line_end_near,
    numbered,
    opened_to_change,
    refuse_new_masks,
    replace_content,
    text_to_change,
)

MOST_PLACES_NAMED = 10
MOST_LINES_SHOWN = 40
MOST_LINES_COMPARED = 2000
COMPARED_CHARS = 200
SHOWN_CHARS = 500


class Arguments(BaseModel):
    path: str
    old: str
    new: str
    all: bool = Field(False, description="Replace every occurrence.")


def _run(arguments: Arguments, context: ToolContext) -> ToolOutput:
    if not arguments.old:
        raise ToolError("Nothing was changed: `old` is empty. To create a file, use write.")
    if LINE_END.split(arguments.old) == LINE_END.split(arguments.new):
        raise ToolError("Nothing was changed: `old` and `new` are the same, line endings aside.")
    refuse_new_masks(arguments.old, arguments.new)
    with opened_to_change(arguments.path, context) as stream:
        text = text_to_change(stream, arguments.path, arguments.new)
        spans = _find(text, arguments.old)
        if not spans:
            raise ToolError(
                _not_found(context.shell.secrets.mask(text, keep_lines=True), arguments)
            )
        places = _places(text, spans)
        after_first_start = text[spans[0][0] :].removeprefix("\r")[1:]
        if not arguments.all and _find(after_first_start, arguments.old):
            raise ToolError(
                f"Nothing was changed: `old` occurs more than once, at {places}. "
                "Include more of the text around it, or set `all`."
            )
        replace_content(stream, _replace(text, spans, arguments))
    return ToolOutput(f"Edited {arguments.path} at {places}.")


def _find(text: str, old: str) -> list[tuple[int, int]]:
    """Where `old` occurs, whichever way the lines of either end."""
    if "\r\n" in text or "\r\n" in old:
        pattern = r"\r?\n".join(map(re.escape, LINE_END.split(old)))
    else:
        pattern = re.escape(old)
    return [match.span() for match in re.finditer(pattern, text)]


def _replace(text: str, spans: list[tuple[int, int]], arguments: Arguments) -> str:
    parts: list[str] = []
    position = 0
    for start, end in spans:
        new = keep_line_ends(text[start:end], arguments.new, line_end_near(text, start))
        parts += (text[position:start], new)
        position = end
    return "".join(parts) + text[position:]


def _places(text: str, spans: list[tuple[int, int]]) -> str:
    lines = [str(text.count("\n", 0, start) + 1) for start, _ in spans[:MOST_PLACES_NAMED]]
    more = f" and {len(spans) - len(lines)} more places" if len(spans) > len(lines) else ""
    return f"line{'s' * (len(lines) > 1)} {', '.join(lines)}{more}"


def _not_found(masked_text: str, arguments: Arguments) -> str:
    message = f"Nothing was changed: `old` is not in {arguments.path}."
    if MASK in arguments.old:
        return f"{message} {MASK} only stands in for a secret: edit the text on either side of it."
    lines, wanted = LINE_END.split(masked_text), LINE_END.split(arguments.old)
    start = _nearest(lines, wanted[:MOST_LINES_SHOWN])
    if start is None:
        return f"{message} Nothing there is like it; read the file again."
    shown = enumerate(lines[start : start + min(len(wanted) + 1, MOST_LINES_SHOWN)], start + 1)
    excerpt = "\n".join(numbered(number, line[:SHOWN_CHARS]) for number, line in shown)
    return f"{message} The nearest match:\n{excerpt.encode(errors='replace').decode()}"


def _nearest(lines: list[str], wanted: list[str]) -> int | None:
    """Each wanted line votes for the start that would align it with a line like it."""
    where = defaultdict(list)
    for index, line in enumerate(lines):
        where[line.strip()[:COMPARED_CHARS]].append(index)
    keys = {offset: key for offset, line in enumerate(wanted) if (key := line.strip())}
    keys = {offset: key[:COMPARED_CHARS] for offset, key in keys.items()}
    if keys and not any(key in where for key in keys.values()):
        offset, key = max(keys.items(), key=lambda item: len(item[1]))
        words = set(re.findall(r"\w+", key))
        likely = sorted(where, key=lambda line: -sum(word in line for word in words))
        close = get_close_matches(key, likely[:MOST_LINES_COMPARED], n=1, cutoff=0.4)
        keys = {offset: close[0]} if close else {}
    votes: Counter[int] = Counter()
    for offset, key in keys.items():
        places = where.get(key, [])[:MOST_LINES_COMPARED]
        votes.update({max(0, index - offset): len(key) for index in places})
    return votes.most_common(1)[0][0] if votes else None


EDIT = Tool(
    "edit",
    "Replace the text `old` with `new` in a file. `old` must match exactly, indentation included "
    "and without read's line numbers, and only once unless `all` is set: use the shortest text "
    "that is unique. Line endings are taken care of. A failed edit changes nothing "
    "and shows the nearest match; a successful one needs no reading back.",
    Arguments,
    _run,
    Effect.FILES,
)
