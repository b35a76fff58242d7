"""`fix`: repairing a red pull request, straight on a CI runner."""

import sys
from collections.abc import Sequence

from nightloom.cli.options import AsJson, Assignments, Repeatable
from nightloom.config.document import Document
from nightloom.config.loading import home_config, parse_assignment
from nightloom.embedded import prefect_server
from nightloom.errors import NightloomError
from nightloom.forge.step_summary import write_step_summary
from nightloom.outcomes import Outcome
from nightloom.publishing.triage import begin_fix
from nightloom.secrets import Secrets
from nightloom.session.excerpts import printable
from nightloom.session.log import SessionLog
from nightloom.session.result import Result, result_of
from nightloom.store import open_store
from nightloom.wording import markdown


def fix(
    *,
    commit: str,
    repo: str | None = None,
    attach: Repeatable = None,
    model: str | None = None,
    verify: Repeatable = None,
    assignments: Assignments = None,
    as_json: AsJson = False,
) -> int:
    """Repair a pull request whose CI failed, with the job in its base branch's .nightloom/fix.yml.

    Parameters
    ----------
    commit
        The hash of the commit that failed: the latest of an open pull request.
    repo
        Its repository's URL. The default is the origin of the current folder.
    attach
        The CI log, or any text file, which the model can search. Repeatable.
    model
        PROVIDER/ID. The default depends on which API key is set.
    verify
        A command that fails now and must pass afterwards. Repeatable.
    """
    flags = {"repos": repo, "attach": attach, "model": model, "verify": verify}
    requests = [
        Document("the command line", {key: val for key, val in flags.items() if val is not None}),
        *map(parse_assignment, assignments or []),
    ]
    try:
        begun = begin_fix(open_store(), config := home_config(), requests, commit)
        if isinstance(begun, SessionLog):
            return _drive(config, begun, as_json)
    except NightloomError as error:
        message = Secrets.from_environment().mask(str(error))
        show_on_step_page(Result(outcome=error.outcome, message=message))
        raise
    return decline(begun, as_json)


def _drive(config: Document, log: SessionLog, as_json: bool) -> int:
    from nightloom.agent.claiming import is_in_use
    from nightloom.cli.driving import drive_stored

    if is_in_use(log):
        message = "Another run is working on this commit."
        busy = Result(session=log.session, outcome=Outcome.ALREADY_OPEN, message=message)
        return decline(busy, as_json)
    with prefect_server() as server:
        code = drive_stored(server, config, log.session, [], say=None, as_json=as_json)
    log.catch_up()
    show_on_step_page(result_of(log), log.start.job["task"])
    return code


def decline(result: Result, as_json: bool) -> int:
    print(printable(f"{result.outcome}  {result.message}"), file=sys.stderr if as_json else None)
    if as_json:
        print(result.model_dump_json(indent=2))
    show_on_step_page(result)
    return result.exit_code


def show_on_step_page(result: Result, task: Sequence[str] = ()) -> None:
    """That of a GitHub Actions step, when there is one."""
    verdict = f"**{result.outcome}** · {markdown.text(result.message)}"
    parts = ["## Nightloom", markdown.receipt(result, task) if task else verdict]
    if result.pull_request:
        parts.append(f"Pull request: <{result.pull_request}>")
    write_step_summary("\n\n".join(parts))
