"""The events that automations can act on. Prefect queues them, so none waits for the server."""

import threading
from collections.abc import Callable

from prefect.events import emit_event

from nightloom.agent.session import Session
from nightloom.outcomes import Outcome
from nightloom.records import Json
from nightloom.session.entries import Entry
from nightloom.session.entries.context import Compaction, ModelSwitch
from nightloom.session.entries.lifecycle import Claim
from nightloom.session.excerpts import one_line
from nightloom.session.result import CompactionResult, PromotionResult
from nightloom.wording.results import repo_name, session_title

MESSAGE_CHARS = 1000
IN_THE_END_EVENT = {"session", "outcome", "turns", "seconds", "cost_usd", "branch", "pull_request"}


def context_announcer(session: Session) -> Callable[[], None]:
    """A function that announces the promotions and compactions since it was last called."""
    log, lock, seen = session.log, threading.Lock(), len(session.log.entries)

    def announce() -> None:
        nonlocal seen
        with lock:
            claim = log.latest(Claim)
            # What came before the claim is another process's to announce.
            first, seen = max(seen, claim.id if claim else 0), len(log.entries)
            for entry in log.entries[first:seen]:
                _announce_entry(session, entry)

    return announce


def announce_end(session: Session) -> None:
    if not (session.is_claimed or session.unstored_end):
        return
    result = session.result()
    payload = result.model_dump(mode="json", include=IN_THE_END_EVENT)
    payload["message"] = one_line(result.message, MESSAGE_CHARS)
    labels = {"outcome": str(result.outcome), "exit-code": str(result.exit_code)}
    if result.outcome is Outcome.LIMIT:
        _emit(session, "limit", payload, labels)
    _emit(session, "finished", payload, labels)


def _announce_entry(session: Session, entry: Entry) -> None:
    if isinstance(entry, Compaction):
        compaction = CompactionResult.model_validate(entry, from_attributes=True)
        _emit(session, "compacted", compaction.model_dump(mode="json"), {})
    elif isinstance(entry, ModelSwitch) and entry.cause == "promotion":
        promotion = PromotionResult.model_validate(entry, from_attributes=True)
        _emit(session, "promoted", promotion.model_dump(mode="json"), {})


def _emit(session: Session, what: str, payload: Json, labels: dict[str, str]) -> None:
    start = session.log.start
    own = {"job": start.job.get("name"), "repo": repo_name(start.repo), "run": start.run, **labels}
    resource = {
        "prefect.resource.id": f"nightloom.session.{session.id}",
        "prefect.resource.name": session_title(start),
        **{f"nightloom.{label}": value for label, value in own.items() if value},
    }
    emit_event(f"nightloom.session.{what}", resource, payload=payload)
