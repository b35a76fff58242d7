"""Long text, made short enough to show."""

import re

from nightloom.providers.messages import ToolCall

HEAD_SHARE = 0.4
LABEL_CHARS = 80
# It starts with one set of characters, which `re` finds far faster than one of two alternatives.
CONTROL_CODES = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f](?:(?<=\x1b)\[[0-?]*[ -/]*[@-~])?")


def head_and_tail(text: str, limit: int, hint: str = "") -> str:
    """Cuts at line ends where there are any. The tail is longer: it says how things went."""
    if len(text) <= limit:
        return text
    head_chars = int(limit * HEAD_SHARE)
    head, tail = text[:head_chars], text[len(text) - (limit - head_chars) :]
    if (line_end := head.rfind("\n")) > len(head) // 2:
        head = head[:line_end]
    if 0 <= (line_end := tail.find("\n")) < len(tail) // 2:
        tail = tail[line_end + 1 :]
    cut = len(text) - len(head) - len(tail)
    return f"{head}\n[… {cut:,} characters cut{hint} …]\n{tail}"


def label(call: ToolCall) -> str:
    """`bash · pytest -q`"""
    texts = {key: value for key, value in call.arguments.items() if isinstance(value, str)}
    subject = texts.get("path") or next(iter(texts.values()), "")
    return one_line(f"{call.name} · {subject}" if subject else call.name, LABEL_CHARS)


def one_line(text: str, limit: int) -> str:
    line = " ".join(printable(text[: 4 * limit]).split())
    return line if len(line) <= limit else line[: limit - 1] + "…"


def printable(text: str) -> str:
    """Without the codes that a terminal would obey."""
    return CONTROL_CODES.sub("", text)
