"""What the store holds of a run: its members, and how each of them ended."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import TypeVar

from pydantic import Field, ValidationError

from nightloom.errors import BadInput, StoreError
from nightloom.fleet.keys import RunKeys
from nightloom.names import is_valid_name
from nightloom.outcomes import Outcome
from nightloom.records import Json, Record
from nightloom.session.keys import SessionKeys
from nightloom.session.log import SessionLog
from nightloom.session.result import Result, result_of
from nightloom.session.status import Status, read_status, read_statuses
from nightloom.store import Store

R = TypeVar("R", bound=Record)
Standing = Result | Status
"""A result for a member that has ended, and a status for any other."""


class StoredJob(Record):
    """A job that needs no file of the machine that it came from."""

    settings: Json
    """Without secrets, and with lists of repositories read in."""
    attachments: tuple[str, ...] = ()
    """The key of each file under `attach`."""


class Member(Record):
    repo: str
    session: str


class Round(Record):
    """One pass over some members: the first, a retry, or publishing."""

    number: int = 1
    sessions: tuple[str, ...]
    publishes: bool = False
    """All of its sessions have an accepted patch, and are only to be published."""
    unpublished: tuple[str, ...] = ()
    """In any other round, the sessions that an earlier one failed to publish."""

    @property
    def to_publish(self) -> tuple[str, ...]:
        return self.sessions if self.publishes else self.unpublished


class RunRecord(Record):
    run: str
    job: StoredJob
    members: tuple[Member, ...]
    round: Round
    changed: tuple[str, ...] = ()
    """Settings that a retry changed, and that sessions begun before it must be told."""
    replaced_usd: float = 0
    """Spent by sessions that a retry replaced with new ones."""
    deployment: str | None = None
    at: datetime = Field(default_factory=lambda: datetime.now(UTC))

    @property
    def name(self) -> str | None:
        return self.job.settings.get("name")


class Receipt(Record):
    """A member's result when the run last saw it. It is all there is of one never started."""

    round: int
    result: Result
    status_at: datetime | None
    """A status of any other time means that the session has been worked on since."""
    is_passed_over: bool = False
    """The round ended before its turn."""


class FleetResult(Record):
    run: str
    name: str | None = None
    outcome: Outcome
    """That of the session with the highest exit code."""
    message: str
    cost_usd: float | None = 0
    sessions: tuple[Result, ...] = ()
    """In the job's order. `session` is None for a repository that was never started."""
    unfinished: tuple[Status, ...] = ()
    """Repositories that are waiting, running or interrupted. Empty once the run has ended."""

    @property
    def exit_code(self) -> int:
        return self.outcome.exit_code


def run_result(store: Store, run: str) -> FleetResult | None:
    """How the run stands now, or None if there is no such run."""
    record = find_run(store, run)
    return fleet_result(record, list(standings(store, record).values())) if record else None


def find_run(store: Store, run: str) -> RunRecord | None:
    if not is_valid_name(run):
        return None
    return next(iter(read_records(store, RunRecord, [RunKeys(run).record])))


def load_run(store: Store, run: str) -> RunRecord:
    if record := find_run(store, run):
        return record
    raise BadInput(
        f"There is no run {run} in {store.location}: "
        "`nightloom list --json` gives the `run` of each session."
    )


def save_run(store: Store, record: RunRecord) -> None:
    store.write(RunKeys(record.run).record, record.model_dump_json().encode())


def write_receipt(
    store: Store, record: RunRecord, member: Member, result: Result, *, is_passed_over: bool
) -> None:
    status = read_status(store, member.session)
    receipt = Receipt(
        round=record.round.number,
        result=result,
        status_at=status and status.at,
        is_passed_over=is_passed_over,
    )
    store.write(RunKeys(record.run).receipt(member.session), receipt.model_dump_json().encode())


def read_receipts(store: Store, record: RunRecord) -> dict[Member, Receipt | None]:
    keys = [RunKeys(record.run).receipt(member.session) for member in record.members]
    return dict(zip(record.members, read_records(store, Receipt, keys), strict=True))


def standings(store: Store, record: RunRecord) -> dict[Member, Standing]:
    keys = (SessionKeys(member.session).status for member in record.members)
    statuses = {status.session: status for status in read_statuses(store, keys)}
    due = set(record.round.sessions)

    def standing(member: Member, receipt: Receipt | None) -> Standing:
        status = statuses.get(member.session)
        is_current = receipt and (status is None or status.at == receipt.status_at)
        if receipt and is_current:
            is_due = member.session in due and receipt.round != record.round.number
            return waiting(record, member, receipt.result) if is_due else receipt.result
        if status and status.outcome:
            return result_of(SessionLog.load(store, member.session))
        return status or waiting(record, member)

    return {each: standing(each, receipt) for each, receipt in read_receipts(store, record).items()}


def waiting(record: RunRecord, member: Member, earlier: Standing | None = None) -> Status:
    return Status(
        session=member.session,
        title=record.name or record.run,
        repo=member.repo,
        run=record.run,
        turns=earlier.turns if earlier else 0,
        cost_usd=earlier.cost_usd if earlier else 0,
    )


def fleet_result(record: RunRecord, members: Sequence[Standing]) -> FleetResult:
    results = tuple(each for each in members if isinstance(each, Result))
    unfinished = tuple(each for each in members if isinstance(each, Status))
    cost = round(record.replaced_usd + sum(each.cost_usd or 0 for each in members), 6)
    counts = Counter(each.state for each in unfinished)
    counts.update(each.outcome if each.session else "not started" for each in results)
    return FleetResult(
        run=record.run,
        name=record.name,
        outcome=Outcome.ERROR if unfinished else _outcome(results),
        message=", ".join(f"{count} {state}" for state, count in counts.most_common()) + ".",
        cost_usd=None if not cost and any(each.cost_usd is None for each in members) else cost,
        sessions=results,
        unfinished=unfinished,
    )


def read_records(store: Store, kind: type[R], keys: Sequence[str]) -> list[R | None]:
    def parse(key: str, data: bytes) -> R:
        try:
            return kind.model_validate_json(data)
        except ValidationError as error:
            place = f"{store.location}/{key}"
            raise StoreError(f"{place} is corrupt: restore it from a backup.") from error

    found = zip(keys, store.read_many(keys), strict=True)
    return [None if data is None else parse(key, data) for key, data in found]


def _outcome(results: Sequence[Result]) -> Outcome:
    started = Counter(result.outcome for result in results if result.session)

    def weight(outcome: Outcome) -> tuple[int, ...]:
        is_unchecked = outcome is Outcome.UNVERIFIED
        return outcome.exit_code, is_unchecked, outcome.has_accepted_patch, started[outcome]

    return max((result.outcome for result in results), key=weight)
