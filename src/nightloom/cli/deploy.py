"""`deploy`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx

from nightloom.cli.options import Assignments
from nightloom.config.job import Job
from nightloom.config.loading import home_config, job_from, parse_assignment, read_settings
from nightloom.embedded import PrefectServer, prefect_server
from nightloom.embedded.configured import configured_url
from nightloom.errors import BadInput, NightloomError


def deploy(*, job: Path, pool: str = "nightloom", assignments: Assignments = None) -> None:
    """Put a job on a Prefect server, with its schedule. Repeat it to apply changes.

    Parameters
    ----------
    job
        A job file with a `name`.
    pool
        The work pool. One that does not exist is created as a process pool.
    """
    name, whole, is_fixer = named_job(job, assignments)
    with server_with_workers("deploy"):
        from nightloom.flows.deploying import deploy_job

        for line in deploy_job(name, whole, pool, is_fixer=is_fixer):
            print(line)


def named_job(file: Path, assignments: Assignments = None) -> tuple[str, Job, bool]:
    """Also says whether the file, by having `fix`, is for CI fixes and not for a fleet."""
    own = read_settings(file)
    job = job_from([home_config(), own, *map(parse_assignment, assignments or [])])
    if not job.name:
        raise BadInput(f"{file} has no `name`, which names its deployment: add one.")
    return job.name, job, "fix" in own.values


@contextmanager
def server_with_workers(command: str) -> Iterator[PrefectServer]:
    if not configured_url():
        raise BadInput(
            f"`{command}` needs a Prefect server, as the embedded one schedules nothing: "
            "set PREFECT_API_URL, for example after `prefect server start`."
        )
    with prefect_server() as server:
        server.wait_until_ready()
        try:
            yield server
        except httpx.HTTPError as error:
            cause = " ".join(str(error).split())
            raise NightloomError(f"The Prefect server failed ({cause}): try again.") from error
