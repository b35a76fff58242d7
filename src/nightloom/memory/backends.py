"""Choosing a backend."""

from collections.abc import Callable
from contextlib import closing

from nightloom.config.job import Job
from nightloom.memory.base import Memory
from nightloom.memory.hindsight.backend import HindsightMemory
from nightloom.memory.local import LocalMemory
from nightloom.store import Store


def open_memory(
    backend: str, job: Job, store: Store, identity: str, note: Callable[[str], None]
) -> Memory:
    if backend == "hindsight":
        return HindsightMemory(store, identity, job.hindsight.in_effect(), note)
    return LocalMemory(store, identity, job.memories.summary_injection_token_limit)


def check_memory(job: Job, store: Store) -> str:
    """Try the job's backend for real. Returns what answered, or raises a `NightloomError`."""
    if job.memory.backend == "off":
        return "off"
    with closing(open_memory(job.memory.backend, job, store, "doctor", lambda _: None)) as memory:
        return memory.check()
