"""Starting a flow run on the workers, and waiting for it in a terminal."""

import sys
from typing import TYPE_CHECKING, Any

from nightloom.cli.fleet_view import print_run
from nightloom.errors import Cancelled
from nightloom.fleet.record import FleetResult, RunRecord, run_result
from nightloom.forge.step_summary import write_step_summary
from nightloom.outcomes import Outcome
from nightloom.reports.artifacts import fleet_overview
from nightloom.stopping import StopSignal
from nightloom.store import open_store

if TYPE_CHECKING:
    from prefect.client.schemas import FlowRun


def carry_on_deployed(record: RunRecord, *, as_json: bool) -> int:
    flow_run = start_flow_run(f"nightloom-fleet/{record.deployment}", {"run": record.run}, None)
    return wait_for_run(flow_run, as_json)


def start_flow_run(name: str, parameters: dict[str, Any], key: str | None) -> "FlowRun":
    from nightloom.tasks.fleet import start_deployment

    flow_run = start_deployment(name, parameters, key)
    print(f"flow run {flow_run.id} of {name} · {flow_run.state_name}", file=sys.stderr)
    return flow_run


def wait_for_outcome(flow_run: "FlowRun") -> tuple[Outcome, str]:
    from nightloom.tasks.fleet import outcome_of, wait_for_end

    with (stop := StopSignal()).on_termination():
        state = wait_for_end(flow_run.id, stop)
    if state is None:
        raise Cancelled("Stopped waiting. The run goes on until it is stopped or cancelled.")
    return outcome_of(state)


def wait_for_run(flow_run: "FlowRun", as_json: bool) -> int:
    """The state gives the outcome, and the store the details, if this machine shares it."""
    from nightloom.flows.fleet import run_of

    run = run_of(flow_run)
    print(f"run {run} · waiting for the workers", file=sys.stderr)
    outcome, message = wait_for_outcome(flow_run)
    result = run_result(open_store(), run) or FleetResult(run=run, outcome=outcome, message=message)
    result = result.model_copy(update={"outcome": outcome, "message": message})
    write_step_summary(fleet_overview(result))
    print_run(result, as_json=as_json)
    return result.exit_code
