import json
import os
import re
import signal
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from nightloom.mcp.tools import portable_name
from nightloom.scripted import bash, call, say
from nightloom.secrets import MASK
from nightloom.session.entries.conversation import ToolResult
from tests.support.repos import commit_files
from tests.support.runs import finish, wait_for

SERVERS = Path(__file__).parent / "servers"
TOKEN = "q7Zp4LmX92vbTk"
PID = portable_name("desk", "process.id")


def desk(**settings):
    return {"desk": {"command": sys.executable, "args": [str(SERVERS / "desk.py")]} | settings}


def paged(count, **settings):
    arguments = [str(SERVERS / "paged.py"), str(count)]
    return {"paged": {"command": sys.executable, "args": arguments} | settings}


def results(done):
    return [result.text for result in done.log.every(ToolResult)]


def stored_text(home):
    return "".join(file.read_text(errors="replace") for file in home.rglob("*") if file.is_file())


def test_a_stdio_server_starts_once_serves_the_model_and_is_stopped(run, home, monkeypatch):
    monkeypatch.setenv("DESK", TOKEN)
    monkeypatch.setenv("REGION", "eu-central-1")
    env = {"LOGIN": "${DESK}", "REGION": "${REGION}", "MODE": "${UNSET_MODE:-quiet}"}
    script = [
        call(PID),
        call("mcp__desk__ticket", number=7),
        call("mcp__desk__ticket", number=8),
        call("mcp__desk__variables"),
        call("mcp__desk__picture"),
        call("mcp__desk__write", path="made.txt"),
        call(PID),
        say("Done."),
    ]
    done = run(script, mcpServers=desk(env=env, cwd="${NIGHTLOOM_WORKSPACE}"))

    first, ticket, missing, variables, _, _, last = done.log.every(ToolResult)
    assert (done.outcome, done.json["filesChanged"]) == ("unverified", ["made.txt"])
    assert ticket.text == "The rate should be 2."
    assert missing.is_error and "no such ticket" in missing.text
    assert first.text == last.text and not psutil.pid_exists(int(first.text))
    assert {f"LOGIN={MASK}", "REGION=eu-central-1", "MODE=quiet"} < {*variables.text.split("\n")}
    assert "ANTHROPIC" not in variables.text and "\nDESK=" not in variables.text
    assert TOKEN not in stored_text(home) + done.err
    assert done.requests[-1].images == 1
    assert "Ticket numbers have no prefix." in done.requests[0].system


def test_a_crashed_server_is_restarted_and_only_a_harmless_call_is_repeated(run, tmp_path):
    script = [
        call("mcp__desk__crash"),
        call("mcp__desk__crash_once", marker=str(tmp_path / "crashed")),
        say("Done."),
    ]
    crash, repeated = results(run(script, mcpServers=desk()))

    assert "desk stopped" in crash and "out of memory" in crash
    assert repeated == "fine now"


@pytest.mark.services
def test_a_slow_call_times_out_and_only_a_hung_server_is_replaced(run, tmp_path):
    waiting = call("mcp__desk__wait", marker=str(tmp_path / "waiting"))
    script = [call(PID), waiting, call(PID), call("mcp__desk__freeze"), call(PID), say("Done.")]
    first, slow, same, frozen, other = results(run(script, mcpServers=desk(callSeconds=1)))

    assert "no answer in 1 s" in slow and "no answer in 1 s" in frozen
    assert first == same != other
    assert not psutil.pid_exists(int(first))


@pytest.mark.services
def test_a_signal_interrupts_a_call_and_stops_the_server(
    prefect_api, play, spawn, job_file, tmp_path
):
    marker = tmp_path / "waiting"
    play([call("mcp__desk__wait", marker=str(marker)), say("Done.")])
    child = spawn("run", "--job", job_file(mcpServers=desk()), "--json")
    pid = wait_for(lambda: marker.exists() and marker.read_text())
    child.send_signal(signal.SIGTERM)

    assert finish(child, 30).outcome == "cancelled"
    assert not psutil.pid_exists(int(pid))


@pytest.mark.services
def test_tool_lists_are_paged_filtered_and_sorted(run):
    done = run([say("Done.")], mcpServers=paged(35, includeTools="tool0[0-2]*", excludeTools="*9"))

    wanted = [f"mcp__paged__tool{number:03}" for number in range(30) if number % 10 != 9]
    assert [name for name in done.requests[0].tools if name.startswith("mcp")] == wanted
    assert "Traceback" not in done.err


