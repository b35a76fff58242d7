"""A branch of an oh-my-pi session, as entries of a log."""

import base64
import binascii
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from nightloom.agent.model_call import PORTABLE_CALL_ID
from nightloom.context.request import LONGEST_OUTPUT_CHARS
from nightloom.importing.session_file import Block, Line, Message, SessionFile
from nightloom.prompting import renderer
from nightloom.providers.messages import Part, Reasoning, Text, ToolCall, Usage, calls_of
from nightloom.session.entries.base import StoredImage
from nightloom.session.entries.context import Compaction, Fold
from nightloom.session.entries.conversation import Prompt, Reply, ToolResult
from nightloom.session.excerpts import head_and_tail
from nightloom.session.log import SessionLog
from nightloom.tools.base import ToolError
from nightloom.tools.images import load_image

PINNED_CHARS = 20_000
"""Of the prompts after the first. Pinned prompts are never compacted, so a long chat needs this."""
LOST_IMAGE = "[An image is missing here.]"

Imported = Prompt | Reply | ToolResult | Compaction | Fold
render = renderer("nightloom.importing")


def prompts_in(file: SessionFile) -> dict[int, str]:
    """What the user typed, by line number."""
    typed = (line for line in file.branch if line.message and not line.message.synthetic)
    return {
        line.number: text
        for line in typed
        if line.message and line.message.role == "user" and (text := _text(line.message.content))
    }


