"""The messages of the next request, as a projection of the log."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from nightloom.context.items import Item, tool_message
from nightloom.context.recap import recap_items
from nightloom.providers.messages import (
    AssistantMessage,
    ToolCall,
    ToolMessage,
    UserMessage,
    calls_of,
    text_of,
)
from nightloom.session.entries import Entry
from nightloom.session.entries.context import (
    Compaction,
    Fold,
    ModelSwitch,
    Overflow,
    PreambleChange,
)
from nightloom.session.entries.conversation import Prompt, Reply, ToolResult
from nightloom.session.views import is_pinned

NO_RESULT = "This call was interrupted, and left no result."


@dataclass(frozen=True)
class Anchor:
    """The size of an earlier request, according to the provider."""

    model: str
    tokens: int
    items: list[Item]
    length: int
    """The request held this many of `items`, a list that may have grown since."""


class Conversation:
    """An edit replaces `items` and a new message extends it, so identity tells the two apart."""

    def __init__(self) -> None:
        self.items: list[Item] = []
        self.opening = 0
        """How many items at the start stand for compacted history."""
        self.archived: list[Item] = []
        """What the frames show: history compacted since the latest summary."""
        self.compaction: Compaction | None = None
        self.anchor: Anchor | None = None
        self.turns = 0
        self.settled = 0
        """How many items at the start no later fold will change."""
        self.cache_edges: tuple[int, ...] = ()
        self.waiting: list[int] = []
        """Indexes of the stand-ins for results that have not come yet."""

    def apply(self, entry: Entry) -> None:
        match entry:
            case Prompt() if entry.text.strip():
                message = UserMessage((entry.text,))
                self.items.append(
                    Item(entry.id, message, entry.images, self.turns, is_pinned=is_pinned(entry))
                )
            case Reply():
                self._add_reply(entry)
            case ToolResult():
                self._add_result(entry)
            case Fold():
                self._fold(entry)
            case Compaction():
                self._compact(entry)
            case ModelSwitch() | PreambleChange():
                self.items = [item.unsigned() for item in self.items]
            case Overflow(request_bytes=None):
                self._set_anchor(entry.model, max(entry.tokens, entry.window or 0))

    def index_of(self, first_kept: int) -> int:
        """Where a cut before that entry falls. Results stay with their calls."""
        for index in range(self.opening, len(self.items)):
            if self.items[index].id >= first_kept and not self.items[index].call:
                return index
        return len(self.items)

    def after_cut(self, cut: int) -> list[Item]:
        """What a compaction at this index leaves, besides its own summary."""
        pinned = [item for item in self.items[:cut] if item.is_pinned]
        return pinned + [item.unsigned() for item in self.items[cut:]]

    def _set_anchor(self, model: str, tokens: int) -> None:
        self.anchor = Anchor(model, tokens, self.items, len(self.items))

    def _add_reply(self, reply: Reply) -> None:
        self.turns += 1
        self.waiting = []
        if reply.usage.input and not reply.estimated:
            self._set_anchor(reply.model, reply.usage.input)
        calls = calls_of(reply.parts)
        if not calls and not text_of(reply.parts).strip():
            return
        is_signed = any(part.native for part in reply.parts)
        message = AssistantMessage(reply.parts, reply.model)
        output_tokens = reply.usage.output if is_signed else 0
        self.items.append(Item(reply.id, message, turn=self.turns, output_tokens=output_tokens))
        for call in calls:
            self.waiting.append(len(self.items))
            self.items.append(Item(reply.id, _stand_in(call), turn=self.turns, call=call))

    def _add_result(self, result: ToolResult) -> None:
        for index in self.waiting:
            if (call := self.items[index].call) and call.id == result.call_id:
                self.waiting.remove(index)
                self.items[index] = Item(
                    result.id,
                    tool_message(result),
                    result.images,
                    turn=self.turns,
                    call=call,
                    result=result,
                )
                return

    def _fold(self, fold: Fold) -> None:
        self.items = with_fold(self.items, fold.through, fold.keeps_reasoning)
        unsettled = self.items[self.settled :]
        self.settled += len(list(takewhile(lambda item: item.id <= fold.through, unsettled)))
        # The old edge is where the next request finds the cache; the new one is for the next fold.
        self.cache_edges = (*self.cache_edges[-1:], max(self.settled - 1, 0))

    def _compact(self, compaction: Compaction) -> None:
        cut = self.index_of(compaction.first_kept)
        dropped = self.items[self.opening : cut]
        self.archived = self.archived + dropped if compaction.method == "snapcompact" else []
        items = recap_items(compaction) + self.after_cut(cut)
        moved = len(items) - len(self.items)
        self.items, self.compaction = items, compaction
        self.opening, self.settled = cut + moved, max(cut, self.settled) + moved
        self.waiting = [index + moved for index in self.waiting if index >= cut]
        self.cache_edges = (0, self.settled - 1) if compaction.frames else (self.settled - 1,)


def with_fold(items: Sequence[Item], through: int, keeps_reasoning: bool = False) -> list[Item]:
    edited, is_changed = [], False
    for item in items:
        stub = item.folded() if item.id <= through else item
        is_changed |= stub is not item
        loses_reasoning = is_changed and (item.id <= through or not keeps_reasoning)
        edited.append(stub.unsigned() if loses_reasoning else stub)
    return edited


def _stand_in(call: ToolCall) -> ToolMessage:
    return ToolMessage(call.id, call.name, NO_RESULT, is_error=True)