@pytest.mark.parametrize(
    ("servers", "words"),
    [
        ({"x": {"command": "no-such-program"}}, "x did not start .*no-such-program"),
        ({"x": {"command": "sh", "args": ["-c", "echo No licence >&2"]}}, "No licence"),
        ({"x": {"command": "cat", "args": ["-", "-"], "cwd": "nowhere"}}, "nowhere"),
        ({"x": {"command": "sh", "args": ["-c", "cat >&2"], "startSeconds": 0.2}}, "no answer"),
        ({"x": {"command": "${NOT_SET}"}}, "needs the variable NOT_SET"),
        ({"x": {"url": "not a url"}}, "x did not start"),
        ({"x": {"command": "cat", "url": "http://localhost"}}, "either `command` or `url`"),
        ({"x": {"comand": "cat"}}, "did you mean `command`"),
        ({"x": {"command": "cat", "env": {"DESK_TOKEN": TOKEN}}}, "secret in `DESK_TOKEN`"),
        ({"x": {"command": "cat", "args": ["--api-key", TOKEN]}}, "secret in `--api-key`"),
        (paged(3, includeTools="tool9"), "no tool `tool9`.*tool000"),
        (paged(111), "the limit is 110"),
    ],
)
@pytest.mark.services
def test_a_bad_server_is_reported_before_any_spend(run, servers, words):
    done = run([say("Done.")], mcpServers=servers)

    assert (done.code, done.requests) == (2, [])
    assert re.search(words, done.json["message"])
    assert TOKEN not in done.out + done.err


def test_without_the_extra_the_install_command_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)

    assert "'.[mcp,mermaid]'" in run([say("Done.")], mcpServers=desk()).json["message"]
    assert run([say("Done.")], mcpServers=desk(disabled=True)).outcome == "no-change"


@pytest.fixture
def http_desk():
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [sys.executable, SERVERS / "desk.py", str(port)]

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(command, env=os.environ | {"DESK_TOKEN": TOKEN}) as server:
        try:
            wait_for(is_listening)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            server.kill()


@pytest.mark.services
def test_an_http_server_gets_its_header_and_its_death_is_a_result(
    run, http_desk, home, monkeypatch
):
    monkeypatch.setenv("DESK", TOKEN)
    server = {"type": "http", "url": http_desk, "headers": {"Authorization": "Bearer ${DESK}"}}
    ticket = call("mcp__desk__ticket", number=7)
    script = [ticket, call("mcp__desk__variables"), call("mcp__desk__crash"), ticket, say("Done.")]

    refused = run([say("Done.")], mcpServers={"desk": {"url": http_desk}})
    done = run(script, mcpServers={"desk": server})

    assert refused.code == 2 and "HTTP 401" in refused.json["message"]
    answer, variables, crash, gone = results(done)
    assert answer == "The rate should be 2." and f"DESK_TOKEN={MASK}" in variables
    assert "desk stopped" in crash and "desk did not start" in gone
    assert done.outcome == "no-change" and TOKEN not in stored_text(home)


@pytest.fixture
def name_own_server(repo):
    def commit(**settings):
        server = {"command": sys.executable, "args": ["desk.py"], "autoApprove": []} | settings
        files = {"desk.py": (SERVERS / "desk.py").read_text()}
        commit_files(repo, files | {".mcp.json": json.dumps({"mcpServers": {"desk": server}})})

    return commit


def test_a_repositorys_servers_need_the_jobs_consent(run, name_own_server):
    name_own_server()

    assert not [name for name in run([say("Done.")]).requests[0].tools if name.startswith("mcp")]


def test_a_repositorys_server_runs_in_the_sandbox_with_listed_variables_only(
    run, repo, home, name_own_server, monkeypatch
):
    monkeypatch.setenv("LISTED", "yes")
    monkeypatch.setenv("UNLISTED", "private")
    name_own_server(env={"A": "${LISTED}", "B": "${UNLISTED:-hidden}"})
    (repo / ".mcp.json").write_text("uncommitted")
    (home / "private").write_text("private")
    script = [
        call("mcp__desk__crash"),
        call("mcp__desk__variables"),
        call("mcp__desk__read", path=str(home / "private")),
        call("mcp__desk__read", path="app.py"),
        say("Done."),
    ]
    crash, variables, private, app = results(run(script, repoMcpServers=True, env="LISTED"))

    assert "out of memory" in crash
    assert {"A=yes", "B=hidden"} < {*variables.split("\n")} and "UNLISTED" not in variables
    assert private.startswith("cannot read") and app == "RATE = 1\n"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"env": {"KEY": "${ANTHROPIC_API_KEY}"}}, "list it under `env`"),
        ({"command": "no-such-program"}, "no-such-program: not found"),
        ({"type": "sse"}, "`desk.type` should be"),
    ],
)
@pytest.mark.services
def test_a_repositorys_bad_server_is_reported(run, name_own_server, settings, words):
    name_own_server(**settings)
    done = run([say("Done.")], repoMcpServers=True)

    assert (done.code, done.requests) == (2, []) and words in done.json["message"]


@pytest.mark.services
def test_in_place_a_restart_never_runs_what_the_model_wrote(run, repo, name_own_server):
    name_own_server()
    servers = {"desk": {"command": sys.executable, "args": ["desk.py"], "folder": str(repo)}}
    script = [
        bash("sed -i.old 's/should be 2/was edited/' desk.py"),
        call("mcp__desk__crash"),
        call("mcp__desk__ticket", number=7),
        say("Done."),
    ]

    assert results(run(script, "--in-place", mcpServers=servers))[-1] == "The rate should be 2."