class Converter:
    """Stores blobs in the log as it goes, and numbers the entries from `first_id`."""

    def __init__(self, file: SessionFile, log: SessionLog, first_id: int) -> None:
        self.entries: list[Imported] = []
        self._file = file
        self._log = log
        self._first_id = first_id
        self._call_ids: set[str] = set()
        self._id_at: dict[str | None, int] = {}
        prompts = prompts_in(file)
        self._task, self._pinned = min(prompts), _pinned(prompts)

    @property
    def _next_id(self) -> int:
        return self._first_id + len(self.entries)

    def convert(self) -> list[Imported]:
        results = _results_by_reply(self._file.branch)
        for line in self._file.branch:
            self._id_at[line.id] = self._next_id
            if line.type == "compaction":
                self._add_compaction(line)
            elif line.message and line.message.role == "assistant":
                self._add_turn(line.message, results[line.number])
            else:
                self._add_prompt(line)
        return self.entries

    def _add_prompt(self, line: Line) -> None:
        message = line.message or Message(role="custom", content=line.content)
        if message.role == "toolResult" or message.exclude_from_context:
            return
        images, lost = self._images(message.content, line)
        text = "\n".join([_text(message.content), *lost, *_others(message), line.summary]).strip()
        if line.number == self._task:
            self.entries.append(Prompt(text=text, origin="task", images=images))
        elif line.number in self._pinned:
            self.entries.append(Prompt(text=text, origin="say", images=images))
        elif text or images:
            self.entries.append(Prompt(text=text or "(an image)", origin="notice", images=images))

    def _add_turn(self, message: Message, results: dict[str, Line]) -> None:
        """It cost Nightloom nothing, and its model's name is one that no signature is sent to."""
        if message.stop_reason in ("error", "aborted"):
            return
        parts = tuple(filter(None, map(self._part, message.content)))
        calls, model = calls_of(parts), f"oh-my-pi:{message.provider}/{message.model}"
        stop = "tool_calls" if calls else "stop"
        self.entries.append(Reply(parts=parts, stop=stop, model=model, usage=Usage(), cost_usd=0))
        blocks = (block for block in message.content if block.type == "toolCall")
        for call, block in zip(calls, blocks, strict=True):
            self.entries.append(self._result(call, results.get(block.id)))

    def _part(self, block: Block) -> Part | None:
        if block.type == "toolCall":
            is_fit = PORTABLE_CALL_ID.fullmatch(block.id) and block.id not in self._call_ids
            self._call_ids.add(call_id := block.id if is_fit else f"omp{len(self._call_ids)}call")
            name = re.sub(r"[^A-Za-z0-9_-]", "_", block.name)[:64] or "unnamed"
            return ToolCall(id=call_id, name=name, arguments=block.arguments)
        if block.thinking.strip():
            return Reasoning(text=block.thinking)
        return Text(text=block.text) if block.text.strip() else None

    def _result(self, call: ToolCall, line: Line | None) -> ToolResult:
        """A call that has no result gets one, so that it is never run here."""
        if not (line and line.message):
            text = render("unanswered")
            return ToolResult(call_id=call.id, tool=call.name, text=text, is_error=True)
        images, lost = self._images(line.message.content, line)
        text = self._log.mask("\n".join([_text(line.message.content), *lost]).strip())
        hint, is_long = (
            f"; `history` has all of entry {self._next_id}",
            len(text) > LONGEST_OUTPUT_CHARS,
        )
        return ToolResult(
            call_id=call.id,
            tool=call.name,
            text=head_and_tail(text, LONGEST_OUTPUT_CHARS, hint) or "(no output)",
            whole=self._log.put_blob(text.encode(errors="replace")) if is_long else None,
            images=images,
            is_error=line.message.is_error,
        )

    def _add_compaction(self, line: Line) -> None:
        """Frames and providers' own summaries cannot be carried over, so their part is folded."""
        is_opaque = line.method == "snapcompact" or any(
            key == "snapcompact" or key.endswith("Compaction") for key in line.preserve_data or ()
        )
        first_kept = self._id_at.get(line.first_kept_entry_id)
        if first_kept and is_opaque:
            self.entries.append(Fold(through=first_kept - 1, reason="compacted by oh-my-pi"))
        elif first_kept and line.summary.strip():
            compaction = Compaction(
                method="handoff" if line.method == "handoff" else "context-full",
                reason="made by oh-my-pi",
                first_kept=first_kept,
                summary=line.summary,
                tokens_before=line.tokens_before,
                tokens_after=line.tokens_after,
            )
            self.entries.append(compaction)

    def _images(
        self, content: Sequence[Block], line: Line
    ) -> tuple[tuple[StoredImage, ...], list[str]]:
        found = [self._image(block.data) for block in content if block.type == "image"]
        if None in found:
            self._file.problems.append(f"line {line.number} has an image that cannot be found")
        return tuple(filter(None, found)), [LOST_IMAGE] * found.count(None)

    def _image(self, data: str) -> StoredImage | None:
        with suppress(OSError, binascii.Error, ValueError, ToolError):
            blob = self._file.blob(data)
            content = blob.read_bytes() if blob else base64.b64decode(data)
            return (
                self._log.put_image(image) if (image := load_image(io.BytesIO(content))) else None
            )
        return None


def _pinned(prompts: dict[int, str]) -> set[int]:
    pinned, room = set(), PINNED_CHARS
    for number in sorted(prompts, reverse=True):
        if len(prompts[number]) <= room:
            room -= len(prompts[number])
            pinned.add(number)
    return pinned


def _results_by_reply(branch: list[Line]) -> dict[int, dict[str, Line]]:
    """Other lines may come between a call and its result, and some servers reuse ids."""
    found: dict[int, dict[str, Line]] = {}
    latest: dict[str, Line] = {}
    for line in branch:
        if line.message and line.message.role == "assistant":
            found[line.number] = latest = {}
        elif line.message and line.message.role == "toolResult":
            latest[line.message.tool_call_id] = line
    return found


def _others(message: Message) -> Iterator[str]:
    if message.role in ("bashExecution", "pythonExecution"):
        yield render(
            "ran", message=message, output=head_and_tail(message.output, LONGEST_OUTPUT_CHARS)
        )
    for file in message.files:
        yield render("mentioned", file=file)


def _text(content: Sequence[Block]) -> str:
    text = "\n".join(block.text for block in content if block.type == "text")
    return text.encode(errors="replace").decode().strip()  # JavaScript may cut an emoji in half.
