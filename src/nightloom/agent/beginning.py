"""Writing a session's first entries. Nothing is spent here."""

from contextlib import suppress
from pathlib import Path

from nightloom.agent.preflight import require_no_secret, require_usable, secrets_for
from nightloom.config.files import read_attachment
from nightloom.config.job import Job
from nightloom.config.loading import storable_settings
from nightloom.errors import BadInput, LostSession
from nightloom.forge.access import require_forge
from nightloom.names import new_id
from nightloom.records import Json
from nightloom.secrets import Secrets
from nightloom.session.entries.conversation import Attachment
from nightloom.session.entries.lifecycle import Start
from nightloom.session.excerpts import head_and_tail, printable
from nightloom.session.log import SessionLog
from nightloom.session.status import write_status
from nightloom.store import Store
from nightloom.workspace.source import Source

EXCERPT_CHARS = 3000


def begin_session(
    store: Store,
    job: Job,
    *,
    session: str | None = None,
    in_place: bool = False,
    run: str | None = None,
) -> SessionLog:
    """The log of a new session on the job's one repository, or of the existing `session`."""
    log = SessionLog(store, new_id() if session is None else session)
    if store.read(log.keys.entry(1)) is None:
        with suppress(LostSession):  # Another process began it at the same moment.
            _write_beginning(log, job, in_place, run)
            return log
    return SessionLog.load(store, log.session)


def settings_for_session(job: Job, source: Source, secrets: Secrets) -> Json:
    """The job as a log holds it."""
    settings = storable_settings(job) | {"repos": [source.location]}
    require_no_secret(settings, secrets)
    return settings


def attach_files(log: SessionLog, job: Job) -> None:
    for name in job.attach[len(log.every(Attachment)) :]:
        log.append(_attachment(log, Path(name)))


def _write_beginning(log: SessionLog, job: Job, in_place: bool, run: str | None) -> None:
    if not job.task:
        raise BadInput('There is no task: give one, as in `nightloom run "Fix the bug"`.')
    source = Source.parse(job.repos[0] if job.repos else ".")
    if in_place and not source.is_local:
        raise BadInput(f"--in-place needs a checkout, and {source.location} is a URL: clone it.")
    model = require_usable(job)
    if job.uses_forge:
        require_forge(job, source)
    secrets = secrets_for(job)
    log.mask = secrets.mask
    start = Start(
        session=log.session,
        repo=source.location,
        in_place=in_place,
        run=run,
        model=model.name,
        job=settings_for_session(job, source, secrets),
    )
    for entry in (start, *[_attachment(log, Path(name)) for name in job.attach]):
        log.append(entry)
    write_status(log, is_claimed=False)


def _attachment(log: SessionLog, path: Path) -> Attachment:
    # CI logs are coloured, and a code inside a phrase would hide it from a search.
    text = log.mask(printable("\n".join(read_attachment(path).splitlines())))
    return Attachment(
        name=path.name,
        whole=log.put_blob(text.encode()),
        lines=len(text.splitlines()),
        excerpt=head_and_tail(text, EXCERPT_CHARS),
    )
