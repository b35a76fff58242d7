"""Memory in the store. Each session writes a file of its own, and the pages follow from those."""

import uuid
from typing import TypeVar

from pydantic import ValidationError

from nightloom.context.vocabulary import count_tokens
from nightloom.memory.base import Memory, MemoryFailure, leading_lines, render, session_name
from nightloom.memory.lessons import Digest, Lesson, is_instructive, lesson_of, summary_page
from nightloom.records import Json, Record
from nightloom.session.entries.conversation import Aside, Reply
from nightloom.session.log import SessionLog
from nightloom.session.progress import Progress
from nightloom.store import Store

R = TypeVar("R", bound=Record)

SUMMARY_PURPOSE = "memory"


class LocalMemory(Memory):
    name = "local"

    def __init__(self, store: Store, identity: str, tokens: int) -> None:
        super().__init__(store, identity)
        self.tokens = tokens
        self._sources = f"{self.folder}/sources"
        self._summaries = f"{self.folder}/rollout_summaries"
        self._summary = f"{self.folder}/memory_summary.md"
        self._everything = f"{self.folder}/MEMORY.md"

    @property
    def summary_tokens(self) -> int:
        return self.tokens - count_tokens(render("memories", memories=""))

    def recall(self, prompts: list[str]) -> str:
        page = (self.store.read(self._summary) or b"").decode(errors="replace")
        fitted = leading_lines(page, self.summary_tokens)
        return fitted and render("memories", memories=fitted)

    def learn(self, log: SessionLog) -> None:
        """Store the session's lesson, in place of the one from an earlier end."""
        end = log.view(Progress).end
        if end and is_instructive(log, end):
            lesson = lesson_of(log, end, _notes(log))
            key = f"{self._sources}/lessons/{session_name(log)}.json"
            self.store.write(key, lesson.model_dump_json().encode())

    def keep_digest(self, digest: Digest) -> None:
        key = f"{self._sources}/digests/{len(digest.covers):08}-{uuid.uuid4().hex[:8]}.json"
        self.store.write(key, digest.model_dump_json().encode())

    def sources(self) -> tuple[list[Lesson], Digest | None]:
        """The lessons, oldest first, and the digest that covers the most of them."""
        lessons = self._read(Lesson, self._keys(f"{self._sources}/lessons"))
        digests = self._read(Digest, self._keys(f"{self._sources}/digests")[-1:])
        return sorted(lessons, key=lambda lesson: lesson.at), next(iter(digests), None)

    def consolidate(self) -> None:
        """There is no lock. Whoever finds that the sources changed meanwhile writes again."""
        seen = None
        while seen != (seen := self.store.scan(self._sources)):
            self._write_pages(*self.sources())

    def settle(self, log: SessionLog) -> None:
        self.learn(log)
        self.consolidate()
        self.release(log.session)

    def catch_up(self) -> None:
        for log in self.debtors():
            self.settle(log)

    def rebuild(self) -> None:
        self.catch_up()
        self.store.delete(self._keys(self._summaries))
        self.consolidate()

    def clear(self) -> None:
        super().clear()
        self.store.delete(self._keys(self._sources))
        self.consolidate()

    def stats(self) -> Json:
        lessons, _ = self.sources()
        standings = [lesson.standing for lesson in lessons]
        return {
            "location": f"{self.store.location}/{self.folder}",
            "sessions": len(lessons),
            **{kind: standings.count(kind) for kind in ("worked", "unconfirmed", "failed")},
            "promptTokens": count_tokens(self.recall([])),
            "tokenLimit": self.tokens,
        }

    def check(self) -> str:
        self.store.write(probe := f"memory/probe-{uuid.uuid4().hex}", b"")
        self.store.delete([probe])
        return f"local, in {self.store.location}/memory"

    def _write_pages(self, lessons: list[Lesson], digest: Digest | None) -> None:
        written = {item.key: item.size for item in self.store.scan(self._summaries)}
        for lesson in lessons:
            key, page = f"{self._summaries}/{lesson.name}.md", f"{lesson.text}\n".encode()
            if written.pop(key, None) != len(page) or lesson is lessons[-1]:
                self.store.write(key, page)
        self.store.delete(written)
        if not lessons:
            self.store.delete([self._summary, self._everything])
            return
        parts = [f"# {self.identity}", *(lesson.text for lesson in reversed(lessons))]
        self.store.write(self._everything, "\n\n".join(parts).encode(errors="replace") + b"\n")
        summary = summary_page(lessons, digest, self.summary_tokens)
        self.store.write(self._summary, f"{summary}\n".encode())

    def _keys(self, folder: str) -> list[str]:
        return [item.key for item in self.store.scan(folder)]

    def _read(self, kind: type[R], keys: list[str]) -> list[R]:
        records = []
        for key, data in zip(keys, self.store.read_many(keys), strict=True):
            try:
                records += [kind.model_validate_json(data)] if data is not None else []
            except ValidationError as error:
                place = f"{self.store.location}/{key}"
                raise MemoryFailure(f"{place} is corrupt: delete it.") from error
        return records


def _notes(log: SessionLog) -> str | None:
    """The summariser's answer, unless the session has gone on since."""
    for entry in reversed(log.entries):
        if isinstance(entry, Aside) and entry.purpose == SUMMARY_PURPOSE and entry.text:
            return entry.text
        if isinstance(entry, Reply):
            break
    return None
