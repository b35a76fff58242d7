"""Variables, the old `memories.enabled`, and `memory use`."""

import pytest

from nightloom.config.job import Job
from nightloom.config.loading import home_config, job_from, load_job
from nightloom.config.memory import HindsightSettings
from nightloom.config.rewriting import add_settings
from nightloom.errors import BadInput, NightloomError
from nightloom.memory.backends import check_memory
from nightloom.store import open_store

OLD = """\
# Mine.
model: openai/gpt-5   # the cheap one
memories:  # since March
  # Why not.
  enabled: true  # try it

# Limits.
limits: {usd: 5}
env:
  - A
"""


def backend():
    return job_from([home_config()]).memory.backend


def test_the_old_key_is_rewritten_once_with_its_comments(home):
    config = home / "config.yml"
    config.write_text(OLD)
    config.chmod(0o600)

    assert backend() == "local"
    expected = OLD.replace("memories:", "memory:  ").replace("enabled: true ", "backend: local")
    assert config.read_text().split() == expected.split()
    written = config.stat()
    assert backend() == "local" and config.stat().st_mtime_ns == written.st_mtime_ns
    assert written.st_mode & 0o777 == 0o600


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("memories: {enabled: false} # a\n", "off"),
        ('{"memories": {"enabled": true}, "name": "007"} # a\n', "local"),
        ("memories:\n  enabled: yes # a\n  summaryInjectionTokenLimit: 900\n", "local"),
        ("memory:\n  backend: off\nmemories:\n  enabled: true # a\n", "off"),
        ("memories:\n  enabled: false\n# a\nmemory:\n  backend: hindsight\n", "hindsight"),
        ("memory:\nmemories:\n  enabled: true # a\n", "local"),
    ],
)
def test_any_layout_migrates_and_a_backend_that_is_set_wins(home, text, expected):
    (config := home / "config.yml").write_text(text)

    assert backend() == expected
    assert "enabled" not in config.read_text() and "# a" in config.read_text()
    assert backend() == expected


def test_read_only_files_and_job_files_migrate_without_being_written(home, tmp_path, cli):
    (config := home / "config.yml").write_text(OLD)
    config.chmod(0o444)
    (job := tmp_path / "job.yml").write_text("memories: {enabled: false}")

    assert (backend(), load_job(job).memory.backend) == ("local", "off")
    assert (config.read_text(), job.read_text()) == (OLD, "memories: {enabled: false}")
    refused = cli("memory", "use", "off")
    assert refused.code == 2 and "read-only" in refused.err


def test_an_old_key_that_is_not_a_boolean_is_refused(home):
    (home / "config.yml").write_text("memories: {enabled: perhaps}")
    with pytest.raises(BadInput, match="neither true nor false"):
        backend()


@pytest.mark.parametrize("text", [None, "# Mine.\n", OLD, "memory: {backend: local} # Mine.\n"])
def test_use_sets_the_backend_through_a_link(home, tmp_path, cli, text):
    if text is not None:
        (tmp_path / "dotfile").write_text(text)
        (home / "config.yml").symlink_to(tmp_path / "dotfile")

    for name in ("hindsight", "off"):
        assert cli("memory", "use", name).code == 0 and backend() == name
    assert text is None or "# Mine." in (tmp_path / "dotfile").read_text()
    assert cli("memory", "use", "cloud").code == 2


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("API_URL", "localhost:8888"),
        ("API_URL", "http://me:hunter2@localhost"),
        ("API_URL", "http://localhost:port"),
        ("API_TOKEN", "hunter2 ü"),
        ("BANK_ID", "../other"),
        ("AGENT_NAME", "a/b"),
        ("AUTO_RECALL", "maybe"),
        ("DYNAMIC_BANK_ID", "2"),
        ("RECALL_BUDGET", "huge"),
        ("RECALL_MAX_TOKENS", "12abc"),
        ("RECALL_TYPES", "world,dreams"),
        ("RETAIN_EVERY_N_TURNS", "0"),
        ("RETAIN_TIMEOUT_MS", "9" * 30),
    ],
)
def test_an_invalid_variable_is_named_and_not_repeated(monkeypatch, name, value):
    monkeypatch.setenv(f"HINDSIGHT_{name}", value)
    with pytest.raises(BadInput, match=f"^HINDSIGHT_{name} ") as refusal:
        HindsightSettings().in_effect()
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("file", "variables", "scoping"),
    [
        ({"dynamicBankId": True}, {"SCOPING": " "}, "per-project"),
        ({"dynamicBankId": True}, {"SCOPING": "global"}, "global"),
        ({"scoping": "per-project"}, {"DYNAMIC_BANK_ID": "false"}, "per-project-tagged"),
        ({"scoping": "global"}, {"DYNAMIC_BANK_ID": "YES"}, "per-project"),
    ],
)
def test_either_scoping_variable_wins_over_either_key(monkeypatch, file, variables, scoping):
    for name, value in variables.items():
        monkeypatch.setenv(f"HINDSIGHT_{name}", value)
    assert HindsightSettings.model_validate(file).in_effect().scoping == scoping


def test_the_check_really_asks_the_server(server):
    job = Job(memory={"backend": "hindsight"}, hindsight={"apiUrl": server.url})
    assert server.url in check_memory(job, open_store())

    server.fault = lambda request: 401
    with pytest.raises(NightloomError, match="HINDSIGHT_API_TOKEN"):
        check_memory(job, open_store())


def test_use_rewrites_a_config_that_windows_saved(cli, home):
    (home / "config.yml").write_text("# Mine.\nattempts: 2\n", "utf-16", newline="\r\n")

    assert cli("memory", "use", "local").code == 0
    assert (
        home / "config.yml"
    ).read_bytes() == b"# Mine.\nattempts: 2\nmemory:\n  backend: local\n"


def test_other_settings_are_merged_into_a_file(home):
    (config := home / "config.yml").write_text("limits:\n  usd: 5  # Enough.\n")
    add_settings(config, {"limits": {"turns": 9}, "env": ["A"], "compaction": {"strategy": "off"}})

    job = job_from([home_config()])
    assert (job.limits.usd, job.limits.turns, job.env) == (5, 9, ("A",))
    assert "# Enough.\n" in config.read_text() and 'strategy: "off"' in config.read_text()
