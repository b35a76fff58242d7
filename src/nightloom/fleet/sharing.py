"""What the sessions of a run share through the store: a budget, and the news of throttling."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from nightloom.agent.session import Session
from nightloom.errors import LimitReached, StoreError
from nightloom.fleet.keys import RunKeys
from nightloom.session.entries import Entry
from nightloom.session.entries.base import Billed
from nightloom.store import Store

MICRODOLLARS = 1_000_000


@contextmanager
def sharing_with_run(session: Session) -> Iterator[None]:
    """Bind the session to its run's budget and pace. A session on its own is a run of one."""
    share = _Share(session)
    session.spending_guards.append(share.before_request)
    session.log.watchers.append(share.after_entry)
    session.backoff.on_throttled = share.tell_of_throttling
    try:
        yield
    finally:
        session.spending_guards.remove(share.before_request)
        session.log.watchers.remove(share.after_entry)


def spent_by_run(store: Store, run: str) -> float:
    """Each session's total is in the name of an empty object, so one listing gives them all."""
    totals = (item.key.split("=") for item in store.scan(RunKeys(run).spend))
    return sum(map(int, dict(totals).values())) / MICRODOLLARS


def post_spend(store: Store, run: str, session: str, usd: float) -> str:
    key = f"{RunKeys(run).spend}/{session}={round(usd * MICRODOLLARS):015}"
    store.write(key, b"")
    return key


def out_of_budget(limit: float, run: str | None) -> LimitReached:
    again = f"`nightloom retry {run} " if run else "resume with `"
    return LimitReached(
        f"The run's limit of {limit:,.10g} dollars is reached: "
        f"{again}--set limits.fleetUsd={2 * limit:.10g}` to go on."
    )


class _Share:
    def __init__(self, session: Session) -> None:
        self._session, self._store, self._run = session, session.log.store, session.log.start.run
        self._posted_usd = 0.0
        self._posted: list[str] = []

    def before_request(self) -> None:
        self._wait_out_throttling()
        if (limit := self._session.job.limits.fleet_usd) is None:
            return
        self._post()
        run = self._run
        if (spent_by_run(self._store, run) if run else self._session.spend.cost_usd) >= limit:
            raise out_of_budget(limit, run)

    def after_entry(self, entry: Entry) -> None:
        if isinstance(entry, Billed) and self._session.job.limits.fleet_usd:
            with suppress(StoreError):  # `before_request` insists.
                self._post()

    def tell_of_throttling(self, seconds: float) -> None:
        if self._run:
            with suppress(StoreError):
                self._store.write(RunKeys(self._run).throttle, b"%f" % (time.time() + seconds))

    def _wait_out_throttling(self) -> None:
        if self._run and (until := self._store.read(RunKeys(self._run).throttle)):
            self._session.stop.sleep(max(0, float(until) - time.time()))

    def _post(self) -> None:
        usd = self._session.spend.cost_usd
        if self._run and usd != self._posted_usd:
            self._posted.append(post_spend(self._store, self._run, self._session.id, usd))
            self._posted_usd = usd
            # The one before stays, so that a listing under way cannot miss both.
            self._store.delete(self._posted[:-2])
            del self._posted[:-2]
