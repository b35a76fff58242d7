"""Seeing one round of a run through: who starts when, and what is said of those who never do."""

import contextvars
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress

from nightloom.agent.beginning import begin_session
from nightloom.agent.ending import finish_from
from nightloom.agent.preflight import secrets_for
from nightloom.agent.session import Session
from nightloom.agent.steering import change_from
from nightloom.config.document import Document
from nightloom.config.job import Job
from nightloom.config.loading import settings_of
from nightloom.errors import Cancelled, Signalled, StoreError
from nightloom.fleet.keys import RunKeys
from nightloom.fleet.record import (
    FleetResult,
    Member,
    RunRecord,
    fleet_result,
    read_receipts,
    standings,
    waiting,
    write_receipt,
)
from nightloom.fleet.repositories import job_for
from nightloom.fleet.rollout import Pace
from nightloom.fleet.rounds import STOPPED, is_cut_short, open_round, withdraw_stop
from nightloom.fleet.sharing import out_of_budget, spent_by_run
from nightloom.outcomes import Outcome
from nightloom.session.entries.lifecycle import Steer
from nightloom.session.keys import SessionKeys
from nightloom.session.log import SessionLog
from nightloom.session.progress import Progress
from nightloom.session.result import Result, result_of
from nightloom.session.status import read_status, read_statuses
from nightloom.stopping import StopSignal
from nightloom.store import Store

POLL_SECONDS = 1
UNPUBLISHED = "The patch is kept, but not published."
PUBLISHING_SETTINGS = ("publish", "forges")

Drive = Callable[[Session, Steer | None], Result | None]
"""Sees a session to its end. None leaves it to whoever takes the run over."""


