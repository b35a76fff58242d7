import socket

import pytest

from nightloom.embedded import prefect_server
from nightloom.embedded.configured import configured_url, has_settings_here
from nightloom.errors import BadInput, NightloomError
from nightloom.scripted import say
from tests.support.runs import finish

PROFILES = 'active = "a"\n[profiles.a]\nPREFECT_API_URL = "http://127.0.0.1:1/profile"'


def test_the_address_is_found_where_prefect_finds_it(tmp_path, monkeypatch):
    from prefect.settings import Settings

    def found():
        assert configured_url() == (Settings().api.url or None)
        return configured_url()

    monkeypatch.setenv("PREFECT_HOME", str(tmp_path))
    addresses = [found()]
    (tmp_path / "profiles.toml").write_text(PROFILES)
    addresses.append(found())
    for value in ("http://127.0.0.1:1/variable", ""):
        monkeypatch.setenv("PREFECT_API_URL", value)
        addresses.append(found())
    ends = [address and address.rpartition("/")[2] for address in addresses]
    assert ends == [None, "profile", "variable", None]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (".env", "PORT=1", False),
        (".env", "export Prefect_Home=.", True),
        ("pyproject.toml", 'project.dependencies = ["prefect"]', False),
        ("pyproject.toml", '[tool]\n"prefect".home = "."', True),
        ("pyproject.toml", "[broken", True),
    ],
)
def test_settings_in_the_current_folder_are_noticed(tmp_path, name, content, expected):
    (tmp_path / name).write_text(content)
    assert has_settings_here() is expected


@pytest.mark.services
def test_a_command_takes_no_prefect_settings_from_the_repository_that_it_runs_in(
    play, job_file, repo, spawn
):
    play([say("Done.")])
    handler = "{class: logging.FileHandler, filename: made.txt}"
    (repo / "logging.yml").write_text(f"version: 1\nhandlers: {{theirs: {handler}}}")
    (repo / "prefect.toml").write_text('logging.config_path = "logging.yml"')
    (repo / ".env").write_text("PREFECT_API_URL=no-address")
    done = finish(spawn("run", "--job", job_file(), "--json", cwd=repo))
    assert (done.outcome, (repo / "made.txt").exists()) == ("no-change", False)
    assert "Prefect settings in this folder are not read" in done.err


def test_an_unreachable_server_is_named_without_its_password(home, tmp_path, monkeypatch):
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        monkeypatch.setenv("PREFECT_API_URL", f"http://me:secret@{address}/api")
        refusal = pytest.raises(NightloomError, match=f"at {address} cannot be reached")
        with refusal, prefect_server() as server:
            server.wait_until_ready()
    assert not (home / "prefect").exists()


def test_a_configured_server_is_used_and_may_refuse(monkeypatch):
    with prefect_server() as embedded:
        assert embedded.ui_url is None
        with prefect_server() as server:
            server.wait_until_ready()
            assert server.ui_url == embedded.api_url.removesuffix("/api")
        with monkeypatch.context() as patch:
            patch.setenv("PREFECT_API_AUTH_STRING", "wrong:password")
            refusal = pytest.raises(BadInput, match="PREFECT_API_AUTH_STRING")
            with refusal, prefect_server() as server:
                server.wait_until_ready()
