"""One repository's share of a Hindsight server."""

import re
import threading
import uuid
from collections.abc import Callable, Iterator
from itertools import accumulate
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from nightloom.config.memory import HindsightSettings
from nightloom.context.vocabulary import count_tokens
from nightloom.memory.base import Memory, Standing, render
from nightloom.memory.hindsight.client import Client, HindsightFailure
from nightloom.memory.hindsight.retains import ATTEMPT_TAG, JUDGED_TAG, STANDING_TAG, Items
from nightloom.memory.hindsight.tools import memory_tools
from nightloom.memory.telling import quoted
from nightloom.records import Json
from nightloom.session.entries.memory import Retain, Retained
from nightloom.session.log import SessionLog
from nightloom.session.remembered import Remembered
from nightloom.store import Store
from nightloom.tools.base import Tool

# Some releases refuse a query over 500 tokens.
QUERY_TOKENS = 450
PAGE = 200
# These refuse one request for its content. The next may well be accepted.
REFUSALS = (400, 409, 413, 422)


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
        self._is_bank_ready = False
        self._queueing = threading.Lock()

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

    def queue(self, log: SessionLog, through: int) -> None:
        """Put what is new into the log as retains."""
        with self._queueing:
            for last, item in Items(log, self.settings, self._tag).new(through):
                place = {"server": self.settings.api_url, "bank": self.bank}
                log.append(Retain(through=last, operation=str(uuid.uuid4()), item=item, **place))

    def send(self, log: SessionLog) -> None:
        """The server applies an operation once, however often it arrives."""
        refusal = None
        for retain in log.view(Remembered).unsent:
            self._prepare_bank(retain.bank)
            body = {"items": [retain.item], "async": True, "operation_id": retain.operation}
            try:
                ms = self.settings.retain_timeout_ms
                answer = self.client.request("POST", retain.bank, "memories", body=body, ms=ms)
            except HindsightFailure as failure:
                if failure.status not in REFUSALS:
                    raise
                refusal = failure
                continue
            if not answer.get("success"):
                raise self.client.unintelligible()
            log.flush()  # Waiting for a checkpoint inside `append` would hold up the turn.
            log.append(Retained(operation=retain.operation))
        if refusal:
            raise refusal

    def settle(self, log: SessionLog) -> None:
        self.send(log)
        self.release(log.session)

    def catch_up(self) -> None:
        """Settle earlier sessions. What was meant for another server is not sent to this one."""
        for log in self.debtors():
            if all(each.server == self.settings.api_url for each in log.view(Remembered).unsent):
                self.settle(log)

    def clear(self) -> None:
        super().clear()
        documents = list(self._documents([self._tag]))
        if not documents:
            self.check()  # A wrong address answers 404 just as a missing bank does.
        for document in documents:
            self._ask("DELETE", "documents", document.id)

    def stats(self) -> Json:
        def count(*tags: str) -> int:
            query = {"tags": [self._tag, *tags], "tags_match": "all_strict", "limit": 1}
            return int(self._ask("GET", "documents", **query).get("total", 0))

        if not (documents := count()):
            self.check()
        return {
            "location": self.settings.api_url,
            "bank": self.bank,
            "tag": self._tag,
            "documents": documents,
            **{kind: count(STANDING_TAG + kind) for kind in get_args(Standing)},
            "unsentRetains": sum(len(log.view(Remembered).unsent) for log in self.debtors()),
        }

    def check(self) -> str:
        if "banks" not in self.client.request("GET", limit=1):
            raise self.client.unintelligible()
        return f"hindsight, at {self.settings.api_url}"

    def close(self) -> None:
        self.client.close(self.client.too_slow(self.settings.retain_timeout_ms / 1000))

    def _prepare_bank(self, bank: str) -> None:
        """A retain creates its bank anyway, so a key that may not configure banks is enough."""
        if bank != self.bank or self._is_bank_ready:
            return
        missions = {
            "reflect_mission": self.settings.bank_mission,
            "retain_mission": self.settings.retain_mission,
        }
        given = {key: text for key, text in missions.items() if text}
        try:
            self.client.request("PUT", bank, body=given)
        except HindsightFailure as failure:
            if given or failure.may_pass:
                raise
        self._is_bank_ready = True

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
            return {}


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
