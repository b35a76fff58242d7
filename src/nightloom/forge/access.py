"""From a repository and the settings to its forge, with git logged in."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager

from nightloom.config.job import Job
from nightloom.config.publish import ForgeKind, ForgeSettings
from nightloom.errors import BadInput
from nightloom.forge.api import Api, ForgeError, unheard
from nightloom.forge.base import Forge
from nightloom.forge.gitea import Gitea
from nightloom.forge.github import GitHub
from nightloom.forge.gitlab import GitLab
from nightloom.forge.servers import Server, find_server, known_servers
from nightloom.stopping import StopSignal
from nightloom.workspace.credentials import login_for, remember_credentials
from nightloom.workspace.source import Source

KINDS: dict[ForgeKind, type[Forge]] = {
    "github": GitHub,
    "gitlab": GitLab,
    "gitea": Gitea,
    "forgejo": Gitea,
}

_logged_in: set[str] = set()


def require_forge(job: Job, source: Source) -> None:
    """For a job that publishes: all that can be known without asking anyone."""
    if job.fix.target and not job.ref:
        raise BadInput("`fix.target` is not for job files: use `nightloom fix --commit`.")
    server, _ = server_of(source, job.forges)
    server.require_token()
    for name in server.variables:
        if name in job.env:
            raise BadInput(
                f"`env` would hand {name}, which can push to {server.url}, to the model's "
                "commands: give them a read-only token in another variable."
            )


def server_of(source: Source, forges: Sequence[ForgeSettings]) -> tuple[Server, str]:
    if not source.remote_url or source.remote_url.startswith(("/", "file:")):
        raise BadInput(
            f"{source.location} has no forge as its `origin`, so it can have no pull request: "
            "add that remote, or name the repository by its URL."
        )
    if found := find_server(source.remote_url, forges):
        return found
    raise BadInput(
        f"{source.remote_url} is not on a known forge: add the forge's `url`, `kind` "
        "and `tokenEnv` under `forges`."
    )


@contextmanager
def open_forge(
    source: Source,
    job: Job,
    stop: StopSignal,
    *,
    on_token: Callable[[str], None] = unheard,
    note: Callable[[str], None] = unheard,
) -> Iterator[Forge]:
    """With a token that is fetched now."""
    server, path = server_of(source, job.forges)
    kind, git_urls = KINDS[server.kind], [f"{server.url}/{path}.git"]

    def use(token: str) -> None:
        on_token(token)
        for url in git_urls:
            _log_in(url, server, token)

    delay = job.retry.base_delay_seconds
    with closing(Api(server, stop=stop, on_token=use, note=note, retry_seconds=delay)) as api:
        forge = kind(api, path)
        git_urls.append(forge.git_url)
        use(api.token)
        yield forge


def log_in_to_clone(source: Source, forges: Sequence[ForgeSettings]) -> None:
    """Lend git the forge's token, unless the URL came with a login of its own."""
    url = source.location
    if not url.startswith("http") or not (found := find_server(url, forges)):
        return
    server, _ = found
    has_own_login = login_for(url)[1] and url not in _logged_in
    if server.has_token and url.startswith(f"{server.url}/") and not has_own_login:
        _log_in(url, server, server.fetch_token())


def servers_in_use(job: Job) -> list[Server]:
    """Those that the settings list, and those whose usual variable holds a token."""
    listed = {each.url for each in job.forges}
    return [each for each in known_servers(job.forges) if each.has_token or each.url in listed]


def try_server(server: Server) -> str:
    """Whose token the server takes this one for, in words."""
    api = Api(server, stop=StopSignal(), retry_seconds=0)
    root = KINDS[server.kind].api_root(server.url)
    with closing(api):
        try:
            user = api.get(f"{root}/user")
        except ForgeError as error:
            if error.status != 403 or server.kind != "github":
                raise
            api.get(f"{root}/installation/repositories", per_page=1)
            return f"{server.url} accepts the token of an app or a workflow"
    return f"{server.url} accepts the token of {user.get('login') or user.get('username')}"


def _log_in(url: str, server: Server, token: str) -> None:
    _logged_in.add(url)
    remember_credentials(url, KINDS[server.kind].GIT_USER, token)
