"""The cost of a turn, and of getting to the first one."""

import json
import statistics
import sys
from collections.abc import Iterator
from itertools import product
from pathlib import Path

from benchmarks.bench import MODEL, NIGHTLOOM, Bench, Environment, Finished, Row, gap_ms, scripted
from benchmarks.workload import make_script
from nightloom.scripted import say

FROM_PYTHON = """
import sys
from nightloom.flows import load_job, run_job
sys.exit(run_job(load_job(sys.argv[1])).exit_code)
"""
BARE_FLOW = """
import time
from prefect import flow, task

@task
def first():
    print(time.time())

flow(lambda: first(), name="bare")()
"""


def _cli(bench: Bench, job: Path, environment: Environment) -> Finished:
    return bench.run([*NIGHTLOOM, "run", "--job", job, "--json"], environment)


def _python(bench: Bench, job: Path, environment: Environment) -> Finished:
    return bench.run([sys.executable, "-c", FROM_PYTHON, job], environment)


def _deployment(bench: Bench, job: Path, environment: Environment) -> Finished:
    bench.run([*NIGHTLOOM, "deploy", "--job", job], environment)
    with bench.worker(environment):
        return bench.run([*NIGHTLOOM, "trigger", "--job", job, "--wait"], environment)


INTERFACES = {"CLI": _cli, "Python": _python, "deployment": _deployment}


def through_every_interface(bench: Bench) -> Iterator[Row]:
    for interface, store, turns in product(INTERFACES, ("folder", "MinIO"), (30, 300)):
        environment = bench.environment(store, with_server=interface == "deployment")
        with scripted(make_script(bench.repo, turns, bench.seed)) as provider:
            done = INTERFACES[interface](bench, bench.job(), environment | provider.environment)
        yield {
            "Interface": interface,
            "Store": store,
            "Turns": len(provider.requests),
            "First request, s": provider.requests[0].arrived - done.started,
            "Gap, ms": gap_ms(provider),
            "After the last reply, s": done.started + done.seconds - provider.requests[-1].arrived,
        }


def start_up(bench: Bench) -> Iterator[Row]:
    def to_first_request(environment: Environment) -> float:
        with scripted([say("Nothing to do.")]) as provider:
            done = _cli(bench, bench.job(), environment | provider.environment)
        return provider.requests[0].arrived - done.started

    def to_first_task(environment: Environment) -> float:
        done = bench.run([sys.executable, "-c", BARE_FLOW], environment)
        return float(done.output) - done.started

    warm, served = bench.environment(), bench.environment(with_server=True)
    to_first_request(warm)
    for case, measure in {
        "Embedded server, new home": lambda: to_first_request(bench.environment()),
        "Embedded server, used home": lambda: to_first_request(warm),
        "Server running": lambda: to_first_request(served),
        "Server running, a bare flow's first task": lambda: to_first_task(served),
    }.items():
        yield {"Case": case, "Seconds": statistics.median(measure() for _ in range(5))}


def long_sessions(bench: Bench) -> Iterator[Row]:
    cases = [
        (300, 200_000, True),
        (3000, 200_000, True),
        (3000, 32_000, True),
        (3000, 32_000, False),
    ]
    for turns, window, vision in cases:
        environment, model = bench.environment(), {"contextWindow": window, "vision": vision}
        script = make_script(bench.repo, turns, bench.seed)
        with scripted(script, window=window, vision=vision) as provider:
            done = _cli(bench, bench.job(models={MODEL: model}), environment | provider.environment)
        result, stored = json.loads(done.output), Path(environment["HOME"], ".nightloom/store")
        shown = bench.run([*NIGHTLOOM, "show", result["session"], "--view", "full"], environment)
        patch = bench.run([*NIGHTLOOM, "diff", result["session"]], environment)
        stored_bytes = sum(path.stat().st_size for path in stored.rglob("*") if path.is_file())
        yield {
            "Turns": result["turns"],
            "Window": window,
            "Vision": "yes" if vision else "no",
            "Compactions": len(result["compactions"]),
            "Rejected": len(provider.rejections),
            "Gap, first 20, ms": gap_ms(provider, slice(20)),
            "Gap, last 20, ms": gap_ms(provider, slice(-20, None)),
            "Peak MB": done.peak_mb,
            "Stored MB": stored_bytes / 1e6,
            "Over transcript and patch": stored_bytes / len((shown.output + patch.output).encode()),
        }
