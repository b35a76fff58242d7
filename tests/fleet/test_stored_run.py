"""A run and the local memory that 0.1.0 stored open in this release. The files must never change.

In that run `billing` was verified, and the provider failed after `web` had been edited.
"""

import shutil
from pathlib import Path

import pytest

from nightloom.scripted import say
from tests.support.repos import git

STORED = Path(__file__).with_name("stored-by-0.1.0")
LESSON = "A scripted summary"


@pytest.fixture
def stored_run(home, tmp_path):
    """A run's repositories cannot be changed, so the copy names where they are now."""
    store = shutil.copytree(STORED / "store", home / "store")
    for file in store.rglob("*.json"):
        file.write_bytes(file.read_bytes().replace(b"/home/demo", bytes(tmp_path / "repos")))
    for name in ("billing", "web"):
        git(tmp_path, "clone", "-q", STORED / f"{name}.bundle", clone := tmp_path / "repos" / name)
        git(clone, "remote", "set-url", "origin", f"https://example.com/acme/{name}.git")
    (folder,) = (store / "runs").iterdir()
    return folder.name


def test_its_report_has_both_repositories(stored_run, cli):
    page = cli("report", stored_run, "--output", "-").out
    assert "1 verified, 1 error" in page and page.count("RATE = 2") == 2


def test_a_retry_resumes_only_the_one_that_failed(stored_run, prefect_api, play, cli):
    provider = play(lambda request: say("Done."))
    done = cli("retry", stored_run, "--json")
    assert [(each["outcome"], each["turns"]) for each in done.json["sessions"]] == [
        ("verified", 2),
        ("verified", 2),
    ]
    assert [each.last_result.strip() for each in provider.requests if not each.is_aside] == [
        "edited web"
    ]


def test_its_memory_is_rebuilt_and_recalled(stored_run, cli, run, tmp_path):
    billing = str(tmp_path / "repos/billing")
    assert cli("memory", "rebuild", "--repo", billing).code == 0
    assert cli("memory", "stats", "--repo", billing, "--json").json["worked"] == 1
    done = run([say("Done.")], repos=[billing], memory={"backend": "local"})
    assert LESSON in done.requests[0].text
