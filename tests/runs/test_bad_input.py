"""Bad input ends in one sentence, with exit code 2, before any spend."""

import pytest

from nightloom.scripted import say
from nightloom.store import open_store
from tests.support.repos import git


@pytest.fixture
def refusal(prefect_api, cli, play, repo, monkeypatch):
    provider = play([say("Done.")])
    monkeypatch.chdir(repo)

    def call(*arguments):
        done = cli(*arguments, "--json")
        assert (done.code, done.outcome, provider.requests) == (2, "bad-input", [])
        assert done.err.count("\n") == 1
        assert open_store().scan("status") == []
        return done.err

    return call


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run"], "There is no task"),
        (["run", "  "], "`task`"),
        (["run", "x", "--model", "anthropic/claude-sonet-4-5"], "claude-sonnet-4-5"),
        (["run", "x", "--repo", "nowhere"], "nowhere"),
        (["run", "x", "--job", "missing.yml"], "Cannot read missing.yml"),
        (["run", "x", "--attach", "missing.log"], "Cannot read missing.log"),
        (["run", "x", "--set", "limit.usd=1"], "did you mean `limits`"),
        (["run", "x", "--context-window", "0"], "--context-window"),
        (["run", "x", "--session", "a/b"], "cannot name a session"),
        (["run", "x", "--set", "name=my job"], "`name`"),
        (["run", "x", "--verfy", "true"], "--verfy"),
        (["resume", "absent"], "There is no session absent"),
        (["show", "absent"], "There is no session absent"),
    ],
)
def test_the_cause_is_named(refusal, arguments, words):
    assert words in refusal(*arguments)


def test_no_key(refusal, monkeypatch):
    for vendor in ("ANTHROPIC", "OPENAI", "GEMINI"):
        monkeypatch.delenv(f"{vendor}_API_KEY")
    assert "ANTHROPIC_API_KEY" in refusal("run", "x")
    assert "OPENAI_API_KEY" in refusal("run", "x", "--model", "openai/gpt-5")


def test_a_folder_that_is_no_repository_or_has_no_commits(refusal, tmp_path):
    (folder := tmp_path / "plain").mkdir()
    assert "not a git repository" in refusal("run", "x", "--repo", folder)
    git(folder, "init", "-q")
    assert "no commits" in refusal("run", "x", "--repo", folder)


def test_a_fault_in_the_config_names_that_file(refusal, home):
    (home / "config.yml").write_text("attempts: 1\nlimits: [\n")
    assert "config.yml, line" in refusal("run", "x")
