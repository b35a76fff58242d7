"""Usage: uv run python -m benchmarks [NAME ...]. Prints Markdown tables."""

import argparse
import os
import platform
from pathlib import Path

from benchmarks import commands, extremes, features, fleet, peers, turns
from benchmarks.bench import Bench, Row

BENCHMARKS = {
    "turns": turns.through_every_interface,
    "start": turns.start_up,
    "long": turns.long_sessions,
    "commands": commands.looking_at_sessions,
    "listing": commands.listing,
    "checkpoints": extremes.checkpoints,
    "output": extremes.huge_output,
    "features": features.gaps,
    "fleet": fleet.in_one_process,
    "frames": peers.frames,
    "peers": peers.side_by_side,
    "flat": peers.flatness,
}


def table(rows: list[Row]) -> str:
    columns = list(dict.fromkeys(column for row in rows for column in row))
    cells = [[_cell(row.get(column, "")) for column in columns] for row in rows]
    lines = [columns, ["---"] * len(columns), *cells]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if value >= 100 else f"{value:.{1 if value >= 10 else 2}f}"
    return f"{value:,}" if type(value) is int else str(value)


def _folder(text: str) -> Path:
    return Path(text).resolve()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--seed", type=int, default=1, help="picks the source files and commands")
    parser.add_argument("--peers", type=_folder, help="a folder with the peers installed in it")
    parser.add_argument("--referee", type=_folder, help="the folder of the referee's compare.py")
    options = parser.parse_args()
    if unknown := set(options.names) - BENCHMARKS.keys():
        parser.error(f"there is no benchmark {unknown.pop()}")
    print(f"{os.cpu_count()} cores, {platform.platform()}, Python {platform.python_version()}")
    for name in options.names or BENCHMARKS:
        with Bench(options.seed, options.peers, options.referee) as bench:
            rows = list(BENCHMARKS[name](bench))
        print(
            f"\n## {name}\n\n{table(rows) if rows else 'Needs --peers and --referee.'}", flush=True
        )


main()
