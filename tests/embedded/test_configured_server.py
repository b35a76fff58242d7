import socket

import pytest

from nightloom.embedded import prefect_server
from nightloom.embedded.configured import configured_url
from nightloom.errors import BadInput, NightloomError

SOURCES = {
    ".env": "PREFECT_API_URL=http://127.0.0.1:1/dotenv",
    "prefect.toml": 'api.url = "http://127.0.0.1:1/toml"',
    "pyproject.toml": '[tool.prefect.api]\nurl = "http://127.0.0.1:1/project"',
    "profiles.toml": 'active = "a"\n[profiles.a]\nPREFECT_API_URL = "http://127.0.0.1:1/profile"',
}


def test_the_address_is_found_where_prefect_finds_it(tmp_path, monkeypatch):
    from prefect.settings import Settings

    def found():
        assert configured_url() == (Settings().api.url or None)
        return configured_url()

    monkeypatch.setenv("PREFECT_HOME", str(tmp_path))
    addresses = [found()]
    for name, content in reversed(SOURCES.items()):
        (tmp_path / name).write_text(content)
        addresses.append(found())
    for value in ("http://127.0.0.1:1/variable", ""):
        monkeypatch.setenv("PREFECT_API_URL", value)
        addresses.append(found())
    ends = [address and address.rpartition("/")[2] for address in addresses]
    assert ends == [None, "profile", "project", "toml", "dotenv", "variable", None]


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
