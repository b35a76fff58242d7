"""Large repositories and large output."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.bench import NIGHTLOOM, Bench, Row, gap_ms, scripted
from nightloom.scripted import bash, say
from tests.support.repos import make_repo


def checkpoints(bench: Bench) -> Iterator[Row]:
    for count in (50, 5000, 50_000):
        files = {f"p{number // 100}/m{number}.py": f"VALUE = {number}\n" for number in range(count)}
        job = bench.job(repos=make_repo(bench.new_path("repo"), files))
        row: Row = {"Files": count}
        for latency in (0.3, 0):
            script = [
                bash(f"echo '# {turn}' >> p0/m{turn}.py", seconds=latency) for turn in range(40)
            ]
            environment = bench.environment()
            with scripted([*script, say("Done.")]) as provider:
                bench.run([*NIGHTLOOM, "run", "--job", job], environment | provider.environment)
            row[f"Gap, model takes {latency} s, ms"] = gap_ms(provider)
        entries = Path(environment["HOME"]).glob(".nightloom/store/sessions/*/log/*")
        yield row | {"Stored bytes a turn": sum(path.stat().st_size for path in entries) // 40}


def huge_output(bench: Bench) -> Iterator[Row]:
    for megabytes in (100, 1000):
        command = f"yes 'a line of output from a noisy build' | head -c {megabytes}000000"
        with scripted([bash(command), say("Done.")]) as provider:
            environment = bench.environment() | provider.environment
            done = bench.run([*NIGHTLOOM, "run", "--job", bench.job()], environment)
        yield {"Output, MB": megabytes, "Seconds": gap_ms(provider) / 1000, "Peak MB": done.peak_mb}
