"""Three orders in which to read a session's log."""

from collections.abc import Sequence
from typing import TypeGuard

from nightloom.session.entries import Entry
from nightloom.session.entries.context import Compaction, Fold, ModelSwitch
from nightloom.session.entries.conversation import Prompt, Reply, ToolResult

# Output this short costs no more than the stub that would replace it.
SHORTEST_FOLDED = 200


def is_pinned(entry: Entry) -> TypeGuard[Prompt]:
    """Whether the entry is in every later request, word for word."""
    return isinstance(entry, Prompt) and entry.origin in ("task", "say")


def folded(result: ToolResult) -> ToolResult:
    """The result as the model sees it after a fold."""
    if len(result.text) < SHORTEST_FOLDED and not result.images:
        return result
    size = "an image" if result.images else f"{len(result.text.splitlines())} lines"
    stub = f"[folded, {size}: history id={result.id}]"
    return result.model_copy(update={"text": stub, "images": ()})


def context_view(entries: Sequence[Entry]) -> list[Entry]:
    """What the model sees: the latest summary, the user's prompts, then the kept messages."""
    through = max((entry.through for entry in entries if isinstance(entry, Fold)), default=0)
    compaction = _latest_compaction(entries)
    first_kept = compaction.first_kept if compaction else 0
    opening: list[Entry] = [compaction] if compaction else []
    return opening + [
        folded(entry) if isinstance(entry, ToolResult) and entry.id <= through else entry
        for entry in entries
        if is_pinned(entry) or (_is_message(entry) and entry.id >= first_kept)
    ]


def display_view(entries: Sequence[Entry]) -> list[Entry]:
    """What a reader follows: kept messages, the latest compaction as a divider, later messages."""
    compaction = _latest_compaction(entries)
    first_kept = compaction.first_kept if compaction else 0
    return [
        entry
        for entry in entries
        if entry is compaction
        or (entry.id >= first_kept and (_is_message(entry) or isinstance(entry, ModelSwitch)))
    ]


def full_view(entries: Sequence[Entry]) -> list[Entry]:
    """Everything, in the order in which it happened."""
    return list(entries)


def _is_message(entry: Entry) -> bool:
    return isinstance(entry, Prompt | Reply | ToolResult)


def _latest_compaction(entries: Sequence[Entry]) -> Compaction | None:
    return next((entry for entry in reversed(entries) if isinstance(entry, Compaction)), None)
