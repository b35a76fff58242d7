"""Beginning a run, and giving it more to do. Each only writes the record, which a flow follows."""

import re
import time
import uuid
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from nightloom.agent.heartbeat import BEAT_SECONDS
from nightloom.agent.preflight import require_usable
from nightloom.config.document import Document
from nightloom.config.job import Job
from nightloom.config.loading import job_from, merged
from nightloom.errors import BadInput
from nightloom.fleet.jobs import frozen_settings, store_job
from nightloom.fleet.keys import RunKeys
from nightloom.fleet.record import (
    Member,
    Round,
    RunRecord,
    Standing,
    find_run,
    load_run,
    read_receipts,
    save_run,
    standings,
)
from nightloom.fleet.sharing import post_spend
from nightloom.outcomes import Outcome
from nightloom.records import Json
from nightloom.session.inbox import Letter, post, waiting_letters
from nightloom.session.keys import SessionKeys
from nightloom.session.status import Status, read_statuses
from nightloom.store import Store, require_exclusive_creation

# Together they keep a session's name within its own limit.
LONGEST_JOB_NAME, LONGEST_RUN_NAME, LONGEST_LABEL = 40, 64, 24
FIXED_AT_THE_START = ("task", "repos", "ref", "name")
STOPPED = "Stopped by `nightloom stop`."


def run_name(job: str | None, start: datetime, tag: str) -> str:
    return f"{(job or 'run')[:LONGEST_JOB_NAME].rstrip('.')}-{start:%Y%m%d-%H%M}-{tag}"


def new_run_name(job: Job) -> str:
    return run_name(job.name, datetime.now(UTC), uuid.uuid4().hex[:6])


def begin_run(store: Store, job: Job, run: str, deployment: str | None = None) -> RunRecord:
    """A new run, or the existing one of this name with what it left unfinished due again."""
    keys = RunKeys(run)
    if len(run) > LONGEST_RUN_NAME:
        raise BadInput(f"{run!r} cannot name a run: use up to {LONGEST_RUN_NAME} characters.")
    require_runnable(job)
    if existing := find_run(store, run):
        return _with_unfinished_due(store, _with_settings(existing, frozen_settings(job)))
    require_exclusive_creation(store)
    stored = store_job(store, keys.folder, job)
    members = tuple(
        Member(repo=repo, session=f"{run}-{number:03}-{_label(repo)}".rstrip("-"))
        for number, repo in enumerate(stored.settings["repos"], 1)
    )
    first = Round(sessions=tuple(member.session for member in members))
    record = RunRecord(run=run, job=stored, members=members, round=first, deployment=deployment)
    is_first = store.create(keys.record, record.model_dump_json().encode())
    return record if is_first else load_run(store, run)


def require_runnable(job: Job) -> None:
    """What would fail in every repository is refused once."""
    require_task(job)
    require_usable(job)


def require_task(job: Job) -> None:
    if not job.task:
        raise BadInput("The job has no task: add a line such as `task: Fix the bug`.")


def retry_failed(store: Store, run: str, *changes: Document) -> RunRecord:
    """A session that was cut short is resumed. One that failed for good gets a successor."""
    record = load_run(store, run)
    job = job_from([Document(f"run {run}", record.job.settings), *changes])
    wanted = frozen_settings(job) if changes else {}
    record = _with_settings(record, {key: wanted[key] for key in _keys(changes) if key in wanted})
    found = _idle_standings(store, record)
    failed = [member for member in found if _is_unsuccessful(found[member])]
    successors = {m: _successor(record, m) for m in failed if _is_past_resuming(found[m])}
    update = {
        "members": tuple(successors.get(member, member) for member in record.members),
        "replaced_usd": record.replaced_usd + sum(found[m].cost_usd or 0 for m in successors),
    }
    due = (successors.get(member, member) for member in _in_turn(store, record, failed))
    return open_round(store, record.model_copy(update=update), due)


def publish_accepted(store: Store, run: str) -> RunRecord:
    record = load_run(store, run)
    asked_before = set(record.round.to_publish)
    due = (
        member
        for member, standing in _idle_standings(store, record).items()
        if _is_publishable(standing) or (member.session in asked_before and is_cut_short(standing))
    )
    return open_round(store, record, _in_turn(store, record, due), publishes=True)


def stop_run(store: Store, run: str) -> int:
    """Ask all of a run to stop, and return how many of its repositories were unfinished."""
    found = standings(store, load_run(store, run)).values()
    unfinished = [status for status in found if isinstance(status, Status)]
    # Letters reach the sessions even if the run's own flow has died.
    for status in unfinished:
        if status.is_alive:
            post(store, status.session, Letter(stop=STOPPED))
    if unfinished:
        store.write(RunKeys(run).stop, b"")
    return len(unfinished)


