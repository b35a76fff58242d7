"""Deleting old sessions and runs on a schedule."""

from itertools import chain

from prefect import flow, get_run_logger
from pydantic import NonNegativeFloat

from nightloom.fleet.upkeep import collect_runs
from nightloom.session.upkeep import collect
from nightloom.store import open_store


@flow(name="nightloom-upkeep", persist_result=False)
def upkeep_flow(days: NonNegativeFloat = 30) -> None:
    """What `nightloom gc` does to the store."""
    store, logger = open_store(), get_run_logger()
    for name, size in chain(collect(store, days), collect_runs(store, days)):
        logger.info("Deleted %s, %d bytes.", name, size)
