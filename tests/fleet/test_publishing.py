import json

from nightloom.cli import fleet
from nightloom.fleet.rounds import publish_accepted, stop_run
from nightloom.scripted import call, say
from tests.support.forges import GitHubStandIn
from tests.support.repos import make_repo

SCRIPT = [call("edit", path="app.py", old="1", new="2"), say("Done.")]


def test_only_accepted_patches_are_published_and_no_model_is_asked(
    run, cli, home, tmp_path, job_file, monkeypatch
):
    with GitHubStandIn(tmp_path / "forge") as forge:
        entry = {"url": forge.url, "kind": "github", "tokenEnv": "PUSHER"}
        (home / "config.yml").write_text(json.dumps({"forges": [entry]}))
        monkeypatch.setenv("PUSHER", forge.token)
        url = forge.create_repository(make_repo(tmp_path / "web", {"app.py": "RATE = 1\n"}))
        other = str(make_repo(tmp_path / "other", {"app.py": "RATE = 1\n"}))
        settings = {"name": "rate", "repos": [url, other]}
        done = run(SCRIPT, overrides={"other": {"limits": {"turns": 1}}}, **settings)
        assert (forge.pulls, len(done.requests)) == ([], 3)

        def stopped_at_once(store, run):
            record = publish_accepted(store, run)
            stop_run(store, run)
            return record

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
