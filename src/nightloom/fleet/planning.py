"""What a job would do, found out by doing all that comes before `setup`."""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from nightloom.agent.beginning import begin_session
from nightloom.agent.checkout import prepare_checkout
from nightloom.agent.preflight import secrets_for
from nightloom.agent.session import Session
from nightloom.config.job import Job
from nightloom.config.loading import settings_of
from nightloom.errors import NightloomError
from nightloom.fleet.jobs import frozen_settings
from nightloom.fleet.repositories import job_for, overrides_for
from nightloom.fleet.rounds import require_runnable
from nightloom.outcomes import Outcome
from nightloom.records import Record
from nightloom.session.entries.lifecycle import Baseline
from nightloom.stopping import StopSignal
from nightloom.store import open_store

LEFT_OUT = ("attach", "setup", "verify", "keep_green")


class Planned(Record):
    repo: str
    outcome: Outcome | None = None
    """How it would end before the model is called. None when the model would be set to work."""
    message: str = ""
    overrides: tuple[str, ...] = ()
    model: str | None = None
    most_usd: float | None = 0
    """None when the model has no known price."""


class Plan(Record):
    name: str | None
    most_usd: float | None
    """What the limits let the whole run spend."""
    repos: tuple[Planned, ...]

    @property
    def exit_code(self) -> int:
        return max(each.outcome.exit_code if each.outcome else 0 for each in self.repos)


def plan_of(job: Job) -> Plan:
    require_runnable(job)
    repos, stop = frozen_settings(job)["repos"], StopSignal()
    with stop.on_termination(), ThreadPoolExecutor(job.rollout.parallel, "plan") as pool:
        planned = tuple(pool.map(partial(_planned, job, stop), repos))
    stop.check()
    limits = [each.most_usd for each in planned if each.most_usd is not None]
    most = min(sum(limits), job.limits.fleet_usd or sum(limits))
    return Plan(name=job.name, most_usd=most if len(limits) == len(repos) else None, repos=planned)


def _planned(job: Job, stop: StopSignal, repo: str) -> Planned:
    known = partial(Planned, repo=repo, overrides=tuple(overrides_for(job, repo)))
    try:
        stop.check()
        own = job_for(job, repo).model_copy(update=dict.fromkeys(LEFT_OUT, ()))
        with tempfile.TemporaryDirectory(prefix="nightloom-") as scratch:
            session = Session(begin_session(open_store(scratch), own), settings_of(own))
            with stop.passed_on_to(session.stop), session.resources:
                session.resources.callback(session.log.close)
                ending = _early_end(session)
    except NightloomError as error:
        ending = error.outcome, secrets_for(job).mask(str(error))
    if ending:
        return known(outcome=ending[0], message=ending[1])
    return known(model=session.model.name, most_usd=session.model.price and own.limits.usd)


def _early_end(session: Session) -> tuple[Outcome, str] | None:
    if objection := prepare_checkout(session):
        return objection.outcome, objection.message
    baseline = session.log.latest(Baseline)
    if baseline and not baseline.is_needed:
        return Outcome.NOT_NEEDED, "neededIf found nothing to do."
    return None
