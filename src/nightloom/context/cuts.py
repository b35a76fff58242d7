"""Where to cut the history, and what a compaction at that point would leave."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from nightloom.context.budget import Budget, Load
from nightloom.context.conversation import with_fold
from nightloom.context.files import FilesTouched
from nightloom.context.items import Item
from nightloom.context.recap import recap_items
from nightloom.providers.messages import AssistantMessage
from nightloom.session.entries.context import Compaction, Fold

SUMMARY_SHARE = 0.15
LONGEST_SUMMARY_TOKENS = 4_000


@dataclass(frozen=True)
class Cut:
    """The items before `index` leave the context."""

    budget: Budget
    index: int

    @cached_property
    def history(self) -> list[Item]:
        """All that left the context since the latest summary, with what leaves now."""
        conversation = self.budget.conversation
        return conversation.archived + conversation.items[conversation.opening : self.index]

    @property
    def earlier_summary(self) -> str:
        compaction = self.budget.conversation.compaction
        return compaction.summary if compaction else ""

    @property
    def drops_anything(self) -> bool:
        return not all(item.is_pinned for item in self.history)

    @cached_property
    def kept(self) -> Load:
        """The next request, before a summary or frames are added."""
        return self.budget.request_of(self.budget.conversation.after_cut(self.index))

    @property
    def summary_tokens(self) -> int:
        return min(int(self.budget.room * SUMMARY_SHARE), LONGEST_SUMMARY_TOKENS)

    def compaction(self, **content: Any) -> Compaction:
        """The entry for this cut, with the size that it projects."""
        log, items = self.budget.log, self.budget.conversation.items
        files = log.view(FilesTouched)
        draft = Compaction(
            first_kept=items[self.index].id if self.index < len(items) else len(log.entries) + 1,
            files_read=tuple(files.read),
            files_changed=tuple(dict.fromkeys(self.budget.changed_files) | files.changed),
            tokens_before=self.budget.size.tokens,
            tokens_after=0,
            **content,
        )
        after = self.kept.tokens + self.budget.size.meter.tokens(recap_items(draft))
        return draft.model_copy(update={"tokens_after": after})


def cut_keeping(budget: Budget, keep_recent_tokens: int) -> Cut:
    """Keep the latest turn, and as many before it as fit. No cut parts a call from its result."""
    conversation, allowed = budget.conversation, budget.kept(keep_recent_tokens)
    index, kept = _latest_turn(budget), Load()
    for position in reversed(range(conversation.opening, len(conversation.items))):
        item = conversation.items[position]
        if not item.is_pinned:
            kept += budget.load_of([item.unsigned()])
        if not kept.fits(allowed):
            break
        if not item.call:
            index = min(index, position)
    return Cut(budget, index)


def fold_to_fit(cut: Cut, reason: str) -> Fold | None:
    """The mildest fold that makes room, if any does. The latest turn's output goes last."""
    budget = cut.budget
    items, latest = budget.conversation.items, _latest_turn(budget)
    options = [
        (items[: cut.index], budget.comfortable),
        *((items[:end], budget.limit) for end in range(latest, len(items) + 1)),
    ]
    for covered, limit in options:
        through = max((item.id for item in covered if item.folded() is not item), default=None)
        if through and budget.request_of(with_fold(items, through)).fits(limit):
            return Fold(through=through, reason=reason)
    return None


def _latest_turn(budget: Budget) -> int:
    items, opening = budget.conversation.items, budget.conversation.opening
    positions = reversed(range(opening, len(items)))
    return next((at for at in positions if isinstance(items[at].bare, AssistantMessage)), opening)
