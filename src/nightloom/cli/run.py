"""`run` and `resume`."""

from pathlib import Path

from nightloom.cli.options import AsJson, Assignments, Repeatable
from nightloom.config.document import Document
from nightloom.config.loading import home_config, job_from, parse_assignment, read_settings
from nightloom.embedded import prefect_server


def run(
    task: str | None = None,
    /,
    *,
    job: Path | None = None,
    repo: Repeatable = None,
    model: str | None = None,
    context_window: int | None = None,
    verify: Repeatable = None,
    attach: Repeatable = None,
    session: str | None = None,
    in_place: bool = False,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> int:
    """Do a task, and leave a patch that its checks accept.

    Parameters
    ----------
    task
        What to do, in words.
    job
        A job file. Flags win over it.
    repo
        A path or URL, or a file that lists them; the default is the current folder. Repeatable.
    model
        PROVIDER/ID. The default depends on which API key is set.
    context_window
        The model's window in tokens, if the catalogue lacks it or is wrong.
    verify
        A command that must pass afterwards. Repeatable.
    attach
        A text file, such as a CI log, that the model can search. Repeatable.
    session
        Names the session, or the run over several repositories. One that exists is resumed.
    in_place
        Work on the checkout as it stands, not on a clone.
    """
    flags = {"task": task, "repos": repo, "model": model, "verify": verify, "attach": attach}
    requests = [
        *([read_settings(job)] if job else []),
        Document("the command line", {key: val for key, val in flags.items() if val is not None}),
        *map(parse_assignment, assignments or []),
    ]
    job_from([config := home_config(), *requests])
    # The server starts first, and boots while the rest is imported and checked.
    with prefect_server() as server:
        from nightloom.cli.driving import drive_job

        return drive_job(
            server,
            config,
            requests,
            context_window=context_window,
            session=session,
            in_place=in_place,
            as_json=as_json,
        )


def resume(
    session: str,
    /,
    *,
    say: str | None = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> int:
    """Carry on a session, on this or any other machine.

    Parameters
    ----------
    session
        Its id, from `nightloom list`.
    say
        A further prompt.
    """
    requests = [parse_assignment(assignment) for assignment in assignments or []]
    with prefect_server() as server:
        from nightloom.cli.driving import drive_stored

        return drive_stored(server, home_config(), session, requests, say=say, as_json=as_json)
