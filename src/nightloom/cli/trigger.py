"""`trigger`."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nightloom.cli.deploy import named_job, server_with_workers
from nightloom.cli.fleet_view import print_run
from nightloom.cli.options import AsJson
from nightloom.errors import Cancelled
from nightloom.fleet.record import FleetResult, RunRecord, run_result
from nightloom.outcomes import Outcome
from nightloom.stopping import StopSignal
from nightloom.store import open_store

if TYPE_CHECKING:
    from prefect.client.schemas import FlowRun


def trigger(
    *, job: Path, key: str | None = None, wait: bool = False, as_json: AsJson = False
) -> int:
    """Start a deployed job now.

    Parameters
    ----------
    job
        The job file that was deployed. Only its name is used.
    key
        Triggers with the same key start one run between them.
    wait
        Wait for the end, and exit with the outcome's code.
    """
    name, _ = named_job(job)
    with server_with_workers("trigger"):
        from nightloom.flows.fleet import run_of

        flow_run = _start(f"nightloom-fleet/{name}", {}, key and f"{name}/{key}")
        if wait:
            return _wait_for_run(flow_run, as_json)
        _print_started(flow_run, as_json, run=run_of(flow_run))
        return 0


def carry_on_deployed(record: RunRecord, *, as_json: bool) -> int:
    flow_run = _start(f"nightloom-fleet/{record.deployment}", {"run": record.run}, None)
    return _wait_for_run(flow_run, as_json)


def _start(name: str, parameters: dict[str, Any], key: str | None) -> "FlowRun":
    from nightloom.tasks.fleet import start_deployment

    flow_run = start_deployment(name, parameters, key)
    print(f"flow run {flow_run.id} of {name} · {flow_run.state_name}", file=sys.stderr)
    return flow_run


def _print_started(flow_run: "FlowRun", as_json: bool, **names: str) -> None:
    if as_json:
        print(json.dumps({"flowRun": str(flow_run.id), **names}, indent=2))
    else:
        print(*names.values())


def _wait(flow_run: "FlowRun") -> tuple[Outcome, str]:
    from nightloom.tasks.fleet import outcome_of, wait_for_end

    with (stop := StopSignal()).on_termination():
        state = wait_for_end(flow_run.id, stop)
    if state is None:
        raise Cancelled("Stopped waiting. The run goes on until it is stopped or cancelled.")
    return outcome_of(state)


def _wait_for_run(flow_run: "FlowRun", as_json: bool) -> int:
    """The state gives the outcome, and the store the details, if it is within reach."""
    from nightloom.flows.fleet import run_of

    run = run_of(flow_run)
    print(f"run {run} · waiting for the workers", file=sys.stderr)
    outcome, message = _wait(flow_run)
    result = run_result(open_store(), run) or FleetResult(run=run, outcome=outcome, message=message)
    print_run(result.model_copy(update={"outcome": outcome, "message": message}), as_json=as_json)
    return outcome.exit_code
