"""The commands that people wait for at a terminal."""

from collections.abc import Iterator
from itertools import product
from pathlib import Path

from benchmarks.bench import NIGHTLOOM, Bench, Row, scripted
from benchmarks.workload import make_script
from nightloom.session.keys import SessionKeys
from nightloom.session.status import Status


def looking_at_sessions(bench: Bench) -> Iterator[Row]:
    for store, turns in product(("folder", "MinIO"), (1, 300, 3000)):
        with scripted(make_script(bench.repo, turns, bench.seed)) as provider:
            environment = bench.environment(store) | provider.environment
            bench.run([*NIGHTLOOM, "run", "--job", bench.job(), "--session", "s"], environment)
            row: Row = {"Store": store, "Turns": turns}
            for words in (["--help"], ["list"], ["show", "s"], ["diff", "s"], ["report", "s"]):
                row[f"`{words[0]}`, s"] = bench.median_seconds([*NIGHTLOOM, *words], environment)
            asked = len(provider.requests)
            done = bench.run([*NIGHTLOOM, "resume", "s", "--say", "Look again."], environment)
        yield row | {
            "`resume` to its first request, s": provider.requests[asked].arrived - done.started
        }


def listing(bench: Bench) -> Iterator[Row]:
    for count in (1000, 10_000):
        environment = bench.environment()
        for number in range(count):
            status = Status(session=f"s{number}", title="Review", repo="/repos/billing", turns=20)
            path = Path(environment["HOME"], ".nightloom/store", SessionKeys(status.session).status)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(status.model_dump_json())
        yield {
            "Sessions": count,
            "`list`, s": bench.median_seconds([*NIGHTLOOM, "list"], environment),
            "`list --limit 0`, s": bench.median_seconds(
                [*NIGHTLOOM, "list", "--limit=0"], environment
            ),
        }
