"""History as plain text, for frames and summaries. More items only ever extend the text."""

import re
from collections.abc import Iterable

from nightloom.context.items import Item, text_in, text_in_part
from nightloom.providers.messages import AssistantMessage, ToolMessage, calls_of, text_of

LONGEST_PAYLOAD_CHARS = 2_000
BASE64_DATA = re.compile(r"(?<=;base64,)[A-Za-z0-9+/=]{64,}")
TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def transcribe(items: Iterable[Item]) -> str:
    return "".join(f"[{item.id} {role}] {text}\n" for item in items for role, text in _said(item))


def abridge(text: str, chars: int, where: str) -> str:
    """Keep both ends of a long text, and say where the rest is."""
    if len(text) <= chars:
        return text
    head = chars * 3 // 5
    return f"{text[:head]}[{len(text) - chars} characters left out: {where}]{text[head - chars :]}"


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
    plain = TERMINAL_CODES.sub("", BASE64_DATA.sub("(data)", text))
    return abridge(plain, LONGEST_PAYLOAD_CHARS, f"history id={item.id}")
