"""GitLab, where a pull request is a merge request and a comment is a note."""

from base64 import b64decode
from collections.abc import Iterator, Sequence
from urllib.parse import quote

from nightloom.forge.api import Api, ForgeError
from nightloom.forge.base import Comment, Forge, Proposal, PullRequest, PullRequestState
from nightloom.records import Json

SETTLING_PAUSES = (1, 2, 4, 8, 15, 30, 30)

_STATES: dict[str, PullRequestState] = {
    "opened": "open",
    "locked": "open",
    "closed": "closed",
    "merged": "merged",
}


class GitLab(Forge):
    GIT_USER = "oauth2"

    def __init__(self, api: Api, path: str) -> None:
        self._root = self.api_root(api.server.url)
        found = api.get(f"{self._root}/projects/{quote(path, safe='')}")
        super().__init__(api, found["path_with_namespace"])  # It may have been renamed.
        self.default_branch = found.get("default_branch") or "main"
        self._project = f"{self._root}/projects/{found['id']}"
        self._requests = f"{self._project}/merge_requests"

    @classmethod
    def api_root(cls, url: str) -> str:
        return f"{url}/api/v4"

    def pull_request(self, number: int) -> PullRequest:
        return _read(self.api.get(f"{self._requests}/{number}"))

    def open_pull_requests(self) -> Iterator[PullRequest]:
        return map(_read, self.api.pages(self._requests, state="opened", per_page=100))

    def describe(self, number: int, body: str) -> None:
        self.api.change("PUT", f"{self._requests}/{number}", {"description": body})

    def edit_comment(self, number: int, comment: int, body: str) -> None:
        self.api.change("PUT", f"{self._requests}/{number}/notes/{comment}", {"body": body})

    def full_commit(self, commit: str) -> str | None:
        found = self.api.find(f"{self._project}/repository/commits/{commit}")
        return str(found["id"]) if found else None

    def read_file(self, branch: str, path: str) -> bytes | None:
        url = f"{self._project}/repository/files/{quote(path, safe='')}"
        found = self.api.find(url, ref=branch)
        return b64decode(found["content"]) if found else None

    def _pull_requests_from(
        self, branch: str, likely_bases: Sequence[str]
    ) -> Iterator[PullRequest]:
        return map(_read, self.api.pages(self._requests, state="all", source_branch=branch))

    def _open(self, proposal: Proposal) -> PullRequest:
        """For some seconds after a push, the API may deny that the branch exists."""
        for seconds in SETTLING_PAUSES:
            try:
                return self._post(proposal)
            except ForgeError as error:
                if "'source_branch': ['does not exist']" not in str(error):
                    raise
            self.api.stop.sleep(seconds)
        return self._post(proposal)

    def _post(self, proposal: Proposal) -> PullRequest:
        request = {
            "source_branch": proposal.branch,
            "target_branch": proposal.base,
            "title": ("Draft: " if proposal.draft else "") + proposal.title,
            "description": proposal.body,
            "remove_source_branch": True,
        }
        return _read(self.api.post(self._requests, request))

    def _own_comments(self, number: int) -> Iterator[Comment]:
        user = self.api.get(f"{self._root}/user")["id"]
        for found in self.api.pages(f"{self._requests}/{number}/notes", sort="asc", per_page=100):
            if found["author"]["id"] == user:
                yield Comment(found["id"], found["body"])

    def _comment(self, number: int, body: str) -> Comment:
        made = self.api.post(f"{self._requests}/{number}/notes", {"body": body})
        return Comment(made["id"], body)


def _read(found: Json) -> PullRequest:
    return PullRequest(
        number=found["iid"],
        url=found["web_url"],
        state=_STATES[found["state"]],
        branch=found["source_branch"],
        head=found["sha"] or "",
        base=found["target_branch"],
        is_fork=found["source_project_id"] != found["target_project_id"],
    )
