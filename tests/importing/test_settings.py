import json
import re
import shutil
from pathlib import Path

import pytest
import yaml

from nightloom.config.job import Job
from nightloom.config.loading import home_config, job_from, load_job, storable_settings
from nightloom.config.omp import keys
from nightloom.errors import BadInput
from nightloom.providers.catalogue import Catalogue
from nightloom.scripted import say
from tests.support.runs import finish

AGENT = Path(__file__).parent / "files/agent"
KEY = "q7Zp4LmX92vbTk"


@pytest.fixture
def read(tmp_path):
    def settings(text):
        (tmp_path / "omp.yml").write_text(text)
        return storable_settings(load_job(tmp_path / "omp.yml"))

    return settings


@pytest.mark.parametrize(
    ("text", "strategy"),
    [
        ("compaction: {methodOrder: [remote, snapcompact, soft]}", "snapcompact"),
        ("compaction: {methodOrder: [shake, soft]}", "context-full"),
        ("compaction: {methodOrder: [remote]}", "context-full"),
        ("compaction: {methodOrder: []}", "off"),
        ("compaction: {methodOrder: [handoff], strategy: snapcompact}", "handoff"),
        ("compaction: {enabled: false, strategy: handoff}", "off"),
        ("compaction: {enabled: true, strategy: handoff, remoteEnabled: false}", "handoff"),
        ("compaction: {strategy: shake}", "context-full"),
        ("compaction.strategy: handoff", "handoff"),
    ],
)
def test_old_and_new_spellings_choose_the_strategy(read, text, strategy):
    assert read(text) == {"compaction": {"strategy": strategy}}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("theme: {dark: x}\ncompaction: {keepRecentToken: 5}", "line 2.*`keepRecentTokens`"),
        ("tasks: Fix it", "did you mean `task`"),
        ("task:\n  Fix this: now", "put the text in quotes"),
        ("\ncompaction: {methodOrder: [sfot]}", "line 2: `compaction.methodOrder` should hold"),
        ("retry: {maxRetries: many}", "`retry.maxRetries` should be a valid integer"),
        ("defaultThinkingLevel: hard", "should be one of"),
        ("providers: {a: {models: [x]}}", "each with an `id`"),
        ("providers: {a: {models: [{id: b, contextWindw: 5}]}}", "`contextWindow`"),
    ],
)
def test_a_real_mistake_stays_an_error(read, text, words):
    with pytest.raises(BadInput, match=words):
        read(text)


def test_no_setting_of_ours_is_taken_for_one_to_ignore():
    ours = {field.alias: field.annotation for field in Job.model_fields.values()}
    paths = {(key,) for key in ours} | {
        (key, field.alias)
        for key, kind in ours.items()
        for field in getattr(kind, "model_fields", {}).values()
    }

    assert not paths & {*keys.KEYS, *((group,) for group in keys.GROUPS)}


@pytest.mark.parametrize(
    ("key", "variable"),
    [
        ("ACME_API_KEY", "ACME_API_KEY"),
        ("A1B2C3D4E5", "MY_HOST_API_KEY"),
        ("!op", "MY_HOST_API_KEY"),
    ],
)
def test_only_the_name_of_a_variable_is_taken_from_an_api_key(read, key, variable):
    provider = {"my-host": {"apiKey": key}}

    assert read(json.dumps({"providers": provider})) == {
        "providers": {"my-host": {"apiKeyEnv": variable}}
    }


@pytest.mark.services
def test_a_config_that_omp_wrote_works_as_it_is(prefect_api, home, repo, play, spawn):
    shutil.copy(AGENT / "config.yml", home)
    play([say("Done.")])
    flags = ("--model", "anthropic/claude-sonnet-4-5", "--set", "memory.backend=off")
    done = finish(spawn("run", "Look around.", "--repo", repo, "--json", *flags))

    assert done.outcome == "no-change"
    assert done.log.start.job["compaction"] == {"strategy": "handoff", "keepRecentTokens": 12000}
    [warning] = [line for line in done.err.splitlines() if "ignored" in line]
    assert "compaction.thresholdPercent" in warning and "tools.approvalMode" in warning


def test_importing_a_folder_adds_to_the_config_and_copies_no_key(cli, home):
    (home / "config.yml").write_text("# Mine.\ncompaction:\n  keepRecentTokens: 500  # Short.\n")
    done = cli("import", AGENT.parent, "--json")

    text, job = (home / "config.yml").read_text(), job_from([home_config()])
    assert "# Mine." in text and "# Short." in text and KEY not in text + done.out + done.err
    assert done.json["kept"] == ["compaction.keepRecentTokens"]
    assert "providers.ref.apiKey (put the key in REF_API_KEY)" in done.json["ignored"]
    assert (job.compaction.strategy, job.compaction.keep_recent_tokens) == ("handoff", 500)
    assert (job.thinking, job.retry.attempts, job.memory.backend) == ("high", 5, "local")
    catalogue = Catalogue(job)
    model = catalogue.resolve(catalogue.default_name())
    assert (model.api, model.key_variable, model.price.output) == ("anthropic", "REF_API_KEY", 15)
    assert catalogue.resolve(job.model_roles.smol).api == "gemini"
    again = cli("import", AGENT, "--json").json
    assert again["added"] == [] and (home / "config.yml").read_text() == text


def test_an_import_leaves_out_what_would_leak_or_break(cli, home, tmp_path):
    (home / "config.yml").write_text("providers: {mine: {baseUrl: 'http://localhost:1'}}\n")
    theirs = {
        "modelRoles": {"smol": "github-copilot/gpt", "poet": "openai/gpt-5"},
        "hindsight": {"apiToken": KEY, "bankId": "team"},
        "memories": {"enabled": True},
        "retry": {"fallbackChains": {"default": ["cursor/x", "openai/gpt-5:low", "google/*"]}},
        "providers": {
            "mine": {"baseUrl": "http://localhost:2", "apiKey": "OTHER_API_KEY"},
            "login": {"baseUrl": f"http://me:{KEY}@localhost:3"},
            "aws": {"api": "bedrock-converse-stream"},
        },
        "fromTheFuture": 1,
    }
    (tmp_path / "config.yml").write_text(json.dumps(theirs))
    done = cli("import", tmp_path / "config.yml")

    assert yaml.safe_load((home / "config.yml").read_text()) == {
        "providers": {"mine": {"baseUrl": "http://localhost:1"}},
        "retry": {"fallbackModels": ["openai/gpt-5"]},
        "memory": {"backend": "local"},
        "hindsight": {"bankId": "team"},
    }
    for word in ("github-copilot/gpt", "poet", "apiToken", "cursor/x", "aws", "fromTheFuture"):
        assert word in done.out
    assert KEY not in done.out


def test_the_example_in_the_manual_reads_as_it_says(read):
    page = (Path(__file__).parents[2] / "docs/oh-my-pi.md").read_text()
    theirs, ours = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)

    assert read(theirs) == yaml.safe_load(ours)