class Coordinator:
    """Holds nothing that the store lacks: a new one on the same record carries on the same."""

    def __init__(self, store: Store, record: RunRecord, job: Job, stop: StopSignal) -> None:
        self.store, self.job, self.stop = store, job, stop
        self.listeners: list[Callable[[Result], None]] = []
        """Each is called when a session ends."""
        self.record = record
        self._standings = standings(store, record)
        self._queue = self._pending()
        if not self._queue and record.round.sessions:
            self._reopen()
        self._pace = self._pace_so_far()
        self._running: dict[Future[Result | None], Member] = {}

    def result(self) -> FleetResult:
        """Safe to call from any thread."""
        return fleet_result(self.record, list(self._standings.values()))

    def work(
        self,
        drive: Drive,
        show: Callable[[FleetResult], None],
        *,
        is_handed_over: Callable[[], bool],
    ) -> None:
        with ThreadPoolExecutor(self.job.rollout.parallel, "session") as pool:
            try:
                while self._start_more(pool, drive):
                    show(self.result())
                    self._collect()
            except BaseException as error:
                # Nobody cancelled, so sessions on workers go on, as after an eviction.
                self.stop.stop(Signalled(f"The run was interrupted by {type(error).__name__}."))
                raise
        if not is_handed_over():
            self._close()
        show(self.result())

    def _pending(self) -> deque[Member]:
        receipts, current = read_receipts(self.store, self.record), self.record.round
        unsettled = {
            member.session: member
            for member, receipt in receipts.items()
            if not receipt or receipt.round != current.number
        }
        return deque(unsettled[session] for session in current.sessions if session in unsettled)

    def _reopen(self) -> None:
        """The round had ended, so this is Prefect's Retry: resume what it left unfinished."""
        last = self.record.round
        due = [m for m, standing in self._standings.items() if is_cut_short(standing)]
        due = [member for member in due if member.session in last.sessions]
        self.record = open_round(self.store, self.record, due)
        self._standings = standings(self.store, self.record)
        self._queue = self._pending()

    def _pace_so_far(self) -> Pace:
        ended = {m.session: r for m, r in self._standings.items() if isinstance(r, Result)}
        due = dict.fromkeys(self.record.round.sessions)
        earlier = (result.outcome for session, result in ended.items() if session not in due)
        is_proven = bool(self.record.round.to_publish) or any(o.has_accepted_patch for o in earlier)
        pace = Pace(self.job.rollout, is_proven=is_proven)
        pending = {member.session for member in self._queue}
        for session in due:
            if session in ended and session not in pending:
                pace.learn(ended[session])
        return pace

    def _start_more(self, pool: ThreadPoolExecutor, drive: Drive) -> bool:
        """Start as many as may run, and say whether any is running."""
        while self._queue and len(self._running) < self._pace.width:
            if self._obstacle() and not self._is_under_way(self._queue[0]):
                break
            member = self._queue.popleft()
            future = pool.submit(contextvars.copy_context().run, self._see_through, member, drive)
            self._running[future] = member
            self._standings[member] = waiting(self.record, member, self._standings[member])
        return bool(self._running)

    def _is_under_way(self, member: Member) -> bool:
        """An earlier coordinator started it, so it is seen through whatever holds the rest back."""
        status = read_status(self.store, member.session)
        return bool(status and not status.outcome)

    def _obstacle(self) -> tuple[Outcome, str] | None:
        run, limit = self.record.run, self.job.limits.fleet_usd
        again = f"`nightloom {'publish' if self.record.round.publishes else 'retry'} {run}`"
        self._notice_stop()
        if self.stop.reason:
            return Outcome.CANCELLED, f"{self.stop.reason} {again} goes on."
        if limit and not self.record.round.publishes and spent_by_run(self.store, run) >= limit:
            return Outcome.LIMIT, str(out_of_budget(limit, run))
        if self._pace.halt:
            advice = f"mend that, then {again}"
            return Outcome.BLOCKED, f"The run halted because {self._pace.halt}: {advice}."
        return None

    def _notice_stop(self) -> None:
        if self.store.read(RunKeys(self.record.run).stop) is not None:
            self.stop.stop(Cancelled(STOPPED))

    def _collect(self) -> None:
        for future in wait(self._running, POLL_SECONDS, FIRST_COMPLETED).done:
            member = self._running.pop(future)
            if result := future.result():
                self._pace.learn(result)
                self._settle(member, result)
                for listener in self.listeners:
                    listener(result)
        with suppress(StoreError):  # Sessions that cannot reach the store stop by themselves.
            self._notice_stop()
            self._refresh_running()

    def _refresh_running(self) -> None:
        members = {member.session: member for member in self._running.values()}
        for status in read_statuses(self.store, (SessionKeys(each).status for each in members)):
            self._standings[members[status.session]] = status.model_copy(update={"outcome": None})

    def _see_through(self, member: Member, drive: Drive) -> Result | None:
        session = None
        try:
            job = job_for(self.job, member.repo)
            log = begin_session(self.store, job, session=member.session, run=self.record.run)
            session = Session(log, settings_of(job))
            return drive(session, self._change_for(session, job))
        except Exception as error:
            return self._failure(member, session, error)
        finally:
            if session:
                session.log.close()

    def _change_for(self, session: Session, job: Job) -> Steer | None:
        values = settings_of(job).values
        told = {key: values[key] for key in self.record.changed if key in values}
        if session.id not in self.record.round.to_publish:
            return change_from(session, Document("retry", told)) if told else None
        # Any other setting could have the reviewed patch judged again, and replaced.
        told = {key: told[key] for key in PUBLISHING_SETTINGS if key in told}
        publishing = Document("publish", {"publish": {"pullRequest": True}})
        return change_from(session, Document("retry", told), publishing)

    def _failure(self, member: Member, session: Session | None, error: Exception) -> Result:
        finish = finish_from(error)
        message = secrets_for(self.job).mask(finish.message)
        if session is None:
            return self._unstarted(member, finish.outcome, message)
        if member.session in self.record.round.to_publish:
            message = f"{UNPUBLISHED} {message}"
        return session.result().model_copy(update={"outcome": finish.outcome, "message": message})

    def _unstarted(self, member: Member, outcome: Outcome, message: str) -> Result:
        record = self.record
        return Result(
            outcome=outcome, message=message, name=record.name, repo=member.repo, run=record.run
        )

    def _settle(self, member: Member, result: Result, *, is_passed_over: bool = False) -> None:
        self._standings[member] = result
        write_receipt(self.store, self.record, member, result, is_passed_over=is_passed_over)
        if self.stop.reason:
            withdraw_stop(self.store, member.session)

    def _close(self) -> None:
        if self._queue and (obstacle := self._obstacle()):
            for member in self._queue:
                self._settle(member, self._passed_over(member, *obstacle), is_passed_over=True)
        self.store.delete([RunKeys(self.record.run).stop])

    def _passed_over(self, member: Member, outcome: Outcome, reason: str) -> Result:
        """A session that exists keeps what it has."""
        if read_status(self.store, member.session):
            log = SessionLog.load(self.store, member.session)
            if member.session in self.record.round.to_publish:
                # `blocked` is final, and would have `retry` replace the reviewed patch.
                cut_short = Outcome.ERROR if outcome.is_final else outcome
                return result_of(log, (cut_short, f"{UNPUBLISHED} {reason}"))
            return result_of(log, None if log.view(Progress).end else (outcome, reason))
        return self._unstarted(member, outcome, f"Not started. {reason}")
