"""A commit whose CI failed: the deployed flow that repairs its pull request."""

import tempfile
from pathlib import Path
from typing import Any

from prefect import State, flow

from nightloom.agent.ending import finish_from
from nightloom.config.document import Document
from nightloom.config.loading import home_config, settings_of
from nightloom.errors import NightloomError
from nightloom.fleet.jobs import deployed_job, opened_job
from nightloom.flows.session import session_flow
from nightloom.forge.uploads import download
from nightloom.publishing.triage import begin_fix
from nightloom.session.log import SessionLog
from nightloom.session.result import Result, result_of
from nightloom.store import open_store
from nightloom.tasks.watching import closing_state


@flow(
    name="nightloom-ci-fix", flow_run_name="{job} · {commit:.12}", persist_result=False, retries=0
)
def ci_fix_flow(
    job: str, commit: str, repo: str | None = None, logs: list[str] | None = None
) -> State[Any]:
    """`job` is a deployed job's name, and `logs` are keys in the store. It is safe to repeat."""
    try:
        begun = _begin(job, commit, repo, logs or [])
    except NightloomError as error:
        finish = finish_from(error)
        begun = Result(outcome=finish.outcome, message=finish.message)
    if isinstance(begun, SessionLog):
        session_flow(begun.session, return_state=True)
        begun.catch_up()
        begun = result_of(begun)
    return closing_state(begun.outcome, begun.message, begun)


def _begin(job: str, commit: str, repo: str | None, logs: list[str]) -> SessionLog | Result:
    store = open_store()
    with (
        opened_job(store, deployed_job(store, job)) as deployed,
        tempfile.TemporaryDirectory(prefix="nightloom-") as folder,
    ):
        attach = [*deployed.attach, *(str(download(store, key, Path(folder))) for key in logs)]
        given = {"attach": attach} | ({"repos": [repo]} if repo else {})
        settings = {key: value for key, value in settings_of(deployed).values.items() if value}
        requests = [Document(f"job {job}", settings), Document("the trigger", given)]
        return begin_fix(store, home_config(), requests, commit)
