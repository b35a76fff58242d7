"""One job, many repositories: the flow whose subflows are sessions."""

import resource
from contextlib import ExitStack, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any

import httpx
from prefect import State, get_run_logger
from prefect.client.schemas import FlowRun

from nightloom.agent.ending import finish_from
from nightloom.config.loading import home_config, load_job
from nightloom.embedded.client import wait_while_behind
from nightloom.errors import BadInput, NightloomError
from nightloom.fleet.coordinator import Coordinator
from nightloom.fleet.jobs import deployed_job, opened_job
from nightloom.fleet.record import FleetResult, RunRecord, find_run, load_run
from nightloom.fleet.rounds import begin_run, run_name
from nightloom.flows.driving import run_here
from nightloom.flows.options import flow_of_ids
from nightloom.session.result import Result
from nightloom.stopping import StopSignal
from nightloom.store import Store, open_store
from nightloom.tasks.dashboard import current_run, show_fleet
from nightloom.tasks.eviction import crash_if_evicted, is_evicted, sigterm_as_stop
from nightloom.tasks.fleet import own_subflow, run_on_worker
from nightloom.tasks.watching import closing_state, stopped_by_prefect

FILES_PER_SESSION = 20

_prepared_here: ContextVar[Coordinator | None] = ContextVar("prepared_here", default=None)


@flow_of_ids("nightloom-fleet")
def fleet_flow(job: str | None = None, run: str | None = None) -> State[Any]:
    """Carry on the stored `run`, or else begin one of `job`: a deployed job's name, or a file."""
    with ExitStack() as stack:
        try:
            fleet = _prepared_here.get() or _open(stack, job, run)
            coordinate(fleet)
        except NightloomError as error:
            return closing_state(error.outcome, str(error), None)
    crash_if_evicted(fleet.stop)
    result = fleet.result()
    return closing_state(result.outcome, result.message, result)


def coordinate(fleet: Coordinator) -> None:
    record, stop = fleet.record, fleet.stop
    is_deployed = record.deployment and not _prepared_here.get()
    here = partial(run_here, stop, wait_for_server=partial(wait_while_behind, stop))
    drive = partial(run_on_worker, record, stop) if is_deployed else here
    _name_flow_run(record)
    fleet.listeners.append(partial(_log_end, get_run_logger()))
    with stopped_by_prefect(stop), show_fleet() as show:
        fleet.work(drive, show, is_handed_over=partial(is_evicted, stop))


def run_prepared(fleet: Coordinator) -> FleetResult:
    """Run the flow, and all of its sessions, in this process."""
    _allow_open_files(FILES_PER_SESSION * fleet.job.rollout.parallel)
    token = _prepared_here.set(fleet)
    try:
        with own_subflow(), sigterm_as_stop():
            said = fleet_flow(run=fleet.record.run, return_state=True).message
    except Exception as error:  # Prefect failed. A run that reached its end keeps that end.
        said = finish_from(error).message
    finally:
        _prepared_here.reset(token)
    if (result := fleet.result()).unfinished:
        raise NightloomError(f"The run broke off ({said}): use `nightloom retry {result.run}`.")
    return result


def run_of(flow_run: FlowRun) -> str:
    """The same for every attempt at a flow run, so Prefect's Retry finds the same sessions."""
    if run := flow_run.parameters.get("run"):
        return str(run)
    job = str(flow_run.parameters["job"])
    assert flow_run.expected_start_time
    name = Path(job).stem if _is_file(job) else job
    return run_name(name, flow_run.expected_start_time, flow_run.id.hex[-6:])


def _open(stack: ExitStack, job: str | None, run: str | None) -> Coordinator:
    if not job and not run:
        raise BadInput("The flow has nothing to do: give it a `job` or a `run`.")
    store, config, run = open_store(), home_config(), run_of(current_run()[1])
    record = find_run(store, run) or (_begin(store, job, run) if job else load_run(store, run))
    opened = stack.enter_context(opened_job(store, record.job, config))
    return Coordinator(store, record, opened, StopSignal())


def _begin(store: Store, job: str, run: str) -> RunRecord:
    client, flow_run = current_run()
    deployed_as = flow_run.deployment_id
    deployment = client.read_deployment(deployed_as).name if deployed_as else None
    if _is_file(job):
        return begin_run(store, load_job(job), run, deployment)
    with opened_job(store, deployed_job(store, job), home_config()) as opened:
        return begin_run(store, opened, run, deployment)


def _allow_open_files(count: int) -> None:
    """The default limit, 256 on macOS, is too low for a few dozen sessions."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (count if hard < 0 else min(count, hard), hard))


def _is_file(job: str) -> bool:
    return "/" in job


def _name_flow_run(record: RunRecord) -> None:
    client, flow_run = current_run()
    flow_run.name = record.run
    tags = {*flow_run.tags, f"run:{record.run}", *([f"job:{record.name}"] if record.name else [])}
    with suppress(httpx.HTTPError):
        client.update_flow_run(flow_run.id, name=record.run, tags=sorted(tags))


def _log_end(logger: Any, result: Result) -> None:
    logger.info("%s · %s · %s", result.repo, result.outcome, result.message)
