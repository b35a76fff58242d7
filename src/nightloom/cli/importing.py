"""`import`: settings and sessions from oh-my-pi."""

import sys
from collections.abc import Iterator
from pathlib import Path

from nightloom.cli.options import AsJson, Assignments, Repeatable
from nightloom.config.document import Document
from nightloom.config.loading import home_config, parse_assignment, read_settings
from nightloom.errors import BadInput
from nightloom.figures import counted
from nightloom.importing.sessions import ImportedSession, import_session
from nightloom.importing.settings import ImportedSettings, import_settings, settings_files
from nightloom.session.excerpts import one_line
from nightloom.store import open_store

MOST_PROBLEMS = 20
LINE_CHARS = 2000


def import_file(
    file: Path,
    /,
    *,
    job: Path | None = None,
    repo: str | None = None,
    model: str | None = None,
    verify: Repeatable = None,
    session: str | None = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> None:
    """Take over settings or a session from oh-my-pi. The flags are for a session.

    Parameters
    ----------
    file
        Its config.yml or models.yml, the folder that holds them, or a session's .jsonl file.
    job
        A job file with checks and limits. The session's first prompt replaces its task.
    repo
        The checkout, if it is not where the session ran.
    model
        PROVIDER/ID. The default is the one in your settings, else the session's.
    verify
        A command that must pass afterwards. Repeatable.
    session
        Names the new session.
    """
    imported: ImportedSession | ImportedSettings
    if file.suffix.lower() == ".jsonl":
        flags = {"repos": repo, "model": model, "verify": verify}
        layers = [
            home_config(),
            *([read_settings(job)] if job else []),
            Document("the command line", {key: val for key, val in flags.items() if val}),
            *map(parse_assignment, assignments or []),
        ]
        imported = import_session(open_store(), file, layers, session)
        lines = _about_session(imported)
    elif any((job, repo, model, verify, session, assignments)):
        raise BadInput(f"{file} is not a session's .jsonl file, so it takes no flag but --json.")
    else:
        imported = import_settings(settings_files(file))
        lines = _about_settings(imported)
    for line in lines:
        print(one_line(line, LINE_CHARS), file=sys.stderr if as_json else sys.stdout)
    if as_json:
        print(imported.model_dump_json(indent=2))


def _about_session(imported: ImportedSession) -> Iterator[str]:
    yield f"Imported {counted(imported.turns, 'turn')} in {imported.repo}, for {imported.model}."
    yield f"Uncommitted changes taken along: {', '.join(imported.files_changed) or 'none'}"
    # Files that were left out come last, and matter most.
    if (more := len(imported.problems) - MOST_PROBLEMS) > 0:
        yield f"Warning: {counted(more, 'more problem')}, which --json lists"
    yield from (f"Warning: {problem}" for problem in imported.problems[-MOST_PROBLEMS:])
    yield f'Carry on with: nightloom resume {imported.session} --say "..."'


def _about_settings(imported: ImportedSettings) -> Iterator[str]:
    yield f"Added to {imported.config}: {', '.join(imported.added) or 'nothing'}"
    if imported.kept:
        yield f"Left as you have them: {', '.join(imported.kept)}"
    if unexplained := [key for key in imported.ignored if "(" not in key]:
        yield f"Ignored: {', '.join(unexplained)}"
    yield from (f"Ignored: {key}" for key in imported.ignored if "(" in key)
