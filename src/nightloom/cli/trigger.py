"""`trigger`."""

import json
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nightloom.cli.deploy import named_job, server_with_workers
from nightloom.cli.fix import decline
from nightloom.cli.fleet_view import print_run
from nightloom.cli.options import AsJson, Repeatable
from nightloom.cli.terminal import print_result
from nightloom.config.job import Job
from nightloom.errors import BadInput, Cancelled
from nightloom.fleet.record import FleetResult, RunRecord, run_result
from nightloom.forge.step_summary import write_step_summary
from nightloom.forge.uploads import upload
from nightloom.outcomes import Outcome
from nightloom.pages.artifacts import fleet_overview
from nightloom.publishing.fixing import fix_session, summarise
from nightloom.session.log import SessionLog
from nightloom.session.result import Result, result_of
from nightloom.session.status import read_status
from nightloom.stopping import StopSignal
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

        flow_run = _start(f"nightloom-fleet/{name}", {}, key and f"{name}/{key}")
        if wait:
            return _wait_for_run(flow_run, as_json)
        return _print_started(flow_run, as_json, run=run_of(flow_run))


def carry_on_deployed(record: RunRecord, *, as_json: bool) -> int:
    flow_run = _start(f"nightloom-fleet/{record.deployment}", {"run": record.run}, None)
    return _wait_for_run(flow_run, as_json)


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
        flow_run = _start(f"nightloom-ci-fix/{name}", parameters, f"{name}/{key or session}")
        if not wait:
            return _print_started(flow_run, as_json, session=session)
        outcome, message = _wait(flow_run)
    if not read_status(store, session):  # A fork, for one, is turned away with no session.
        return decline(Result(outcome=outcome, message=message), as_json)
    log = SessionLog.load(store, session)
    result = result_of(log, (outcome, message))
    summarise(result, log.start.job["task"])
    print_result(result, log, as_json=as_json)
    return result.exit_code


def _start(name: str, parameters: dict[str, Any], key: str | None) -> "FlowRun":
    from nightloom.tasks.fleet import start_deployment

    flow_run = start_deployment(name, parameters, key)
    print(f"flow run {flow_run.id} of {name} · {flow_run.state_name}", file=sys.stderr)
    return flow_run


def _print_started(flow_run: "FlowRun", as_json: bool, **names: str) -> int:
    if as_json:
        print(json.dumps({"flowRun": str(flow_run.id), **names}, indent=2))
    else:
        print(*names.values())
    return 0


def _wait(flow_run: "FlowRun") -> tuple[Outcome, str]:
    from nightloom.tasks.fleet import outcome_of, wait_for_end

    with (stop := StopSignal()).on_termination():
        state = wait_for_end(flow_run.id, stop)
    if state is None:
        raise Cancelled("Stopped waiting. The run goes on until it is stopped or cancelled.")
    return outcome_of(state)


def _wait_for_run(flow_run: "FlowRun", as_json: bool) -> int:
    """The state gives the outcome, and the store the details, if this machine shares it."""
    from nightloom.flows.fleet import run_of

    run = run_of(flow_run)
    print(f"run {run} · waiting for the workers", file=sys.stderr)
    outcome, message = _wait(flow_run)
    result = run_result(open_store(), run) or FleetResult(run=run, outcome=outcome, message=message)
    result = result.model_copy(update={"outcome": outcome, "message": message})
    write_step_summary(fleet_overview(result))
    print_run(result, as_json=as_json)
    return result.exit_code
