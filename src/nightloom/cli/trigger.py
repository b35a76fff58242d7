"""`trigger`."""

import json
import re
from pathlib import Path
from typing import TYPE_CHECKING

from nightloom.cli.deploy import named_job, server_with_workers
from nightloom.cli.fix import decline, show_on_step_page
from nightloom.cli.options import AsJson, Repeatable
from nightloom.cli.terminal import print_result
from nightloom.cli.workers import start_flow_run, wait_for_outcome, wait_for_run
from nightloom.config.job import Job
from nightloom.errors import BadInput
from nightloom.forge.uploads import upload
from nightloom.publishing.triage import fix_session
from nightloom.session.log import SessionLog
from nightloom.session.result import Result, result_of
from nightloom.session.status import read_status
from nightloom.store import open_store
from nightloom.workspace.source import Source

if TYPE_CHECKING:
    from prefect.client.schemas import FlowRun


def trigger(
    *,
    job: Path,
    commit: str | None = None,
    repo: str | None = None,
    attach: Repeatable = None,
    key: str | None = None,
    wait: bool = False,
    as_json: AsJson = False,
) -> int:
    """Start a deployed job now.

    Parameters
    ----------
    job
        The job file that was deployed.
    commit
        For a job with `fix`: the full id of the commit whose CI failed.
    repo
        For a job with `fix`: that commit's repository, if not the job's own.
    attach
        For a job with `fix`: a CI log. Repeatable.
    key
        Triggers with the same key start one run between them. For a fix, the default is the commit.
    wait
        Wait for the end, and exit with the outcome's code.
    """
    name, whole, is_fixer = named_job(job)
    if is_fixer:
        return _trigger_fix(name, _fixed_source(whole, repo), commit, attach, key, wait, as_json)
    if commit or repo or attach:
        raise BadInput(f"--commit, --repo and --attach are for CI fixes: add `fix: {{}}` to {job}.")
    with server_with_workers("trigger"):
        from nightloom.flows.fleet import run_of

        flow_run = start_flow_run(f"nightloom-fleet/{name}", {}, key and f"{name}/{key}")
        if wait:
            return wait_for_run(flow_run, as_json)
        return _print_started(flow_run, as_json, run=run_of(flow_run))


def _fixed_source(job: Job, repo: str | None) -> Source:
    if not repo and len(job.repos) > 1:
        raise BadInput("The job has several repositories: say which one failed, with --repo.")
    return Source.parse(repo or next(iter(job.repos), "."))


def _trigger_fix(
    name: str,
    source: Source,
    commit: str | None,
    attach: list[str] | None,
    key: str | None,
    wait: bool,
    as_json: bool,
) -> int:
    if not commit or not re.fullmatch(r"[0-9a-fA-F]{12,64}", commit):
        raise BadInput("A job with `fix` needs --commit: give the full id of the one that failed.")
    store, session = open_store(), fix_session(source, commit)
    with server_with_workers("trigger"):
        logs = [upload(store, Path(path)) for path in attach or []]
        parameters = {"commit": commit, "repo": source.remote_url or source.location, "logs": logs}
        flow_run = start_flow_run(
            f"nightloom-ci-fix/{name}", parameters, f"{name}/{key or session}"
        )
        if not wait:
            return _print_started(flow_run, as_json, session=session)
        outcome, message = wait_for_outcome(flow_run)
    if not read_status(store, session):  # A fork, for one, is turned away with no session.
        return decline(Result(outcome=outcome, message=message), as_json)
    log = SessionLog.load(store, session)
    result = result_of(log, (outcome, message))
    show_on_step_page(result, log.start.job["task"])
    print_result(result, log, as_json=as_json)
    return result.exit_code


def _print_started(flow_run: "FlowRun", as_json: bool, **names: str) -> int:
    if as_json:
        print(json.dumps({"flowRun": str(flow_run.id), **names}, indent=2))
    else:
        print(*names.values())
    return 0