def withdraw_stop(store: Store, session: str) -> None:
    """A letter that was never read would stop the next resume."""
    store.delete(key for key, letter in waiting_letters(store, session).items() if letter.stop)


def is_cut_short(standing: Standing) -> bool:
    return isinstance(standing, Status) or not (standing.session and standing.outcome.is_final)


def open_round(
    store: Store, record: RunRecord, due: Iterable[Member], *, publishes: bool = False
) -> RunRecord:
    """What was to be published in the last round still is."""
    asked_before = set(record.round.to_publish)
    # Those go last, so that a forge which refuses them does not halt the other work.
    sessions = tuple(sorted((member.session for member in due), key=asked_before.__contains__))
    unpublished = tuple(session for session in sessions if session in asked_before)
    publishes = publishes or unpublished == sessions
    following = Round(
        number=record.round.number + 1,
        sessions=sessions,
        publishes=publishes,
        unpublished=() if publishes else unpublished,
    )
    record = record.model_copy(update={"round": following})
    if store.read(stop := RunKeys(record.run).stop) is not None:
        for session in sessions:
            withdraw_stop(store, session)
        store.delete([stop])
    save_run(store, record)
    return record


def _with_unfinished_due(store: Store, record: RunRecord) -> RunRecord:
    found = _idle_standings(store, record)
    due = (member for member in found if is_cut_short(found[member]))
    return open_round(store, record, _in_turn(store, record, due))


def _in_turn(store: Store, record: RunRecord, due: Iterable[Member]) -> list[Member]:
    """Whoever has waited longest goes first, or the same failures would halt every round."""
    receipts = read_receipts(store, record)
    tried = {m for m, r in receipts.items() if r and r.result.session and not r.is_passed_over}
    places = {session: place for place, session in enumerate(record.round.sessions)}
    return sorted(due, key=lambda member: (member in tried, places.get(member.session, -1)))


def _require_idle(store: Store, record: RunRecord) -> None:
    """A killed process leaves fresh heartbeats too. Those of a live one move on."""
    keys = [SessionKeys(member.session).status for member in record.members]
    alive = [status for status in read_statuses(store, keys) if status.is_alive]
    for _ in range(2 * BEAT_SECONDS if alive else 0):
        time.sleep(1)
        if read_statuses(store, (SessionKeys(each.session).status for each in alive)) != alive:
            raise BadInput(
                f"Run {record.run} is still going: wait, or use `nightloom stop {record.run}`."
            )


def _idle_standings(store: Store, record: RunRecord) -> dict[Member, Standing]:
    _require_idle(store, record)
    found = standings(store, record)
    for member, standing in found.items():
        # The budget may be new, or a session may have died before it posted its last call.
        if standing.cost_usd and record.job.settings.get("limits", {}).get("fleetUsd"):
            post_spend(store, record.run, member.session, standing.cost_usd)
    return found


def _with_settings(record: RunRecord, wanted: Json) -> RunRecord:
    stored = record.job.settings
    changed = [key for key in wanted if key != "attach" and wanted[key] != stored.get(key)]
    if fixed := next((key for key in changed if key in FIXED_AT_THE_START), None):
        raise BadInput(f"Run {record.run} began with another `{fixed}`: start a new run.")
    settings = stored | {key: wanted[key] for key in changed}
    told = {*record.changed, *changed}
    if "overrides" in changed:
        told |= merged(settings["overrides"].values()).keys() - set(FIXED_AT_THE_START)
    job = record.job.model_copy(update={"settings": settings})
    return record.model_copy(update={"job": job, "changed": tuple(sorted(told))})


def _keys(changes: Sequence[Document]) -> Iterable[str]:
    return merged(change.values for change in changes)


def _is_unsuccessful(standing: Standing) -> bool:
    return isinstance(standing, Status) or standing.exit_code != 0


def _is_publishable(standing: Standing) -> bool:
    if isinstance(standing, Status):
        return False
    return standing.outcome.has_accepted_patch and not standing.pull_request


def _is_past_resuming(failed: Standing) -> bool:
    """A resume keeps the base commit, so a mended repository needs a new session."""
    if isinstance(failed, Status) or not failed.session:
        return False
    return failed.outcome.is_final or (failed.outcome is Outcome.SETUP_FAILED and not failed.turns)


def _successor(record: RunRecord, member: Member) -> Member:
    stem = re.sub(r"\.\d+$", "", member.session)
    return Member(repo=member.repo, session=f"{stem}.{record.round.number + 1}")


def _label(repo: str) -> str:
    name = repo.rstrip("/").rpartition("/")[2].removesuffix(".git")
    return "-".join(re.findall("[A-Za-z0-9]+", name))[:LONGEST_LABEL]
