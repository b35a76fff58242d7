"""Every guard is tried on files and listeners that the test itself makes."""

import os
import shlex
import socket
import subprocess
import sys

import pytest

from nightloom.config.job import SandboxSettings
from nightloom.errors import BadInput
from nightloom.shell import sandbox
from tests.support.shells import put


def python(code):
    return shlex.join([sys.executable, "-Ic", code])


def test_only_the_working_folder_and_private_folders_are_writable(confined):
    outside = put(confined.root / "outside/file", "before")
    other = put(confined.sessions / "two/workspace/file", "before")
    (confined.workspace / "link").symlink_to(outside)
    for trusted in (False, True):
        confined.output("mkdir -p a/b; touch a/f $HOME/f $TMPDIR/f; mv a/f a/b", trusted=trusted)
        for attempt in (
            f"echo x > {outside}",
            f"touch {outside}.new",
            f"rm {outside}",
            "echo x > link",
            f"ln {outside} hard && echo x > hard",
            f"echo x > {other}",
            "touch ../beside",
        ):
            assert confined.run(attempt, trusted=trusted).exit_code != 0, attempt
    assert confined.output(f"cat {outside}") == outside.read_text() == other.read_text() == "before"


def test_credentials_and_hidden_paths_cannot_be_read(confined, user_home, monkeypatch):
    names = (".ssh/id", ".aws/credentials", ".netrc", ".config/gh/hosts.yml", ".prefect/profiles")
    files = [put(user_home / name) for name in names]
    files += [put(confined.root / name) for name in ("store/entry", "keys/cloud.json")]
    files += [put(confined.sessions / name) for name in ("one/git/config", "two/workspace/file")]
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(confined.root / "keys/cloud.json"))
    attachment = put(confined.sessions / "one/attached/log", "attached")
    confined.start(hidden=[confined.root / "store"], readable=[attachment.parent])
    for trusted in (False, True):
        for file in files:
            done = confined.run(f"ln -sf {file} link; cat link {file}", trusted=trusted)
            assert done.exit_code != 0
            assert "private" not in done.output.replace("/private", "")
    assert "entry" not in confined.run(f"ls {confined.root}/store").output
    assert confined.output(f"cat {attachment}") == "attached"
    assert confined.run(f"touch {attachment.parent}/new").exit_code != 0


def test_another_process_of_the_user_keeps_its_environment_to_itself(confined):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, env={"KEY": "marker"}) as harness:
        assert "marker" not in confined.run(f"cat /proc/{harness.pid}/environ").output


def test_the_job_can_share_more(confined, user_home):
    put(user_home / ".netrc", "shared")
    put(user_home / ".cache/tool/old")
    confined.start(settings=SandboxSettings(read=["~/.netrc"], write=["~/.cache/tool"]))
    assert confined.output("cat ~/.netrc; touch ~/.cache/tool/new") == "shared"
    assert (user_home / ".cache/tool/new").exists()


def test_a_store_inside_the_working_folder_is_hidden_or_refused(confined):
    entry = put(confined.workspace / "store/entry")
    confined.start(hidden=[entry.parent])
    if confined.sandbox.kind == "landlock":
        with pytest.raises(BadInput, match="move it elsewhere"):
            confined.run("true")
    else:
        assert confined.run("cat store/entry || touch store/forged").exit_code != 0


def test_a_socket_outside_is_out_of_reach(confined, monkeypatch):
    monkeypatch.chdir(confined.root)  # Socket paths must be short.
    connect = python("import socket; socket.socket(socket.AF_UNIX).connect('link')")
    (confined.workspace / "link").symlink_to(confined.root / "daemon.sock")
    with socket.socket(socket.AF_UNIX) as daemon:
        daemon.bind("daemon.sock")
        daemon.listen()
        for trusted in (False, True):
            assert "PermissionError" in confined.run(connect, trusted=trusted).output


def test_what_tests_commonly_need_works(confined):
    script = """
import multiprocessing, os, pty, socket
for family, kind, address in [
    (socket.AF_INET, socket.SOCK_STREAM, ("localhost", 0)),
    (socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0)),
    (socket.AF_UNIX, socket.SOCK_STREAM, "own.sock"),
]:
    server, client = socket.socket(family, kind), socket.socket(family, kind)
    server.bind(address)
    if kind == socket.SOCK_STREAM:
        server.listen()
        client.connect(server.getsockname())
        client.sendmsg([b"hi"])
        server = server.accept()[0]
    else:
        client.sendto(b"hi", server.getsockname())
    assert server.recv(2) == b"hi"
multiprocessing.Lock()
pty.openpty()
"""
    confined.output(python(script))


def test_the_temporary_folder_starts_empty_whatever_the_host_has(confined):
    assert confined.output("ls -A $TMPDIR") == ""


def test_a_background_server_answers_the_next_command(confined):
    serve = python(
        "import socket; s = socket.create_server(('127.0.0.1', 0));"
        "print(s.getsockname()[1], flush=True); s.accept()[0].send(b'served')"
    )
    confined.output(f"{serve} > port & until [ -s port ]; do sleep 0.01; done")
    assert confined.output("cat < /dev/tcp/127.0.0.1/$(cat port)") == "served"


def test_only_trusted_commands_leave_a_network_namespace(confined):
    with socket.create_server(("127.0.0.1", 0)) as host:
        connect = f": > /dev/tcp/127.0.0.1/{host.getsockname()[1]}"
        assert confined.run(connect, trusted=True).exit_code == 0
        assert (confined.run(connect).exit_code != 0) == confined.sandbox.has_private_tmp


ON_ANOTHER_HOST = """
import socket, subprocess, sys, pathlib
from tests.support.shells import Bench, Sandbox, SandboxSettings
subprocess.run("ip link set lo up; ip address add 192.0.2.1/32 dev lo", shell=True, check=True)
tcp = socket.create_server(("192.0.2.1", 7000))
udp = socket.socket(type=socket.SOCK_DGRAM)
udp.bind(("192.0.2.1", 7000))
for network in (False, True):
    with Bench(pathlib.Path(sys.argv[1], str(network)), {sandbox!r}) as bench:
        bench.start(settings=SandboxSettings(network=network))
        for kind in ("tcp", "udp"):
            done = bench.run(f"echo {{network}} > /dev/{{kind}}/192.0.2.1/7000")
            assert (done.exit_code == 0) == network, done
assert udp.recv(9) == tcp.accept()[0].recv(9) == b"True\\n"
"""


@pytest.mark.services
def test_other_hosts_are_reached_only_with_the_network_setting(confined):
    """The other host is an address in a network namespace of the test's own."""
    script = ON_ANOTHER_HOST.format(sandbox=confined.sandbox)
    subprocess.run(
        ["unshare", "--map-root-user", "--net", sys.executable, "-c", script, confined.root],
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        check=True,
    )


def test_without_any_sandbox_the_choices_are_named(monkeypatch):
    monkeypatch.setattr(sandbox, "_candidates", list)
    monkeypatch.setattr(sandbox, "_first_that_works", sandbox._first_that_works.__wrapped__)
    with pytest.raises(BadInput, match=r"bubblewrap.*sandbox\.mode: none"):
        sandbox.choose_sandbox(SandboxSettings())
    assert sandbox.choose_sandbox(SandboxSettings(mode="none")).description == "none"
