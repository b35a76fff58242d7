"""The demo's job, and the replies that stand in for a model."""

import shutil
from importlib.resources import files
from pathlib import Path

from nightloom.records import Json
from nightloom.scripted import ScriptedModel, ScriptedProvider, Step, bash, call, say
from nightloom.workspace.git import Git

# Windows this small make a short job outgrow one model and then the other.
WINDOWS = {"small": 12_000, "large": 32_000}
PRICES = {
    "small": {"input": 1, "cacheRead": 0.1, "output": 5},
    "large": {"input": 3, "cacheRead": 0.3, "output": 15},
}
SUMMARY = (
    "(Scripted summary.) utcnow() is called in invoices.py and reminders.py. "
    "Every ledger read so far has times with an offset, so aware datetimes are safe."
)


def scripted_provider() -> ScriptedProvider:
    models = {name: ScriptedModel(window=window) for name, window in WINDOWS.items()}
    return ScriptedProvider(_script(), models=models, aside=SUMMARY)


def job_settings(repo: Path, provider: ScriptedProvider, key_variable: str) -> Json:
    small = {"contextPromotionTarget": "scripted/large", "price": PRICES["small"]}
    large = {"price": PRICES["large"], "vision": True}
    return {
        "name": "drop-utcnow",
        "task": "Replace datetime.utcnow() with timezone-aware calls.",
        "repos": [str(repo)],
        "verify": "! git grep -q utcnow",
        "keepGreen": "python3 -m unittest -q",
        "model": "scripted/small",
        "providers": {
            "scripted": {"api": "anthropic", "baseUrl": provider.url, "apiKeyEnv": key_variable}
        },
        "models": {
            "scripted/small": small | {"contextWindow": WINDOWS["small"]},
            "scripted/large": large | {"contextWindow": WINDOWS["large"]},
        },
        "fold": {"enabled": False},
    }


def make_sample(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for file in files("nightloom.demo").joinpath("sample").iterdir():
        (folder / file.name.removesuffix(".txt")).write_bytes(file.read_bytes())
    git = Git.isolated(folder)
    git.run("init", "-q", "-b", "main")
    git.run("add", "-A")
    git.run("-c", "user.name=Demo", "-c", "user.email=demo@example.com", "commit", "-qm", "Start")


def _script() -> list[Step]:
    def edit(path: str, old: str, new: str) -> Step:
        return call("edit", path=path, old=old, new=new)

    return [
        bash("git grep -n utcnow", text="I am a script, not a model. All else here is real."),
        *(bash(f"python3 ledger.py {month}") for month in range(1, 25)),
        edit("invoices.py", "datetime, timedelta", "datetime, timedelta, timezone"),
        edit("invoices.py", "datetime.utcnow()", "datetime.now(timezone.utc)"),
        say("(Scripted.) Done, I think."),
        edit("reminders.py", "import datetime", "import datetime, timezone"),
        edit("reminders.py", "datetime.utcnow()", "datetime.now(timezone.utc)"),
        say("(Scripted.) The checks found the call that I missed. Both now use aware times."),
    ]
