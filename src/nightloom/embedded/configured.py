"""A Prefect server that the user's own settings name."""

import os
import tomllib
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from nightloom.errors import BadInput, NightloomError

ANSWER_SECONDS = 10


def configured_url() -> str | None:
    """The address in the environment or the active profile, found without importing Prefect."""
    if (url := os.environ.get("PREFECT_API_URL")) is not None:
        return url or None
    home = Path(os.environ.get("PREFECT_HOME") or "~/.prefect")
    path = Path(os.environ.get("PREFECT_PROFILES_PATH") or home / "profiles.toml").expanduser()
    try:
        stored = _toml(path) if path.is_file() else {}
    except (OSError, ValueError) as error:
        raise BadInput(f"Prefect reads its settings from {path}: repair it ({error}).") from error
    active = os.environ.get("PREFECT_PROFILE") or stored.get("active")
    return stored.get("profiles", {}).get(active, {}).get("PREFECT_API_URL") or None


def has_settings_here() -> bool:
    """Whether the current folder has a file from which Prefect would take settings, or fail to."""
    dotenv, project = Path(".env"), Path("pyproject.toml")
    try:
        return (
            Path("prefect.toml").exists()
            or any(file.exists() and not file.is_file() for file in (dotenv, project))
            or (dotenv.exists() and b"prefect" in dotenv.read_bytes().lower())
            or (project.exists() and "prefect" in _toml(project).get("tool", ()))
        )
    except (OSError, ValueError, TypeError):
        return True


class ConfiguredServer:
    def __init__(self, api_url: str) -> None:
        self.api_url = api_url
        # Prefect may be imported in another folder.
        self.environment = {
            name: str(Path(path).expanduser().absolute())
            for name in ("PREFECT_HOME", "PREFECT_PROFILES_PATH")
            if (path := os.environ.get(name))
        }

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


def _toml(path: Path) -> dict[str, Any]:
    return tomllib.loads(path.read_text(encoding="utf-8"))
