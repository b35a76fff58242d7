"""Which forge holds a repository, and which token belongs to that forge."""

import os
import re
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import unquote, urlsplit

from nightloom.config.publish import ForgeKind, ForgeSettings, as_address
from nightloom.errors import BadInput

TOKEN_COMMAND_SECONDS = 60
GITHUB, GITLAB = "https://github.com", "https://gitlab.com"

_GITHUB_TOKENS = ("GH_TOKEN", "GITHUB_TOKEN")
_ENTERPRISE_TOKENS = ("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
_DEFAULT_PORTS = {"http": 80, "https": 443}


@dataclass(frozen=True)
class Server:
    url: str
    kind: ForgeKind
    variables: tuple[str, ...] = ()
    command: str | None = None

    @property
    def has_token(self) -> bool:
        return bool(self.command or any(map(_variable, self.variables)))

    def path_of(self, remote: str) -> str | None:
        """`owner/name`, if the repository at `remote` is on this server."""
        if "://" not in remote:
            remote = "ssh://" + remote.replace(":", "/", 1)
        ours, theirs = urlsplit(self.url), urlsplit(remote)
        is_web = theirs.scheme in _DEFAULT_PORTS
        ports = [None if u.port == _DEFAULT_PORTS.get(u.scheme) else u.port for u in (ours, theirs)]
        if ours.hostname != theirs.hostname or (is_web and ports[0] != ports[1]):
            return None
        if is_web and not theirs.path.startswith(f"{ours.path}/"):
            return None
        path = unquote(theirs.path.removeprefix(ours.path if is_web else ""))
        path = path.strip("/").removesuffix(".git")
        names = path.split("/")
        is_plain = all(re.fullmatch(r"[\w.+-]+", name) and name.strip(".") for name in names)
        fits = len(names) == 2 or (len(names) > 2 and self.kind == "gitlab")
        return path if is_plain and fits else None

    def require_token(self) -> None:
        if not self.has_token:
            fix = f"set {' or '.join(self.variables)}, or " if self.variables else ""
            raise BadInput(
                f"There is no token for {self.url}: {fix}give it a `tokenEnv` or a "
                "`tokenCommand` under `forges`."
            )

    def fetch_token(self) -> str:
        self.require_token()
        if self.command:
            origin, token = "`tokenCommand`", self._run(self.command)
        else:
            origin = next(filter(_variable, self.variables))
            token = _variable(origin)
        if not re.fullmatch(r"[!-~]{1,8192}", token):
            raise BadInput(f"{origin} gave no token for {self.url}: it must give just one word.")
        return token

    def _run(self, command: str) -> str:
        """Away from any checkout, whose files may be the model's. Its output is never shown."""
        try:
            return subprocess.run(
                command,
                shell=True,
                cwd="/",
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=TOKEN_COMMAND_SECONDS,
                check=True,
            ).stdout.strip()
        except subprocess.CalledProcessError as error:
            problem = f"exited with {error.returncode}"
        except subprocess.TimeoutExpired:
            problem = f"gave no answer in {TOKEN_COMMAND_SECONDS} s"
        raise BadInput(f"The `tokenCommand` for {self.url} {problem}: run it by hand to see why.")


def known_servers(configured: Sequence[ForgeSettings]) -> list[Server]:
    """Each once. An entry under `forges` that names no token keeps the usual variables."""
    usual: dict[str, Server] = {}
    for server in _usual_servers():
        earlier = usual.get(server.url)
        if earlier is None or not earlier.has_token:
            usual[server.url] = server
    servers = []
    for each in configured:
        inherited = usual.pop(each.url).variables if each.url in usual else ()
        variables = (each.token_env,) if each.token_env else inherited
        servers.append(Server(each.url, each.kind, variables, each.token_command))
    return [*servers, *usual.values()]


def find_server(remote: str, configured: Sequence[ForgeSettings]) -> tuple[Server, str] | None:
    found = ((server, server.path_of(remote)) for server in known_servers(configured))
    return next(((server, path) for server, path in found if path), None)


def _usual_servers() -> Iterator[Server]:
    """A token belongs to the server that its companion variable names, or to a public one."""
    runner = _address("GITHUB_SERVER_URL") or GITHUB
    imitates_github = _variable("GITEA_ACTIONS") or _variable("FORGEJO_ACTIONS")
    for name in ("GITEA", "FORGEJO"):
        own_runner = _address("GITHUB_SERVER_URL") if _variable(f"{name}_ACTIONS") else None
        if url := _address(f"{name}_URL") or own_runner:
            yield Server(url, "gitea", (f"{name}_TOKEN",))
    if enterprise := _address("GH_HOST"):
        yield Server(enterprise, "github", () if enterprise == GITHUB else _ENTERPRISE_TOKENS)
    yield Server(runner, "gitea" if imitates_github else "github", _GITHUB_TOKENS)
    yield Server(
        _address("GITLAB_HOST") or _address("CI_SERVER_URL") or GITLAB, "gitlab", ("GITLAB_TOKEN",)
    )


def _address(variable: str) -> str | None:
    if not (value := _variable(variable)):
        return None
    try:
        return as_address(value if "://" in value else f"https://{value}")
    except ValueError as error:
        raise BadInput(f"{variable} {error}.") from None


def _variable(name: str) -> str:
    return os.environ.get(name, "").strip()
