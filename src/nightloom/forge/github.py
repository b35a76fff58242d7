"""GitHub and GitHub Enterprise."""

from base64 import b64decode
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from urllib.parse import quote

from nightloom.errors import BadInput
from nightloom.forge.api import Api, ForgeError
from nightloom.forge.base import Comment, Forge, Proposal, PullRequest
from nightloom.forge.servers import GITHUB
from nightloom.records import Json


class GitHub(Forge):
    GIT_USER = "x-access-token"

    def __init__(self, api: Api, path: str) -> None:
        self._root = self.api_root(api.server.url)
        found = self._repository(api, f"{self._root}/repos/{path}")
        super().__init__(api, found["full_name"])  # It may have been renamed.
        self.default_branch = found["default_branch"]
        self._id, self._owner = found["id"], found["owner"]["login"]
        self._repo = f"{self._root}/repos/{found['full_name']}"

    @classmethod
    def api_root(cls, url: str) -> str:
        is_cloud = url == GITHUB or url.endswith(".ghe.com")
        return url.replace("://", "://api.", 1) if is_cloud else f"{url}/api/v3"

    def pull_request(self, number: int) -> PullRequest:
        return self._read(self.api.get(f"{self._repo}/pulls/{number}"))

    def open_pull_requests(self) -> Iterator[PullRequest]:
        return self._list(state="open")

    def describe(self, number: int, body: str) -> None:
        self.api.change("PATCH", f"{self._repo}/pulls/{number}", {"body": body})

    def edit_comment(self, number: int, comment: int, body: str) -> None:
        self.api.change("PATCH", f"{self._repo}/issues/comments/{comment}", {"body": body})

    def full_commit(self, commit: str) -> str | None:
        found = self.api.find(f"{self._repo}/commits/{commit}")
        return str(found["sha"]) if found else None

    def read_file(self, branch: str, path: str) -> bytes | None:
        found = self.api.find(f"{self._repo}/contents/{quote(path)}", ref=branch)
        if not isinstance(found, dict) or found["type"] != "file":
            return None
        if found["size"] and not found["content"]:  # GitHub leaves out what is over 1 MB.
            raise BadInput(f"{path} on {branch} is too large to fetch: make it smaller.")
        return b64decode(found["content"] or "")

    def _repository(self, api: Api, url: str) -> Json:
        return dict(api.get(url))

    def _pull_requests_from(
        self, branch: str, likely_bases: Sequence[str]
    ) -> Iterator[PullRequest]:
        return self._list(state="all", head=f"{self._owner}:{branch}")

    def _list(self, **query: str) -> Iterator[PullRequest]:
        return map(self._read, self.api.pages(f"{self._repo}/pulls", per_page=100, **query))

    def _open(self, proposal: Proposal) -> PullRequest:
        try:
            return self._post(proposal, draft=proposal.draft)
        except ForgeError as error:
            # Some plans have no drafts in private repositories.
            if not proposal.draft or "draft pull requests are not" not in str(error).lower():
                raise
        return self._open(replace(proposal, title=f"Draft: {proposal.title}", draft=False))

    def _post(self, proposal: Proposal, **more: bool) -> PullRequest:
        where = {"head": proposal.branch, "base": proposal.base}
        words = {"title": proposal.title, "body": proposal.body}
        return self._read(self.api.post(f"{self._repo}/pulls", {**where, **words, **more}))

    def _own_comments(self, number: int) -> Iterator[Comment]:
        for found in self.api.pages(f"{self._repo}/issues/{number}/comments", per_page=100):
            author = found["user"] or {}
            if author.get("id") == self._user if self._user else author.get("type") == "Bot":
                yield Comment(found["id"], found["body"])

    def _comment(self, number: int, body: str) -> Comment:
        made = self.api.post(f"{self._repo}/issues/{number}/comments", {"body": body})
        return Comment(made["id"], body)

    @cached_property
    def _user(self) -> int | None:
        """None for the token of an app or a workflow, which may not ask who it is."""
        try:
            return int(self.api.get(f"{self._root}/user")["id"])
        except ForgeError as error:
            if error.status == 403 and self.api.server.kind == "github":
                return None
            raise

    def _read(self, found: Json) -> PullRequest:
        head = found["head"]
        return PullRequest(
            number=found["number"],
            url=found["html_url"],
            state="merged" if found["merged_at"] else found["state"],
            branch=head["ref"],
            head=head["sha"],
            base=found["base"]["ref"],
            is_fork=(head["repo"] or {}).get("id") != self._id,
        )
