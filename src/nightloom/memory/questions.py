"""The requests that ask a model for notes."""

from collections.abc import Sequence

from nightloom.context.vocabulary import count_tokens
from nightloom.memory.base import render
from nightloom.memory.lessons import DIGEST_SHARE, Digest, Lesson
from nightloom.memory.telling import changed_files, told
from nightloom.providers.messages import Preamble, Request, UserMessage
from nightloom.providers.model import Model
from nightloom.session.entries.lifecycle import End, Patch
from nightloom.session.excerpts import head_and_tail
from nightloom.session.log import SessionLog

RESULT_CHARS = 400
# Far more than the notes need, because reasoning counts against it.
ANSWER_TOKENS = 4_096
WORDS_PER_TOKEN = 0.5
MOST_CHARS_PER_TOKEN = 6


def ask_for_notes(log: SessionLog, end: End, model: Model, tokens: int) -> Request:
    story = _fitted(told(log.entries, log, result_chars=RESULT_CHARS), min(tokens, _room(model)))
    question = render("summarise", story=story, end=end, files=changed_files(log.latest(Patch)))
    return _request(model, question)


def digestible(lessons: Sequence[Lesson], model: Model, tokens: int) -> list[Lesson]:
    """The oldest that fit into one request."""
    room, taken = _room(model) - int(tokens * DIGEST_SHARE), []
    for lesson in lessons:
        if (room := room - count_tokens(lesson.text)) < 0:
            break
        taken.append(lesson)
    return taken


def ask_for_digest(
    lessons: Sequence[Lesson], earlier: Digest | None, model: Model, tokens: int
) -> Request:
    notes = "\n\n".join(each.text for each in (earlier, *lessons) if each)
    words = int(tokens * DIGEST_SHARE * WORDS_PER_TOKEN)
    return _request(model, render("merge", notes=notes, words=words))


def _room(model: Model) -> int:
    return model.context_window // 2


def _request(model: Model, question: str) -> Request:
    answer = min(model.max_tokens, ANSWER_TOKENS, model.context_window // 4)
    messages = (UserMessage((question,)),)
    return Request(Preamble(render("note_taker")), messages, answer, may_call_tools=False)


def _fitted(text: str, tokens: int) -> str:
    chars = tokens * MOST_CHARS_PER_TOKEN
    while (size := count_tokens(short := head_and_tail(text, chars))) > tokens:
        chars = int(min(chars, len(short)) * tokens / size * 0.95)
    return short
