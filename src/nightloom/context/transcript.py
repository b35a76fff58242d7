"""History as plain text, for frames and summaries. More items only ever extend the text."""

import re
from collections.abc import Iterable

from nightloom.context.items import Item, text_in, text_in_part
from nightloom.providers.messages import AssistantMessage, ToolMessage, calls_of, text_of
from nightloom.session.excerpts import head_and_tail, printable

LONGEST_PAYLOAD_CHARS = 2_000
BASE64_DATA = re.compile(r"(?<=;base64,)[A-Za-z0-9+/=]{64,}")


def transcribe(items: Iterable[Item]) -> str:
    return "".join(f"[{item.id} {role}] {text}\n" for item in items for role, text in _said(item))


def _said(item: Item) -> Iterable[tuple[str, str]]:
    match item.bare:
        case AssistantMessage(parts=parts):
            if text := text_of(parts).strip():
                yield "agent", text
            yield from (("call", _payload(item, text_in_part(call))) for call in calls_of(parts))
        case ToolMessage(text=text, is_error=is_error):
            images = f" [an image: history id={item.id}]" if item.images else ""
            yield "error" if is_error else "result", _payload(item, text.rstrip()) + images
        case _ if item.is_pinned:
            yield "user", "(a request, given in full elsewhere)"
        case _:
            yield "harness", text_in(item.bare)


def _payload(item: Item, text: str) -> str:
    plain = printable(BASE64_DATA.sub("(data)", text))
    return head_and_tail(plain, LONGEST_PAYLOAD_CHARS, f": history id={item.id}")
