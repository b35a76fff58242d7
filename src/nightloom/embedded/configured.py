"""A Prefect server that the user's own settings name."""

import os
import tomllib
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from nightloom.errors import BadInput, NightloomError

ANSWER_SECONDS = 10


def configured_url() -> str | None:
    """The API address that Prefect would read, found without the time it takes to import it."""
    url = _setting("api", "url")
    if url is None:
        home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect")
        profiles = _toml(Path(_setting("profiles_path") or home / "profiles.toml").expanduser())
        active = os.environ.get("PREFECT_PROFILE") or profiles.get("active", "")
        url = _nested(profiles, "profiles", active, "PREFECT_API_URL")
    return url or None


class ConfiguredServer:
    def __init__(self, api_url: str) -> None:
        self.api_url = api_url
        self.environment: dict[str, str] = {}

    @property
    def ui_url(self) -> str | None:
        from prefect.settings import get_current_settings

        return get_current_settings().ui_url

    def wait_until_ready(self) -> None:
        import httpx

        host = urlsplit(self.api_url).netloc.rpartition("@")[2]
        server = f"The Prefect server at {host or self.api_url}"
        try:
            self._ask(ANSWER_SECONDS)
        except httpx.HTTPStatusError as error:
            status = error.response.status_code
            if status in (401, 403):
                fix = "set PREFECT_API_AUTH_STRING, or PREFECT_API_KEY for Prefect Cloud"
                raise BadInput(f"{server} refused the credentials: {fix}.") from error
            fix = "check that it is healthy and that PREFECT_API_URL is its API (ending in /api)"
            raise NightloomError(f"{server} answered HTTP {status}: {fix}.") from error
        except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
            fix = "start it, or set PREFECT_API_URL to nothing to use the embedded server"
            cause = type(error).__name__
            raise NightloomError(f"{server} cannot be reached ({cause}): {fix}.") from error

    def answers(self, seconds: float) -> bool:
        import httpx

        try:
            self._ask(seconds)
        except (httpx.HTTPError, httpx.InvalidURL, ValueError):
            return False
        return True

    def record_backlog(self) -> bool:
        """The server outlives this process, and records what it was sent in its own time."""
        return True

    def _ask(self, seconds: float) -> None:
        from prefect.client.orchestration import get_client
        from prefect.context import SettingsContext, get_settings_context

        # `temporary_settings` would read every setting from every source again.
        now = get_settings_context()
        client_settings = now.settings.client.model_copy(update={"max_retries": 0})
        no_retries = now.settings.model_copy(update={"client": client_settings})
        with (
            SettingsContext(profile=now.profile, settings=no_retries),
            get_client({"timeout": seconds}, sync_client=True) as client,
        ):
            client.read_flows(limit=1)


def _setting(*keys: str) -> str | None:
    """A setting from the sources that outrank the profile, in Prefect's order."""
    name = "_".join(("prefect", *keys)).upper()
    if name in os.environ:
        return os.environ[name]
    if Path(".env").is_file():
        from dotenv import dotenv_values

        if (value := dotenv_values(".env").get(name)) is not None:
            return value
    in_project = ("tool", "prefect", *keys)
    return _nested(_toml(Path("prefect.toml")), *keys) or _nested(
        _toml(Path("pyproject.toml")), *in_project
    )


def _toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8")) if path.is_file() else {}
    except (OSError, ValueError) as error:
        raise BadInput(f"Prefect reads its settings from {path}: repair it ({error}).") from error


def _nested(table: Any, *keys: str) -> str | None:
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table if isinstance(table, str) else None
