"""What Nightloom needs of a forge."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from nightloom.forge.api import Api

PullRequestState = Literal["open", "closed", "merged"]


@dataclass(frozen=True)
class PullRequest:
    number: int
    url: str
    state: PullRequestState
    branch: str
    head: str
    """Its latest commit."""
    base: str
    """The branch that it would be merged into."""
    is_fork: bool


@dataclass(frozen=True)
class Proposal:
    branch: str
    base: str
    title: str
    body: str
    draft: bool


@dataclass(frozen=True)
class Comment:
    id: int
    body: str


class Forge(ABC):
    """One repository on a forge. Making one proves that the token can see it."""

    GIT_USER: ClassVar[str]
    default_branch: str

    def __init__(self, api: Api, path: str) -> None:
        self.api = api
        self.git_url = f"{api.server.url}/{path}.git"

    def latest_from(self, branch: str, likely_bases: Sequence[str]) -> PullRequest | None:
        """The newest pull request from one of the repository's own branches."""
        pulls = self._pull_requests_from(branch, likely_bases)
        return next((pull for pull in pulls if pull.branch == branch and not pull.is_fork), None)

    def open(self, proposal: Proposal) -> PullRequest:
        def find() -> PullRequest | None:
            pull = self.latest_from(proposal.branch, [proposal.base])
            return pull if pull and pull.state == "open" else None

        return self.api.create_once(lambda: self._open(proposal), find)

    def own_comment(self, number: int, mark: str) -> Comment | None:
        """The first comment that starts with `mark`, among those written with this token."""
        return next((c for c in self._own_comments(number) if c.body.startswith(mark)), None)

    def comment(self, number: int, mark: str, body: str) -> None:
        self.api.create_once(
            lambda: self._comment(number, body), lambda: self.own_comment(number, mark)
        )

    @classmethod
    @abstractmethod
    def api_root(cls, url: str) -> str: ...

    @abstractmethod
    def pull_request(self, number: int) -> PullRequest: ...

    @abstractmethod
    def open_pull_requests(self) -> Iterator[PullRequest]: ...

    @abstractmethod
    def describe(self, number: int, body: str) -> None: ...

    @abstractmethod
    def edit_comment(self, number: int, comment: int, body: str) -> None: ...

    @abstractmethod
    def full_commit(self, commit: str) -> str | None:
        """The whole id of a commit, if the repository has it."""

    @abstractmethod
    def read_file(self, branch: str, path: str) -> bytes | None:
        """None if there is no such file."""

    @abstractmethod
    def _pull_requests_from(
        self, branch: str, likely_bases: Sequence[str]
    ) -> Iterator[PullRequest]:
        """Newest first. Others may be among them. The bases serve where there is no filter."""

    @abstractmethod
    def _open(self, proposal: Proposal) -> PullRequest: ...

    @abstractmethod
    def _own_comments(self, number: int) -> Iterator[Comment]: ...

    @abstractmethod
    def _comment(self, number: int, body: str) -> Comment: ...
