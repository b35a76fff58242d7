"""What Prefect has recorded."""

from prefect import get_client
from prefect.client.schemas.filters import FlowRunFilter, TaskRunFilter
from prefect.client.schemas.sorting import FlowRunSort

from tests.support.runs import wait_for


def flow_runs_of(session):
    """The latest first."""
    with get_client(sync_client=True) as client:
        runs = client.read_flow_runs(sort=FlowRunSort.START_TIME_DESC)
    return [run for run in runs if run.parameters.get("session") == session]


def flow_run_of(session):
    return flow_runs_of(session)[0]


def task_runs_of(session, count):
    """Its task runs, once at least `count` are recorded and all have ended."""
    of_run = FlowRunFilter(id={"any_": [flow_run_of(session).id]})

    def ended():
        with get_client(sync_client=True) as client:
            runs = client.read_task_runs(flow_run_filter=of_run, task_run_filter=TaskRunFilter())
        return len(runs) >= count and all(run.state.is_final() for run in runs) and runs

    return wait_for(ended)
