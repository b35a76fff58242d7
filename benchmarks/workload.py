"""A repository of real source, and scripted work on it."""

import random
import shutil
import sysconfig
from pathlib import Path

from nightloom.scripted import Step, bash, call, say
from tests.support.repos import make_repo

PACKAGES = (
    "asyncio",
    "email",
    "http",
    "importlib",
    "logging",
    "multiprocessing",
    "unittest",
    "xml",
)


def make_repository(folder: Path, seed: int) -> Path:
    """Five packages of the running Python's standard library."""
    stdlib = Path(sysconfig.get_path("stdlib"))
    for package in random.Random(seed).sample(PACKAGES, 5):
        skipped = shutil.ignore_patterns("__pycache__", "test")
        shutil.copytree(stdlib / package, folder / "lib" / package, ignore=skipped)
    return make_repo(folder, {})


def make_script(repo: Path, turns: int, seed: int, seconds: float = 0) -> list[Step]:
    """Of any ten turns in a row, four read, three search, one looks at git and two change a file.

    So the first and the last turns of a session can be compared.
    """
    chance = random.Random(seed)
    kinds = chance.sample(["read", "search", "git", "edit", "write"], 10, counts=[4, 3, 1, 1, 1])
    files = [
        p.relative_to(repo) for p in sorted(repo.glob("lib/**/*.py")) if p.stat().st_size > 9000
    ]

    def step(turn: int) -> Step:
        file, line = chance.choice(files), chance.randrange(1, 100)
        word = chance.choice(["raise", "import", "class", "return", "except", "lambda"])
        chosen = {
            "read": call("read", path=str(file), offset=line, limit=chance.randrange(40, 200)),
            "search": bash(f"git grep -n {word} -- {file.parent} | tail -n +{line} | head -40"),
            "git": bash(f"git diff --stat | tail -{line}"),
            "edit": bash(f"sed -i '{line}s/$/  # reviewed {turn}/' {file}"),
            "write": call("write", path=f"notes/{turn}.md", content=f"Reviewed {file}.\n" * line),
        }[kinds[turn % len(kinds)]]
        return Step(f"Next, {file}.", chosen.calls, seconds=seconds)

    return [*map(step, range(turns - 1)), say("All reviewed.", seconds=seconds)]
