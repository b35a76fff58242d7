"""When to turn old tool output into stubs.

Output that stays in the context is paid for again on every turn, at the price of a cache read.
A fold stops that, but all that follows the first stub must be cached anew. Folding once the first
cost has added up to the second gives the cheapest batches, without knowing how long the job is.
"""

from collections import deque
from dataclasses import dataclass
from math import ceil
from operator import mul

from nightloom.config.context import FoldSettings
from nightloom.context.conversation import Conversation, with_fold
from nightloom.context.items import Item
from nightloom.context.size import Meter
from nightloom.providers.messages import Usage, calls_of
from nightloom.providers.model import Model
from nightloom.session.entries import Entry
from nightloom.session.entries.context import Fold
from nightloom.session.entries.conversation import Reply, ToolResult
from nightloom.session.log import SessionLog
from nightloom.session.spend import Spend

SMALLEST_BATCH_TOKENS = 4_000
# The job may end right after a fold, so one fold may put at most this share of the bill at risk.
RISKED_SHARE = 0.04

LONG_RESULT_BYTES = 700
LONG_RESULTS_PER_KEPT_TURN = 0.8

REFETCH_MEMORY_TURNS = 100
REFETCHES_PER_WIDENING = 3
WIDEST = 5


@dataclass(frozen=True)
class Rates:
    """What a token costs, where plain input costs 1. The defaults are the usual ones."""

    cache_read: float = 0.1
    cache_write: float = 1.25
    output: float = 5.0

    @classmethod
    def of(cls, model: Model) -> "Rates":
        price = model.price
        if not price or not price.input:
            return cls()
        read = cls.cache_read if price.cache_read is None else price.cache_read / price.input
        return cls(read, price.cache_write / price.input, price.output / price.input)

    def bill(self, usage: Usage) -> float:
        plain = usage.input - usage.cache_read - usage.cache_write
        cached = usage.cache_read * self.cache_read + usage.cache_write * self.cache_write
        return plain + cached + usage.output * self.output


class Refetches:
    """A projection: the recent turns in which the model fetched back output that was folded."""

    def __init__(self) -> None:
        self.recent: deque[int] = deque()
        self._turn = 0
        self._folded_through = 0
        self._results: set[int] = set()
        self._reads: dict[int, int] = {}

    def apply(self, entry: Entry) -> None:
        match entry:
            case Fold():
                self._folded_through = entry.through
            case Reply():
                self._turn += 1
                while self.recent and self.recent[0] <= self._turn - REFETCH_MEMORY_TURNS:
                    self.recent.popleft()
                for call in calls_of(entry.parts):
                    if call.name == "history" and call.arguments.get("page", 1) == 1:
                        self._fetched(call.arguments.get("id"))
            case ToolResult():
                self._results.add(entry.id)
                if entry.tool == "read":
                    self._fetched(self._reads.get(hash(entry.text)))
                    self._reads[hash(entry.text)] = entry.id

    def _fetched(self, number: object) -> None:
        if isinstance(number, int) and number in self._results and number <= self._folded_through:
            self.recent.append(self._turn)


def turns_kept(log: SessionLog, settings: FoldSettings) -> int:
    widening = 1 + len(log.view(Refetches).recent) // REFETCHES_PER_WIDENING
    return settings.keep_turns * min(widening, WIDEST)


def fold_that_pays(log: SessionLog, settings: FoldSettings, meter: Meter) -> Fold | None:
    conversation, keep = log.view(Conversation), turns_kept(log, settings)
    unfolded = conversation.items[conversation.settled :]
    newest_turn = _newest_turn_to_fold(unfolded, conversation.turns, keep)
    old = [item for item in unfolded if item.turn <= newest_turn and item.folded() is not item]
    savings = [meter.tokens([item]) - meter.tokens([item.folded()]) for item in old]
    if sum(savings) < SMALLEST_BATCH_TOKENS:
        return None
    rates = Rates.of(meter.model)
    turns_carried = (conversation.turns - keep - item.turn + 1 for item in old)
    carrying = rates.cache_read * sum(map(mul, savings, turns_carried))
    keeps_reasoning = not _may_bind_reasoning(meter.model)
    rewritten = with_fold(unfolded[unfolded.index(old[0]) :], old[-1].id, keeps_reasoning)
    cached = [item for item in rewritten if item.turn < conversation.turns]
    rewriting = (rates.cache_write - rates.cache_read) * meter.tokens(cached)
    at_risk = rewriting - rates.cache_read * sum(savings)
    if carrying < rewriting or at_risk > RISKED_SHARE * rates.bill(log.view(Spend).usage):
        return None
    return Fold(
        through=old[-1].id,
        keeps_reasoning=keeps_reasoning,
        reason=f"{len(old)} results over {keep} turns old held {sum(savings):,} tokens, "
        f"which cost more to carry than it does to cache {meter.tokens(cached):,} anew",
    )


def _newest_turn_to_fold(unfolded: list[Item], turns: int, keep: int) -> int:
    """A run of edits and empty searches must not push out the files that they are about."""
    long = [item for item in unfolded if item.result and item.text_bytes >= LONG_RESULT_BYTES]
    kept = long[-ceil(keep * LONG_RESULTS_PER_KEPT_TURN) :]
    return min([turns - keep, *(item.turn - 1 for item in kept)])


def _may_bind_reasoning(model: Model) -> bool:
    """Claude's signatures can cover all that came before them. OpenAI drops stale ones itself."""
    return model.api == "anthropic" or "claude" in model.id.lower()
