"""Turning an oh-my-pi session, and the files that it left, into a session to resume."""

import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from nightloom.agent.beginning import settings_for_session
from nightloom.agent.checkout import base_of
from nightloom.agent.preflight import secrets_for
from nightloom.config.document import Document
from nightloom.config.job import Job
from nightloom.config.loading import job_from
from nightloom.errors import BadInput
from nightloom.importing.conversation import Converter, prompts_in, render
from nightloom.importing.session_file import SessionFile, read_session
from nightloom.names import new_id
from nightloom.providers.catalogue import Catalogue
from nightloom.records import Record
from nightloom.secrets import Secrets
from nightloom.session.entries import Entry
from nightloom.session.entries.base import Checkpoint
from nightloom.session.entries.conversation import Prompt, Reply, ToolResult
from nightloom.session.entries.lifecycle import Base, Start
from nightloom.session.log import SessionLog
from nightloom.session.status import write_status
from nightloom.stopping import StopSignal
from nightloom.store import Store
from nightloom.workspace.source import Source
from nightloom.workspace.workspace import Workspace

FIRST_IMPORTED_ID = 3


class ImportedSession(Record):
    session: str
    repo: str
    model: str
    turns: int
    files_changed: tuple[str, ...]
    problems: tuple[str, ...]


def import_session(
    store: Store, path: Path, settings: Sequence[Document], session: str | None = None
) -> ImportedSession:
    file, log = read_session(path), SessionLog(store, new_id() if session is None else session)
    if store.read(log.keys.entry(1)) is not None:
        raise BadInput(f"There is a session {log.session} already: choose another name.")
    job = _job_for(file, settings)
    catalogue, source = Catalogue(job), _checkout_for(file, job)
    secrets, model = secrets_for(job), _model_for(file, job, catalogue)
    log.mask = secrets.mask
    said: list[Entry] = [*Converter(file, log, FIRST_IMPORTED_ID).convert()]
    base, changed = _take_files(source, log, secrets, said, file.problems)
    turns = sum(isinstance(entry, Reply) for entry in said)
    stored = settings_for_session(job, source, secrets)
    stored["limits"] = stored.get("limits", {}) | {"turns": job.limits.turns + turns}
    start = Start(session=log.session, repo=source.location, model=model, job=stored)
    moved = Prompt(text=render("moved", cwd=file.cwd or source.location), origin="notice")
    for entry in (start, base, *said, moved):
        log.append(entry)
    write_status(log, is_claimed=False)
    log.close()
    return ImportedSession(
        session=log.session,
        repo=source.location,
        model=model,
        turns=turns,
        files_changed=changed,
        problems=tuple(file.problems),
    )


def _job_for(file: SessionFile, settings: Sequence[Document]) -> Job:
    if not (prompts := list(prompts_in(file).values())):
        raise BadInput(f"{file.path} has no prompt to carry on from: name another session.")
    before = Document(str(file.path), {"repos": [file.cwd]} if file.cwd else {})
    job = job_from([before, *settings, Document(str(file.path), {"task": prompts[:1]})])
    if len(job.repos) != 1 or job.ref or job.needed_if:
        raise BadInput(
            "An imported session carries on in one checkout, as it stands: "
            "give one --repo, and no `ref` or `neededIf`."
        )
    return job


def _checkout_for(file: SessionFile, job: Job) -> Source:
    if not Path(job.repos[0]).expanduser().is_dir():
        raise BadInput(
            f"{job.repos[0]} is not a folder on this machine: "
            f"give the checkout that {file.path.name} worked in with --repo."
        )
    return Source.parse(job.repos[0])


def _model_for(file: SessionFile, job: Job, catalogue: Catalogue) -> str:
    """The one that is set here, else the one that did the work, else the default."""
    if file.model and not (job.model or job.model_roles.default):
        with suppress(BadInput):
            if (model := catalogue.resolve(file.model)).has_credentials:
                return model.name
    return catalogue.resolve(catalogue.default_name()).name


def _take_files(
    source: Source, log: SessionLog, secrets: Secrets, said: list[Entry], problems: list[str]
) -> tuple[Base, tuple[str, ...]]:
    """The uncommitted changes become the checkpoint of the last tool result in `said`."""
    with tempfile.TemporaryDirectory(prefix="nightloom-") as folder:
        workspace = Workspace.in_place(
            source, Path(folder), secrets=secrets, stop=StopSignal(), put_blob=log.put_blob
        )
        base = base_of(workspace).model_copy(update={"checkpoint": None})
        differences = workspace.repository.differences(workspace.base, workspace.tree)
        changed = tuple(workspace.shown(each.path) for each in differences)
    results = [index for index, entry in enumerate(said) if isinstance(entry, ToolResult)]
    if not results:
        problems += [f"{path} is left out, since the session ran no tool" for path in changed]
        return base.model_copy(update={"left_out": changed}), ()
    checkpoint: Checkpoint | None = workspace.start
    said[results[-1]] = said[results[-1]].model_copy(update={"checkpoint": checkpoint})
    problems += [
        f"{path} is left out: it holds a secret, is too large or cannot be read"
        for path in (checkpoint.withheld if checkpoint else ())
    ]
    return base, changed
