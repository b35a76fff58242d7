"""One repository's share of a Hindsight server."""

import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import accumulate
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from nightloom.config.memory import HindsightSettings
from nightloom.context.vocabulary import count_tokens
from nightloom.errors import NightloomError
from nightloom.memory.base import Memory, MemoryFailure, Standing, render
from nightloom.memory.hindsight.client import Client, HindsightFailure, Refused
from nightloom.memory.hindsight.outbox import Outbox, Unstored
from nightloom.memory.hindsight.retains import ATTEMPT_TAG, JUDGED_TAG, STANDING_TAG
from nightloom.memory.hindsight.tools import memory_tools
from nightloom.memory.telling import quoted
from nightloom.records import Json
from nightloom.session.entries.memory import Retain
from nightloom.session.log import SessionLog
from nightloom.session.remembered import Remembered
from nightloom.store import Store
from nightloom.tools.base import Tool

# Some releases refuse a query over 500 tokens.
QUERY_TOKENS = 450
PAGE = 200
WAIT_SECONDS = 120
POLL_SECONDS = 0.5


class _Found(BaseModel):
    """A fact or a document."""

    id: str = ""
    text: str = ""
    tags: list[str] | None = None

    def tagged(self, prefix: str) -> list[str]:
        return [tag.removeprefix(prefix) for tag in self.tags or () if tag.startswith(prefix)]


