"""Many repositories in one process, on the embedded server."""

import json
import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import psutil

from benchmarks.bench import NIGHTLOOM, Bench, Row, scripted
from nightloom.scripted import Step, bash, call, say
from tests.support.repos import make_repo

TURNS, PARALLEL, LATENCY_SECONDS = 20, 40, 1
RECORDED_TURN_TASKS = (
    "select count(*) from task_run where name like 'turn %' and state_type = 'COMPLETED'"
)


def in_one_process(bench: Bench) -> Iterator[Row]:
    for count in (20, 200):
        repos = (make_repo(bench.new_path("repo"), {"app.py": "RATE = 0\n"}) for _ in range(count))
        (listed := bench.new_path("repos")).write_text("\n".join(map(str, repos)))
        job = bench.job(
            repos=listed, verify="grep -q 6 app.py", rollout={"parallel": PARALLEL, "canary": 0}
        )
        environment = bench.environment()
        with scripted(_script()) as provider, _memory_of_children() as samples:
            done = bench.run(
                [*NIGHTLOOM, "run", "--job", job, "--json"], environment | provider.environment
            )
        sessions = json.loads(done.output)["sessions"]
        with closing(
            sqlite3.connect(Path(environment["HOME"], ".nightloom/prefect/prefect.db"))
        ) as database:
            (recorded,) = database.execute(RECORDED_TURN_TASKS).fetchone()
        yield {
            "Repositories": count,
            "Verified": sum(session["outcome"] == "verified" for session in sessions),
            "Turns a second": sum(session["turns"] for session in sessions) / done.seconds,
            "Turn tasks recorded": f"{recorded:,} of {count * (3 * TURNS - 1):,}",
            "Peak MB": done.peak_mb,
            "With server and sandboxes, MB": max(samples) >> 20,
        }


def _script() -> list[Step]:
    def turn(number: int) -> Step:
        rate = number // 3
        chosen = [
            call("read", path="app.py"),
            call("edit", path="app.py", old=f"= {rate}", new=f"= {rate + 1}"),
            bash("grep -n RATE app.py"),
        ][number % 3]
        return Step(calls=chosen.calls, seconds=LATENCY_SECONDS)

    return [*map(turn, range(TURNS - 1)), say("Done.", seconds=LATENCY_SECONDS)]


@contextmanager
def _memory_of_children() -> Iterator[list[int]]:
    """Proportional set sizes, so that pages shared between processes count once."""
    samples, done = [0], threading.Event()

    def sample() -> None:
        while not done.wait(5):
            samples.append(0)
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    if not _borrows_the_agents_memory(child):
                        samples[-1] += child.memory_full_info().pss

    threading.Thread(target=sample, daemon=True).start()
    try:
        yield samples
    finally:
        done.set()


def _borrows_the_agents_memory(process: psutil.Process) -> bool:
    """Between vfork and exec, a child reports all of its parent's memory as its own."""
    command = process.cmdline()
    return tuple(command[: len(NIGHTLOOM)]) == NIGHTLOOM and process.ppid() != os.getpid()
