"""Turning what is new in a log into items for the server.

Most of an attempt is retained before it is judged. So every item carries its attempt's tag, and
the verdict is a small document of its own, which a recall looks up by that tag.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from nightloom.config.memory import HindsightSettings
from nightloom.memory.base import Standing, render, session_name, standing_of
from nightloom.memory.telling import changed_files, objections, prompts_of, told, without_recalled
from nightloom.providers.messages import ToolCall, calls_of
from nightloom.records import Json
from nightloom.session.entries import Entry
from nightloom.session.entries.conversation import Prompt, Reply, ToolResult
from nightloom.session.entries.lifecycle import End, Patch, Verdict
from nightloom.session.excerpts import one_line
from nightloom.session.log import SessionLog
from nightloom.session.remembered import Remembered

ATTEMPT_TAG = "attempt:"
JUDGED_TAG = "judges:"
STANDING_TAG = "verdict:"
TASK_CHARS = 300


@dataclass(frozen=True)
class Judgement:
    attempt: int
    standing: Standing
    outcome: str
    message: str


class Attempts:
    """A projection. An attempt is the work up to a verdict. Keys are entry ids."""

    def __init__(self) -> None:
        self.of_entry: list[int] = [1]
        self.judgements: dict[int, Judgement] = {}
        self.notes: dict[int, ToolCall] = {}
        self.noted_in: set[int] = set()
        self.turns: list[int] = []
        self.urgent = 0
        """The latest entry that calls for a retain at once."""
        self._number = 1
        self._is_over = False
        self._verdict: Verdict | None = None
        self._calls: dict[str, ToolCall] = {}

    def apply(self, entry: Entry) -> None:
        match entry:
            case Reply():
                self.turns.append(entry.id)
                self._calls = {call.id: call for call in calls_of(entry.parts)}
            case ToolResult(tool="retain", is_error=False):
                self.notes[entry.id], self.urgent = self._calls[entry.call_id], entry.id
                self.noted_in.add(self._number)
            case Verdict():
                self._verdict, self._is_over = entry, True
            case End() if self.turns:
                standing = standing_of(entry.outcome)
                self._judge(entry.id, standing, entry.outcome, entry.message)
                self._is_over |= entry.outcome.is_final
            case Prompt() if self.turns and entry.origin != "notice":
                self._prompted(entry)
        self.of_entry.append(self._number)

    def _prompted(self, prompt: Prompt) -> None:
        if prompt.origin == "verdict" and (rejection := self._verdict):
            self._judge(prompt.id, "failed", "rejected", objections(rejection))
        self._number += self._is_over
        self._is_over, self.urgent = False, prompt.id

    def _judge(self, at: int, standing: Standing, outcome: str, message: str) -> None:
        self.judgements[at] = Judgement(self._number, standing, outcome, message)


class Items:
    def __init__(self, log: SessionLog, settings: HindsightSettings, project_tag: str) -> None:
        self._log, self._settings, self._project_tag = log, settings, project_tag
        self._attempts = log.view(Attempts)

    def new(self, through: int) -> Iterator[tuple[int, Json]]:
        """Each item with the last entry that it covers. A crash between two repeats neither."""
        attempts = self._attempts
        waiting: list[Entry] = []
        for entry in self._log.entries[self._log.view(Remembered).retained_through : through]:
            if own := self._own_item(entry):
                yield from self._conversation(waiting)
                yield entry.id, own
                waiting = []
                continue
            if waiting and attempts.of_entry[waiting[-1].id] != attempts.of_entry[entry.id]:
                yield from self._conversation(waiting)
                waiting = []
            waiting.append(entry)
        yield from self._conversation(waiting)

    def _own_item(self, entry: Entry) -> Json | None:
        if call := self._attempts.notes.get(entry.id):
            return self._note(entry, call)
        judgement = self._attempts.judgements.get(entry.id)
        if judgement and (
            self._settings.auto_retain or judgement.attempt in self._attempts.noted_in
        ):
            return self._verdict(entry, judgement)
        return None

    def _conversation(self, entries: list[Entry]) -> Iterator[tuple[int, Json]]:
        if not self._settings.auto_retain or not (content := told(entries, self._log)):
            return
        first, attempt = entries[0], self._attempt_at(entries[0])
        item = self._item(first, content, attempt, ATTEMPT_TAG + attempt)
        if self._settings.retain_mode == "full-session":
            item["update_mode"] = "append"
        else:
            item["document_id"] += f"-{first.id}"
            item["context"] += self._overlap(first)
        yield entries[-1].id, item

    def _overlap(self, first: Entry) -> str:
        count = self._settings.retain_overlap_turns
        earlier = [turn for turn in self._attempts.turns if turn < first.id] if count else []
        if not earlier:
            return ""
        entries = self._log.entries[earlier[-count:][0] - 1 : first.id - 1]
        return f"\nRetained already, just before this:\n{told(entries, self._log)}"

    def _note(self, entry: Entry, call: ToolCall) -> Json | None:
        lines = (
            note["content"] + (f" ({note['context']})" if note.get("context") else "")
            for note in call.arguments["items"]
        )
        content, attempt = without_recalled("\n".join(lines), self._log), self._attempt_at(entry)
        item = self._item(entry, content, f"{attempt}-note-{entry.id}", ATTEMPT_TAG + attempt)
        return item if content.strip() else None

    def _verdict(self, entry: Entry, judgement: Judgement) -> Json:
        is_full, attempt = self._settings.auto_retain, self._attempt(judgement.attempt)
        content = render(
            "verdict",
            **vars(judgement),
            task=one_line(" ".join(prompts_of(self._log)), TASK_CHARS) if is_full else "",
            files=changed_files(self._log.latest(Patch)) if isinstance(entry, End) else "",
        )
        tags = JUDGED_TAG + attempt, STANDING_TAG + judgement.standing
        return self._item(entry, content, f"{attempt}-verdict", *tags)

    def _attempt_at(self, entry: Entry) -> str:
        return self._attempt(self._attempts.of_entry[entry.id])

    def _attempt(self, number: int) -> str:
        return f"{session_name(self._log)}-{number}"

    def _item(self, entry: Entry, content: str, document: str, *tags: str) -> Json:
        return {
            "content": content,
            "document_id": document,
            "timestamp": entry.at.isoformat(),
            "context": self._settings.retain_context,
            "metadata": {"session_id": self._log.session},
            "tags": [self._project_tag, *tags],
        }