class HindsightMemory(Memory):
    name = "hindsight"
    bank: str

    def __init__(
        self, store: Store, identity: str, settings: HindsightSettings, note: Callable[[str], None]
    ) -> None:
        super().__init__(store, identity)
        self.settings = settings
        self.client = Client(settings, note)
        own = self.project if settings.scoping == "per-project" else None
        parts = settings.bank_id_prefix, settings.bank_id, settings.agent_name, own
        self.bank = "-".join(filter(None, parts))
        self._tag = f"project:{self.project}"
        is_tagged = settings.scoping == "per-project-tagged"
        self._scope: Json = {"tags": [self._tag], "tags_match": "any"} if is_tagged else {}
        self.outbox = Outbox(self.client, settings, self.bank, self._tag)
        self._note = note

    def recall(self, prompts: list[str]) -> str:
        query = "\n".join(reversed(prompts[-self.settings.recall_context_turns :]))
        found = self.search(query)
        return found and render("memories", memories=found)

    def tools(self) -> tuple[Tool[Any], ...]:
        return memory_tools(self.search, self.reflect, self.client.stop)

    def search(self, query: str) -> str:
        """Facts, under the verdict on the attempt that each comes from."""
        settings = self.settings
        query = _within_tokens(query[: settings.recall_max_query_chars], QUERY_TOKENS)
        if not re.search(r"[^\W_]", query):
            return ""
        body = self._scope | {
            "query": query,
            "types": settings.recall_types,
            "budget": settings.recall_budget,
            "max_tokens": settings.recall_max_tokens,
        }
        answer = self._ask("POST", "memories", "recall", body=body, ms=settings.recall_timeout_ms)
        facts = self._fitting(self._found(answer, "results"))
        standings = self._standings({at for fact in facts for at in fact.tagged(ATTEMPT_TAG)})
        sections: dict[str, dict[str, None]] = {kind: {} for kind in get_args(Standing)}
        for fact in facts:
            sections[_standing(fact, standings)][quoted(fact.text)] = None
        return render("facts", **{kind: "\n".join(lines) for kind, lines in sections.items()})

    def reflect(self, query: str) -> str:
        """The server's model sees no verdicts, so failed attempts are kept from it."""
        own = [self._tag] if self._scope else []
        verdicts = self._documents([*own, f"{STANDING_TAG}failed"], "all_strict")
        failed = [ATTEMPT_TAG + at for found in verdicts for at in found.tagged(JUDGED_TAG)]
        scope = self._scope
        if failed:
            groups = [{"tags": own, "match": "any"}] if own else []
            scope = {"tag_groups": [*groups, {"not": {"tags": failed, "match": "any_strict"}}]}
        body = scope | {"query": query, "budget": self.settings.recall_budget}
        answer = self._ask("POST", "reflect", body=body, ms=self.settings.reflect_timeout_ms)
        return quoted(str(answer.get("text") or ""))

    def settle(self, log: SessionLog) -> None:
        self._settle(log)

    def catch_up(self) -> None:
        """Settle earlier sessions. What was meant for another server is not sent to this one."""
        failed: list[Unstored] = []
        with suppress(NightloomError):  # This session's own requests report an outage.
            for log in self.debtors():
                owed = log.view(Remembered).unsent or log.every(Retain)[-1:]
                if all(retain.server == self.settings.api_url for retain in owed):
                    with suppress(Refused):
                        failed += self._settle(log)
        if failed:
            raise self.outbox.failure(failed[0], "an earlier session's retain")

    def rebuild(self) -> None:
        for log in self.debtors():
            self._settle(log)
        if failed := self._wait_for_server():
            raise self.outbox.failure(failed[0], "a retain")

    def clear(self) -> None:
        self._wait_for_server()  # What it is still working on would outlive the clearing.
        documents = list(self._documents([self._tag]))
        super().clear()
        for document in documents:
            self._ask("DELETE", "documents", document.id)

    def stats(self) -> Json:
        def count(*tags: str) -> int:
            query = {"tags": [self._tag, *tags], "tags_match": "all_strict", "limit": 1}
            return int(self._ask("GET", "documents", **query).get("total", 0))

        unstored = self._unstored(logs := list(self.debtors()))
        return {
            "location": self.settings.api_url,
            "bank": self.bank,
            "tag": self._tag,
            "documents": count(),
            **{kind: count(STANDING_TAG + kind) for kind in get_args(Standing)},
            "unsentRetains": sum(len(log.view(Remembered).unsent) for log in logs),
            "pendingRetains": sum(not each.has_failed for each in unstored),
            "failedRetains": sum(each.has_failed for each in unstored),
        }

    def check(self) -> str:
        if "banks" not in self.client.request("GET", limit=1):
            raise self.client.unintelligible()
        return f"hindsight, at {self.settings.api_url}"

    def close(self) -> None:
        self.client.close(self.client.too_slow(self.settings.retain_timeout_ms / 1000))

    def _settle(self, log: SessionLog) -> list[Unstored]:
        """Returns the retains that had failed, which the server now tries again."""
        self.outbox.send(log)
        if not (unstored := list(self.outbox.unstored(log))):
            self.release(log.session)
        failed = [each for each in unstored if each.has_failed]
        for each in failed:
            self.outbox.retry(each.retain)
        return failed

    def _unstored(self, logs: list[SessionLog]) -> list[Unstored]:
        return [each for log in logs for each in self.outbox.unstored(log)]

    def _wait_for_server(self) -> list[Unstored]:
        """Until it has finished with the retains of ended sessions. Returns those that failed."""
        logs, deadline = list(self.debtors()), time.monotonic() + WAIT_SECONDS
        if _is_at_work(unstored := self._unstored(logs)):
            self._note(f"Waiting for {self.client.name} to store recent retains.")
        while _is_at_work(unstored):
            if time.monotonic() > deadline:
                raise MemoryFailure(
                    f"{self.client.name} is still storing retains after {WAIT_SECONDS} s: "
                    "try again later, or check the server's model."
                )
            time.sleep(POLL_SECONDS)
            unstored = self._unstored(logs)
        return unstored

    def _fitting(self, facts: list[_Found]) -> list[_Found]:
        """The server is asked to keep to the limit. The prompt does not depend on it."""
        sizes = accumulate(count_tokens(fact.text) for fact in facts)
        limit = self.settings.recall_max_tokens
        return [fact for fact, size in zip(facts, sizes, strict=True) if size <= limit]

    def _standings(self, attempts: set[str]) -> dict[str, list[str]]:
        tags = [JUDGED_TAG + attempt for attempt in sorted(attempts)]
        verdicts = self._documents(tags) if tags else ()
        return {
            at: each.tagged(STANDING_TAG) for each in verdicts for at in each.tagged(JUDGED_TAG)
        }

    def _documents(self, tags: list[str], match: str = "any_strict") -> Iterator[_Found]:
        offset, page = 0, None
        while page is None or len(page) == PAGE:
            query = {"tags": tags, "tags_match": match, "limit": PAGE, "offset": offset}
            page = self._found(self._ask("GET", "documents", **query), "items")
            offset += PAGE
            # A server that ignored the filter must not have other repositories cleared.
            wanted = any if match == "any_strict" else all
            yield from (each for each in page if wanted(tag in (each.tags or ()) for tag in tags))

    def _found(self, answer: Json, key: str) -> list[_Found]:
        try:
            return [_Found.model_validate(each) for each in answer.get(key, ())]
        except (ValidationError, TypeError):
            raise self.client.unintelligible() from None

    def _ask(self, method: str, *path: str, **options: Any) -> Json:
        """A bank that nothing was retained to does not exist yet, which is as good as empty."""
        try:
            return self.client.request(method, self.bank, *path, **options)
        except HindsightFailure as failure:
            if failure.status != 404:
                raise
        self.check()  # A wrong address answers 404 as well.
        return {}


def _is_at_work(unstored: list[Unstored]) -> bool:
    return not all(each.has_failed for each in unstored)


def _standing(fact: _Found, standings: dict[str, list[str]]) -> str:
    """A fact that is drawn from several attempts stands as the worst of them."""
    verdicts = set(fact.tagged(STANDING_TAG))
    for attempt in fact.tagged(ATTEMPT_TAG):
        verdicts.update(standings.get(attempt) or ["unconfirmed"])
    return (
        "failed" if "failed" in verdicts else "worked" if verdicts == {"worked"} else "unconfirmed"
    )


def _within_tokens(text: str, tokens: int) -> str:
    while count_tokens(text) > tokens:
        text = text[: len(text) * 3 // 4]
    return text
