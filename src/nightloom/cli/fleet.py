"""`plan`, `retry`, `publish` and `stop`, and `run` over several repositories."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from nightloom.cli.fleet_view import live_run, print_plan, print_run
from nightloom.cli.options import AsJson, Assignments
from nightloom.config.document import Document
from nightloom.config.loading import home_config, job_from, parse_assignment, read_settings
from nightloom.embedded import PrefectServer, prefect_server
from nightloom.embedded.configured import ConfiguredServer
from nightloom.errors import BadInput
from nightloom.fleet.coordinator import Coordinator
from nightloom.fleet.jobs import opened_job
from nightloom.fleet.planning import plan_of
from nightloom.fleet.record import RunRecord, load_run
from nightloom.fleet.repositories import narrowed
from nightloom.fleet.rounds import begin_run, new_run_name, publish_accepted, retry_failed, stop_run
from nightloom.stopping import StopSignal
from nightloom.store import Store, open_store


def plan(*, job: Path, assignments: Assignments = None, as_json: AsJson = False) -> int:
    """Say what a job would do in each repository. No model is called and nothing is kept.

    Parameters
    ----------
    job
        A job file.
    """
    layers = [home_config(), read_settings(job), *map(parse_assignment, assignments or [])]
    found = plan_of(job_from(layers))
    print_plan(found, as_json=as_json)
    return found.exit_code


def retry(run: str, /, *, assignments: Assignments = None, as_json: AsJson = False) -> int:
    """Take up the repositories of a run that failed or never started.

    Parameters
    ----------
    run
        The run's name.
    """
    changes = [parse_assignment(assignment) for assignment in assignments or []]
    return _carry_on(run, lambda store: retry_failed(store, run, *changes), changes, as_json)


def publish(run: str, /, *, as_json: AsJson = False) -> int:
    """Open pull requests for the accepted patches of a run, as they are. No model is called.

    Parameters
    ----------
    run
        The run's name.
    """
    return _carry_on(run, lambda store: publish_accepted(store, run), [], as_json)


def stop(run: str, /) -> None:
    """Stop all of a run, wherever it is running. `retry` goes on with it.

    Parameters
    ----------
    run
        The run's name.
    """
    count = stop_run(open_store(), run)
    said = f"is stopping, with {count} unfinished" if count else "has ended already"
    print(f"Run {run} {said}.", file=sys.stderr)


def drive_fleet(
    server: PrefectServer,
    layers: Sequence[Document],
    *,
    run: str | None,
    in_place: bool,
    as_json: bool,
) -> int:
    if in_place:
        raise BadInput("--in-place works on one checkout, and this job is a fleet: leave it out.")
    job = narrowed(layers)
    record = begin_run(open_store(), job, new_run_name(job) if run is None else run)
    return _work_here(server, record, layers, as_json)


def _carry_on(
    run: str, next_round: Callable[[Store], RunRecord], changes: Sequence[Document], as_json: bool
) -> int:
    """A run that began on workers goes on there, where its credentials are."""
    store = open_store()
    is_deployed = load_run(store, run).deployment
    with prefect_server() as server:
        if is_deployed and isinstance(server, ConfiguredServer):
            from nightloom.cli.workers import carry_on_deployed

            server.wait_until_ready()
            return carry_on_deployed(next_round(store), as_json=as_json)
        return _work_here(server, next_round(store), [home_config(), *changes], as_json)


def _work_here(
    server: PrefectServer, record: RunRecord, layers: Sequence[Document], as_json: bool
) -> int:
    from nightloom.flows.fleet import run_prepared

    store, signal = open_store(), StopSignal()
    with opened_job(store, record.job, *layers) as job:
        fleet = Coordinator(store, record, job, signal)
        server.wait_until_ready()
        with signal.on_termination(), live_run(fleet):
            result = run_prepared(fleet)
    print_run(result, as_json=as_json)
    return result.exit_code
