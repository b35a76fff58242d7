"""The cost of a turn, and of getting to the first one."""

import json
import statistics
import sys
from collections.abc import Callable, Iterator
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

bare = flow(lambda: first(), name="bare")
if __name__ == "__main__":
    bare()
"""
TRIGGER_BARE_FLOW = """
from prefect import get_client
from prefect.deployments import run_deployment

with get_client(sync_client=True) as client:
    deployment = client.create_deployment(
        client.create_flow_from_name("bare"),
        "bare",
        entrypoint="bare.bare",
        pull_steps=[],
        work_pool_name="nightloom",
    )
run = run_deployment(deployment, poll_interval=0.25)
assert run.state.is_completed(), run.state
print(run.start_time.timestamp())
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
    def to_first_request(interface: str, environment: Environment) -> float:
        with scripted([say("Nothing to do.")]) as provider:
            done = INTERFACES[interface](bench, bench.job(), environment | provider.environment)
        return provider.requests[0].arrived - done.started

    def to_printed_time(program: str) -> float:
        done = bench.run([sys.executable, "-c", program], served)
        return float(done.output) - done.started

    def to_bare_deployment() -> float:
        with bench.worker(served | {"PYTHONPATH": str(bench.folder)}):
            return to_printed_time(TRIGGER_BARE_FLOW)

    (bench.folder / "bare.py").write_text(BARE_FLOW)
    warm, served = bench.environment(), bench.environment(with_server=True)
    to_first_request("CLI", warm)
    embedded = {
        "Embedded server, new home": lambda: to_first_request("CLI", bench.environment()),
        "Embedded server, used home": lambda: to_first_request("CLI", warm),
    }
    on_a_server = {
        "Server running": lambda: to_first_request("CLI", served),
        "Server running, a bare flow's first task": lambda: to_printed_time(BARE_FLOW),
    }
    deployments = {
        "Deployment": lambda: to_first_request("deployment", served),
        "Deployment, a bare flow's start": to_bare_deployment,
    }
    yield from _medians(embedded, 5)
    yield from _medians(on_a_server, 9)
    yield from _medians(deployments, 3)


def _medians(cases: dict[str, Callable[[], float]], repeats: int) -> Iterator[Row]:
    """The cases take turns, so that a slow spell of the machine falls on all alike."""
    rounds = [{case: measure() for case, measure in cases.items()} for _ in range(repeats)]
    for case in cases:
        yield {"Case": case, "Seconds": statistics.median(each[case] for each in rounds)}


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
