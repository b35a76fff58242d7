"""One small object per session, rewritten as it works: its heartbeat and its row in `list`.

It is derived from the log, so losing it loses nothing.
"""

from collections.abc import Iterable
from datetime import UTC, datetime

from pydantic import Field, ValidationError

from nightloom.errors import StoreError
from nightloom.outcomes import Outcome
from nightloom.records import Record
from nightloom.session.keys import STATUSES, SessionKeys
from nightloom.session.log import SessionLog
from nightloom.session.progress import Progress
from nightloom.session.spend import Spend
from nightloom.store import Store

LAPSE_SECONDS = 30
TITLE_CHARS = 80


class Status(Record):
    session: str
    title: str
    repo: str
    run: str | None = None
    outcome: Outcome | None = None
    is_claimed: bool = False
    turns: int = 0
    cost_usd: float | None = 0
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))

    @property
    def is_alive(self) -> bool:
        return self.is_claimed and is_recent(self.at)

    @property
    def state(self) -> str:
        if self.is_alive:
            return "running"
        return self.outcome or ("interrupted" if self.is_claimed else "waiting")


def is_recent(sign_of_life: datetime) -> bool:
    return (datetime.now(UTC) - sign_of_life).total_seconds() < LAPSE_SECONDS


def write_status(log: SessionLog, *, is_claimed: bool) -> None:
    job, end, spend = log.start.job, log.view(Progress).end, log.view(Spend)
    status = Status(
        session=log.session,
        title=job.get("name") or " ".join(job["task"][0].split())[:TITLE_CHARS],
        repo=log.start.repo,
        run=log.start.run,
        outcome=end and end.outcome,
        is_claimed=is_claimed,
        turns=spend.turns,
        cost_usd=spend.known_cost_usd,
    )
    log.store.write(log.keys.status, status.model_dump_json().encode())


def read_status(store: Store, session: str) -> Status | None:
    return next(iter(read_statuses(store, [SessionKeys(session).status])), None)


def latest_statuses(store: Store, limit: int | None = None) -> list[Status]:
    newest = sorted(store.scan(STATUSES), key=lambda item: item.modified, reverse=True)
    return read_statuses(store, (item.key for item in newest[:limit]))


def read_statuses(store: Store, keys: Iterable[str]) -> list[Status]:
    wanted, statuses = list(keys), []
    for key, data in zip(wanted, store.read_many(wanted), strict=True):
        try:
            statuses += [Status.model_validate_json(data)] if data is not None else []
        except ValidationError as error:
            raise StoreError(
                f"{store.location}/{key} is corrupt: delete it, and a resume writes it anew."
            ) from error
    return statuses
