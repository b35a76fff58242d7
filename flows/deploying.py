"""Registering a job's flows with a Prefect server. Each step is safe to repeat."""

from collections.abc import Iterator
from contextlib import suppress
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

import yaml
from prefect import Flow, get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate, WorkPoolCreate
from prefect.client.schemas.schedules import CronSchedule
from prefect.events.schemas.automations import AutomationCore
from prefect.exceptions import ObjectAlreadyExists, ObjectNotFound
from prefect.workers.process import ProcessWorker
from pydantic import ValidationError

from nightloom.config.fleet import Schedule
from nightloom.config.job import Job
from nightloom.errors import BadInput
from nightloom.fleet.jobs import save_deployed_job
from nightloom.fleet.repositories import listed_repositories
from nightloom.fleet.rounds import require_task
from nightloom.flows.ci_fix import ci_fix_flow
from nightloom.flows.fleet import fleet_flow
from nightloom.flows.session import session_flow
from nightloom.store import open_store, require_exclusive_creation

TAG = "nightloom-deployed"
# The automation that notices a dead worker waits for three of these.
HEARTBEAT_SECONDS = 30


def deploy_job(name: str, job: Job, pool: str, *, is_fixer: bool) -> Iterator[str]:
    """Yields a line for each thing done."""
    store, cron = open_store(), _cron(job.schedule)
    if not is_fixer:
        require_task(job)
    elif cron:
        raise BadInput("A job with `fix` runs when CI fails, not on a `schedule`: keep only one.")
    _require_no_login(job)
    require_exclusive_creation(store)
    save_deployed_job(store, name, job)
    yield f"Stored the job in {store.location}, which the workers must be able to reach."
    with get_client(sync_client=True) as client:
        _ensure_pool(client, pool)
        deployer = _Deployer(client, name, pool, store.location)
        if is_fixer:
            yield deployer.register(ci_fix_flow, {"job": name}, limit=job.rollout.parallel)
        else:
            yield deployer.register(session_flow)
            # A run that is due while the last one is still going waits for it.
            yield deployer.register(fleet_flow, {"job": name}, cron, limit=1)
        _ensure_automations(client)
    yield "A crashed run is resumed, three times at most."
    yield f"Start workers with: prefect worker start --pool {pool}"


class _Deployer:
    def __init__(self, client: SyncPrefectClient, name: str, pool: str, store: str) -> None:
        self._client, self._name, self._pool = client, name, pool
        self._env = {
            "NIGHTLOOM_STORE": store,
            "PREFECT_FLOWS_HEARTBEAT_FREQUENCY": str(HEARTBEAT_SECONDS),
        }

    def register(
        self,
        flow: Flow[..., Any],
        parameters: dict[str, Any] | None = None,
        cron: CronSchedule | None = None,
        limit: int | None = None,
    ) -> str:
        """A pause, and job variables that were set on the dashboard, are kept."""
        full_name, variables, is_paused, is_active = f"{flow.name}/{self._name}", {}, False, True
        with suppress(ObjectNotFound):
            before = self._client.read_deployment_by_name(full_name)
            variables, is_paused = before.job_variables, before.paused
            is_active = all(schedule.active for schedule in before.schedules)
        self._client.create_deployment(
            self._client.create_flow_from_name(flow.name),
            self._name,
            entrypoint=f"{flow.fn.__module__}.{flow.fn.__name__}",
            pull_steps=[],
            work_pool_name=self._pool,
            job_variables=variables | {"env": variables.get("env", {}) | self._env},
            parameters=parameters,
            parameter_openapi_schema=flow.parameters.model_dump_for_openapi(),
            schedules=[DeploymentScheduleCreate(schedule=cron, active=is_active)] if cron else [],
            paused=is_paused,
            concurrency_limit=limit,
            description=flow.description,
            tags=[TAG, f"job:{self._name}"],
        )
        when = f", at {cron.cron} ({cron.timezone})" if cron else ""
        return f"Deployed {full_name}{when}{', paused' if is_paused or not is_active else ''}."


def _cron(schedule: Schedule) -> CronSchedule | None:
    if schedule.cron is None:
        return None
    try:
        return CronSchedule(cron=schedule.cron, timezone=schedule.timezone)
    except ValidationError as error:
        key = error.errors()[0]["loc"][0]
        example = "`0 1 * * *`" if key == "cron" else "Europe/Berlin"
        raise BadInput(f"`schedule.{key}` is not valid: write it like {example}.") from None


def _require_no_login(job: Job) -> None:
    for repo in listed_repositories(job):
        with suppress(ValueError):
            if repo.startswith("http") and "@" in urlsplit(repo).netloc:
                raise BadInput(
                    "A repository's URL holds a login, which is never stored and so would not "
                    "reach the workers: take it out, and give them the forge's token instead."
                )


def _ensure_pool(client: SyncPrefectClient, pool: str) -> None:
    template = ProcessWorker.get_default_base_job_template()
    try:
        new = WorkPoolCreate(name=pool, type="process", base_job_template=template)
    except ValidationError:
        raise BadInput(f"{pool!r} cannot name a work pool: use letters and dashes.") from None
    with suppress(ObjectAlreadyExists):
        client.create_work_pool(new)


def _ensure_automations(client: SyncPrefectClient) -> None:
    text = files("nightloom.fleet").joinpath("automations.yaml").read_text(encoding="utf-8")
    for automation in map(AutomationCore.model_validate, yaml.safe_load(text)["automations"]):
        # One that exists is left alone: it may have been tuned, and is watching runs.
        if not client.read_automations_by_name(automation.name):
            client.create_automation(automation)
