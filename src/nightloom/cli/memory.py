"""`memory view`, `stats`, `rebuild`, `clear` and `use`."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter

from nightloom.cli.options import AsJson, Assignments
from nightloom.config.document import Document
from nightloom.config.job import Job
from nightloom.config.loading import home_config, job_from, parse_assignment, read_settings
from nightloom.config.memory import Backend
from nightloom.config.rewriting import write_backend
from nightloom.errors import BadInput
from nightloom.home import config_file
from nightloom.memory.backends import open_memory
from nightloom.memory.base import Memory
from nightloom.session.excerpts import printable
from nightloom.session.inbox import Letter, post
from nightloom.session.log import SessionLog
from nightloom.session.progress import Progress
from nightloom.store import open_store
from nightloom.workspace.source import Source

ANY_TASK = "How is this repository built and tested, and what has worked or failed in it?"

app = App(name="memory", help="See, rebuild, clear or switch what runs remember.")


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Where:
    repo: Annotated[
        str | None,
        Parameter(help="A path or URL. The default is the job's, or the current folder."),
    ] = None
    job: Annotated[Path | None, Parameter(help="A job file whose settings apply.")] = None
    assignments: Assignments = None

    @contextmanager
    def open(self) -> Iterator[tuple[Job, Memory]]:
        requests = [read_settings(self.job)] if self.job else []
        job = job_from([home_config(), *requests, *map(parse_assignment, self.assignments or [])])
        repos = [self.repo] if self.repo is not None else job.repos or ["."]
        if self.repo is None and len(repos) > 1:
            raise BadInput("The job has several repositories: choose one with --repo.")
        identity, backend = Source.parse(repos[0]).identity, job.memory.backend
        if backend == "off":
            _say("Memory is off here, so this is about local memory. --job gives a job's backend.")
        with closing(open_memory(backend, job, open_store(), identity, _say)) as memory:
            yield job, memory


HERE = Where()


@app.command(sort_key=0)
def view(task: str | None = None, /, *, where: Where = HERE) -> None:
    """Print what the next run's prompt would get from memory.

    Parameters
    ----------
    task
        What Hindsight should search for. The default is the job's task.
    """
    with where.open() as (job, memory):
        if text := memory.recall([task or next(iter(job.task), ANY_TASK)]):
            print(printable(text))
        else:
            _say(f"Nothing is remembered of {memory.identity}.")


@app.command(sort_key=1)
def stats(*, where: Where = HERE, as_json: AsJson = False) -> None:
    """Count what is remembered of a repository."""
    with where.open() as (_, memory):
        figures = {"backend": memory.name, "repository": memory.identity} | memory.stats()
    if as_json:
        print(json.dumps(figures, indent=2))
        return
    for key, value in figures.items():
        print(printable(f"{re.sub('(?=[A-Z])', ' ', key).lower():<16}{value}"))


@app.command(sort_key=2)
def rebuild(*, where: Where = HERE) -> None:
    """Store what ended sessions still owe, and write local memory's pages anew. Asks no model."""
    with where.open() as (_, memory):
        memory.rebuild()
    print(printable(f"The {memory.name} memory of {memory.identity} is up to date."))


@app.command(sort_key=3)
def clear(*, where: Where = HERE) -> None:
    """Forget one repository. The others stay."""
    with where.open() as (_, memory):
        memory.clear()
    print(printable(f"Cleared the {memory.name} memory of {memory.identity}."))


@app.command(sort_key=4)
def use(backend: Backend, /, *, session: str | None = None) -> None:
    """Set the backend in config.yml, or switch a running session.

    Parameters
    ----------
    backend
        Where lessons are kept.
    session
        Switch this session at its next turn, and leave config.yml as it is.
    """
    if session is None:
        wanted = Document("BACKEND", {"memory": {"backend": backend}})
        job_from([home_config(), wanted])  # Any other mistake in the file is refused by its line.
        write_backend(config_file(), backend)
        print(f"memory.backend is now {backend} in {config_file()}.")
        return
    log = SessionLog.load(open_store(), session)
    if log.view(Progress).end:
        raise BadInput(
            f"Session {session} is not running: "
            f"use `nightloom resume {session} --set memory.backend={backend}`."
        )
    post(log.store, session, Letter(settings={"memory": {"backend": backend}}))
    print(f"Session {session} switches to {backend} at its next turn.")


def _say(line: str) -> None:
    print(printable(line), file=sys.stderr)
