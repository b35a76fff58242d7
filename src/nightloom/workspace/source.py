"""The repository that a job names."""

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

from nightloom.errors import BadInput
from nightloom.workspace.credentials import take_credentials
from nightloom.workspace.git import Git, GitError

_SCHEMES = ("https", "http", "ssh", "git", "file")
_SCP_STYLE = re.compile(r"(?:\w[\w.+-]*@)?(?P<host>\w[\w.-]*):(?!:|//)(?P<path>[^@]+)")


@dataclass(frozen=True)
class Source:
    location: str
    """The absolute path of the repository's top, or a URL without credentials."""
    is_local: bool
    label: str
    identity: str
    """The same for every clone and every spelling, such as `github.com/acme/web`."""
    remote_url: str | None

    @classmethod
    def parse(cls, text: str) -> "Source":
        if not text.strip() or re.search(r"[\0-\x1f]", text):
            raise BadInput("A repository is blank or has a control character: give a path or URL.")
        is_url = "://" in text or _SCP_STYLE.fullmatch(text) or re.match(r"[^/]*:.*@", text)
        try:
            if not is_url or ("://" not in text and Path(text).is_dir()):
                return cls._local(Path(text).expanduser().resolve())
        except (OSError, RuntimeError) as error:
            raise BadInput(f"A repository's path cannot be read ({error}): correct it.") from None
        url = _clean_url(text.strip())
        if url is None:
            raise BadInput(
                "A repository's URL is not valid: write it as https://host/owner/name or "
                "git@host:owner/name, with any password percent-encoded."
            )
        identity = _identity(url)
        return cls(url, False, _label(identity), identity, url)

    @classmethod
    def _local(cls, path: Path) -> "Source":
        top = _top_of(path)
        git = Git.as_user(top)
        if not git.commit_of("HEAD"):
            raise BadInput(f"{top} has no commits on its current branch: commit something first.")
        origin = git.ask("config", "remote.origin.url")
        if origin and "://" not in origin and not _SCP_STYLE.fullmatch(origin):
            url: str | None = str((top / origin).resolve())
        else:
            url = _clean_url(origin) if origin else None
        # Worktrees share their repository's identity.
        shared = (top / git.text("rev-parse", "--git-common-dir")).resolve()
        return cls(str(top), True, _label(str(top)), _identity(url or str(shared)), url)

    def has_commit(self, commit: str) -> bool:
        return self.is_local and bool(Git.as_user(Path(self.location)).commit_of(commit))

    def is_partial(self) -> bool:
        git = Git.as_user(Path(self.location))
        return self.is_local and bool(git.ask("config", "--get-regexp", r"^remote\..*\.promisor$"))

    def uncommitted(self) -> tuple[str, ...]:
        """What the user's checkout has that a clone of it lacks."""
        git = Git.as_user(Path(self.location))
        if not self.is_local or git.text("rev-parse", "--is-bare-repository") == "true":
            return ()
        lines = git.fields("status", "--porcelain", "-z", "--no-renames", "-unormal")
        return tuple(dict.fromkeys(storable(line[3:]) for line in lines))


def storable(path: str) -> str:
    """A file name that need not be UTF-8, in a form that can be stored and shown."""
    return path.encode(errors="surrogateescape").decode(errors="backslashreplace")


def _top_of(path: Path) -> Path:
    if not path.is_dir():
        raise BadInput(f"{path} is not a folder: give the path or URL of a git repository.")
    git = Git.as_user(path)
    try:
        bare = git.text("rev-parse", "--is-bare-repository") == "true"
        if not bare and path.name == ".git":
            return _top_of(path.parent)
        return Path(git.text("rev-parse", "--absolute-git-dir" if bare else "--show-toplevel"))
    except GitError as error:
        if trust := re.search(r"git config --global --add safe\.directory .*", error.output):
            problem = f"belongs to another user: if you trust it, run `{trust[0]}`"
        elif "not a git repository" in error.reason:
            problem = "is not a git repository: run `git init` and commit, or name another"
        else:
            problem = f"cannot be read by git ({error.reason}): name another repository"
        raise BadInput(f"{path} {problem}.") from None


def _clean_url(text: str) -> str | None:
    if _SCP_STYLE.fullmatch(text):
        return text
    try:
        parts = urlsplit(text)
        # A password with a bare slash reads as a port, or leaves its end in the path.
        if parts.port == 0 or parts.query or parts.fragment or parts.scheme not in _SCHEMES:
            return None
    except ValueError:
        return None
    if parts.scheme != "file" and ("@" in parts.path or (parts.hostname or "-").startswith("-")):
        return None
    return take_credentials(text)


def _identity(url: str) -> str:
    if scp := _SCP_STYLE.fullmatch(url):
        host, path = scp["host"], scp["path"]
    elif "://" in url:
        host, path = urlsplit(url).hostname or "", unquote(urlsplit(url).path)
    else:
        host, path = "", url
    identity = f"{host}/{path.strip('/').removesuffix('.git')}".rstrip("/")
    return identity.lower() if host else identity


def _label(location: str) -> str:
    return storable(location.rpartition("/")[2].removesuffix(".git").lstrip(".")) or "repository"
