"""The requests that ask a model for a summary."""

from collections.abc import Callable
from dataclasses import replace

from nightloom.context.budget import Budget
from nightloom.context.cuts import Cut
from nightloom.context.items import text_in
from nightloom.context.recap import render
from nightloom.context.request import build_request
from nightloom.context.size import UNCALIBRATED_SCALE
from nightloom.context.transcript import transcribe
from nightloom.context.vocabulary import count_tokens
from nightloom.context.window import window_of
from nightloom.providers.errors import ProviderError
from nightloom.providers.messages import Preamble, Request, UserMessage
from nightloom.providers.model import Model
from nightloom.session.excerpts import head_and_tail

Ask = Callable[[Model, Request], str]

WORDS_PER_TOKEN = 0.5
SHORTEST_HANDOFF_TOKENS = 1_000
SMALLEST_PIECE_TOKENS = 250
STEP_CHARS = 500


def objection_to_handoff(budget: Budget) -> str | None:
    if budget.conversation.waiting:
        return "a tool call is still unanswered"
    if budget.cannot_read_frames:
        return "the model cannot read the frames"
    limit = replace(budget.limit, tokens=_handoff_window(budget) - SHORTEST_HANDOFF_TOKENS)
    excess = budget.current.excess_over(limit)
    return excess and f"its request would hold {excess}"


def hand_off(cut: Cut, ask: Ask) -> str:
    """Ask the working model, at the end of its own context, which the provider has cached."""
    budget = cut.budget
    live = build_request(budget.log, budget.preamble, budget.model)
    max_tokens = min(budget.model.max_tokens, _handoff_window(budget) - budget.size.tokens)
    instruction = UserMessage((render("handoff", words=_words(cut, max_tokens)),))
    # The tools stay callable, because a change of tool choice would miss the cache.
    request = replace(live, messages=(*live.messages, instruction), max_tokens=max_tokens)
    return ask(budget.model, request)


def summarise_in_pieces(cut: Cut, model: Model, ask: Ask) -> str:
    """Feed the history to `model` a window at a time; each answer revises the one before."""
    window = window_of(cut.budget.log, model)
    max_tokens = min(model.max_tokens, window.reserve)
    words = _words(cut, max_tokens)
    preamble = Preamble(render("summariser", words=words))
    prompts = (text_in(item.bare) for item in cut.budget.conversation.items if item.is_pinned)
    task = head_and_tail("\n\n".join(prompts), window.usable // 2, "; the agent has them")
    room = int(window.usable / max(cut.budget.size.meter.scale, UNCALIBRATED_SCALE))
    rest, notes = _source(cut), ""
    while rest:
        taken = count_tokens(
            preamble.system + render("summarise", task=task, notes=notes, piece="")
        )
        piece = _leading_piece(rest, max(room - taken, SMALLEST_PIECE_TOKENS))
        question = UserMessage((render("summarise", task=task, notes=notes, piece=piece),))
        try:
            notes = ask(model, Request(preamble, (question,), max_tokens, may_call_tools=False))
        except ProviderError as error:
            sent = count_tokens(piece)
            if not error.is_too_large or sent < 2 * SMALLEST_PIECE_TOKENS:
                raise
            room = taken + sent // 2
        else:
            rest = rest[len(piece) :]
    return notes


def _handoff_window(budget: Budget) -> int:
    """The window, less a margin for the instruction and for errors in the count."""
    window = window_of(budget.log, budget.model)
    return window.tokens - window.reserve // 4


def _words(cut: Cut, max_tokens: int) -> int:
    """Half of the reply is left for reasoning."""
    return int(min(cut.summary_tokens, max_tokens // 2) * WORDS_PER_TOKEN)


def _source(cut: Cut) -> str:
    earlier = f"[notes on all that came before] {cut.earlier_summary}\n"
    return (earlier if cut.earlier_summary else "") + transcribe(cut.history)


def _leading_piece(text: str, tokens: int) -> str:
    """As much as fits, and never nothing. It ends with a whole line if that costs little."""
    end = 0
    while end < len(text):
        tokens -= count_tokens(text[end : end + STEP_CHARS])
        if tokens < 0 and end:
            return text[: text.rfind("\n", end - STEP_CHARS, end) + 1 or end]
        end += STEP_CHARS
    return text
