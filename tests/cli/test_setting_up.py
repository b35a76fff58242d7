"""`init`, `completion` and `doctor`."""

import subprocess
import sys

import pytest

from nightloom.config.loading import load_job
from nightloom.scripted import say

SERVER = """
from mcp.server.mcpserver import MCPServer
server = MCPServer("tickets")
server.tool(name="ticket")(lambda: "Seven")
server.run()
"""


def test_init_writes_a_job_and_never_overwrites_one(cli, tmp_path):
    path = tmp_path / "my job.yml"
    assert f"nightloom run --job '{path}'" in cli("init", path).out
    assert load_job(path).repos == (str(tmp_path),)

    path.write_text("task: Mine")
    assert (cli("init", path).code, path.read_text()) == (2, "task: Mine")


def test_bash_completes_commands_flags_and_choices(cli, tmp_path):
    (tmp_path / "script").write_text(cli("completion", "bash").out)

    def completed(line):
        ask = 'COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _nightloom; echo "${COMPREPLY[@]}"'
        command = ["bash", "-c", f"source ./script; {ask}", "bash", "nightloom", *line.split()]
        return subprocess.check_output(command, cwd=tmp_path, text=True).split()

    assert completed("doc") == ["doctor"]
    assert completed("run --ver") == ["--verify", "--version"]
    assert completed("memory use hi") == ["hindsight"]


@pytest.fixture
def doctor(prefect_api, cli, job_file):
    def call(*flags, **settings):
        done = cli("doctor", "--job", job_file(**settings), "--json", *flags)
        failed = {each["part"]: each["message"] for each in done.json if not each["ok"]}
        return done, failed

    return call


def test_doctor_tries_every_part_and_leaves_nothing(doctor, play, home, tmp_path):
    provider = play([say("ready")])
    (tmp_path / "tickets.py").write_text(SERVER)
    done, failed = doctor(
        "--model=openai/gpt-5",
        memory={"backend": "local"},
        tools="render_mermaid",
        mcpServers={"tickets": {"command": sys.executable, "args": ["tickets.py"]}},
    )

    said = {each["part"]: each["message"] for each in done.json}
    assert (done.code, failed, len(provider.requests)) == (0, {}, 1)
    assert list(said) == ["git", "model", "store", "prefect", "sandbox", "tools", "memory"]
    assert said["model"].startswith("openai/gpt-5 answers")
    assert said["tools"] == "2 tools: render_mermaid, mcp__tickets__ticket"
    assert not [*home.glob("work/*"), *home.glob("store/sessions/*")]


def test_doctor_goes_on_after_a_failure_and_names_each(doctor, play, monkeypatch):
    play([say("ready")])
    monkeypatch.setenv("ANTHROPIC_API_KEY", "a-key-that-was-revoked")
    done, failed = doctor(
        publish={"pullRequest": True}, mcpServers={"tickets": {"command": "no-such-program"}}
    )

    assert (done.code, list(failed)) == (2, ["model", "forge", "tools"])
    assert "ANTHROPIC_API_KEY" in failed["model"] and "GITHUB_TOKEN" in failed["forge"]
    assert "tickets did not start" in failed["tools"]
