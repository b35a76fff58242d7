"""Prefect flows: the order of steps, and nothing else.

The names here are the Python API. Each is imported on first use, so a worker that runs one flow
loads no other.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from nightloom.config.job import Job
    from nightloom.config.loading import load_job
    from nightloom.fleet.record import FleetResult
    from nightloom.flows.job import resume_session, run_fleet, run_job, with_prefect
    from nightloom.outcomes import Outcome
    from nightloom.session.result import Result

__all__ = [
    "FleetResult",
    "Job",
    "Outcome",
    "Result",
    "load_job",
    "resume_session",
    "run_fleet",
    "run_job",
    "with_prefect",
]
_ELSEWHERE = {"Outcome": "nightloom.outcomes", "load_job": "nightloom.config.loading"}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_ELSEWHERE.get(name, "nightloom.flows.job")), name)
