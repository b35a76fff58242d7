import json
from pathlib import Path

import pytest

from nightloom.cli import fleet
from nightloom.fleet.rounds import publish_accepted, stop_run
from nightloom.scripted import call, say
from nightloom.store import open_store
from tests.support.forges import GitHubStandIn
from tests.support.repos import make_repo

SCRIPT = [call("edit", path="app.py", old="1", new="2"), say("Done.")]


@pytest.fixture
def forge(home, tmp_path, monkeypatch):
    with GitHubStandIn(tmp_path / "forge") as forge:
        entry = {"url": forge.url, "kind": "github", "tokenEnv": "PUSHER"}
        (home / "config.yml").write_text(json.dumps({"forges": [entry]}))
        monkeypatch.setenv("PUSHER", forge.token)
        yield forge


def stopped_at_once(store, run):
    record = publish_accepted(store, run)
    stop_run(store, run)
    return record


def test_only_accepted_patches_are_published_and_no_model_is_asked(
    run, cli, forge, tmp_path, job_file, monkeypatch
):
    url = forge.create_repository(make_repo(tmp_path / "web", {"app.py": "RATE = 1\n"}))
    other = str(make_repo(tmp_path / "other", {"app.py": "RATE = 1\n"}))
    settings = {"name": "rate", "repos": [url, other]}
    done = run(SCRIPT, overrides={"other": {"limits": {"turns": 1}}}, **settings)
    assert (forge.pulls, len(done.requests)) == ([], 3)

    with monkeypatch.context() as patch:
        patch.setattr(fleet, "publish_accepted", stopped_at_once)
        stopped = cli("publish", done.json["run"], "--json").json["sessions"][0]
    assert (stopped["outcome"], stopped["filesChanged"]) == ("cancelled", ["app.py"])
    assert "not published" in stopped["message"] and "nightloom publish" in stopped["message"]

    monkeypatch.delenv("PUSHER")
    refused = cli("publish", done.json["run"], "--json")
    assert refused.json["sessions"][0]["outcome"] == "bad-input"
    monkeypatch.setenv("PUSHER", forge.token)
    for _ in range(2):
        published, cut_short = cli("publish", done.json["run"], "--json").json["sessions"]
        assert (published["outcome"], cut_short["outcome"]) == ("unverified", "limit")
        assert published["pullRequest"] and (len(forge.pulls), len(done.requests)) == (1, 3)

    nightly = job_file(name="rate", repos=url, publish={"pullRequest": True})
    assert cli("plan", "--job", nightly, "--json").json["repos"][0]["outcome"] == "already-open"


@pytest.fixture
def reviewed(run, forge, repos):
    """A run that has left a patch for each of these repositories, and published none."""

    def leave(*names, **settings):
        urls = [forge.create_repository(Path(path), Path(path).name) for path in repos(*names)]
        return run(SCRIPT, "--session=r", name="rate", repos=urls, **settings)

    return leave


def test_a_retry_after_a_stopped_publish_publishes_the_patches_as_they_are(
    reviewed, forge, cli, monkeypatch
):
    done = reviewed("web", "api", overrides={"api": {"limits": {"turns": 1}}})
    monkeypatch.setattr(fleet, "publish_accepted", stopped_at_once)
    assert cli("publish", "r").code == 130

    again = cli("retry", "r", "--json", "--set=overrides.api.limits.turns=5", "--set=verify=true")
    web, api = again.json["sessions"]
    assert (web["outcome"], web["checks"], bool(web["pullRequest"])) == ("unverified", [], True)
    assert (api["outcome"], api["pullRequest"]) == ("verified", None), "nobody has reviewed it"
    assert (again.code, len(forge.pulls), len(done.requests)) == (0, 1, 4)


@pytest.mark.services
def test_publishing_goes_on_after_a_kill_and_past_repositories_that_halted_it(reviewed, forge, cli):
    reviewed("a", "b", rollout={"parallel": 1, "haltAfterSameFailure": 1})
    publish_accepted(open_store(), "r")  # All that a process killed at once leaves behind.
    forge.read_only = {"a"}
    assert (cli("publish", "r").code, forge.pulls) == (4, [])
    assert (cli("publish", "r").code, [pull.repo for pull in forge.pulls]) == (4, ["acme/b"])
