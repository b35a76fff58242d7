"""Gitea and Forgejo, whose API is GitHub's but for what is here."""

from collections.abc import Iterator
from dataclasses import replace

from nightloom.forge.api import Api
from nightloom.forge.base import Proposal, PullRequest
from nightloom.forge.github import GitHub
from nightloom.records import Json

SETTLING_SECONDS = 10


class Gitea(GitHub):
    @classmethod
    def api_root(cls, url: str) -> str:
        return f"{url}/api/v1"

    def latest_from(self, branch: str) -> PullRequest | None:
        pull = super().latest_from(branch)
        if not pull or pull.state != "merged":
            return pull
        # The head that is listed follows the branch even after the merge.
        name = f"pull/{pull.number}/head"
        refs = self.api.find(f"{self._repo}/git/refs/{name}") or []
        merged = refs[0] if isinstance(refs, list) and refs else refs
        return replace(pull, head=merged["object"]["sha"] if merged else "")

    def full_commit(self, commit: str) -> str | None:
        found = self.api.find(f"{self._repo}/git/commits/{commit}", stat="false", files="false")
        return str(found["sha"]) if found else None

    def _repository(self, api: Api, url: str) -> Json:
        """For some seconds after its first push it counts as empty, and has no pull requests."""
        for _ in range(SETTLING_SECONDS):
            if not (found := super()._repository(api, url))["empty"]:
                break
            api.stop.sleep(1)
        return found

    def _pull_requests_from(self, branch: str) -> Iterator[PullRequest]:
        return self._list(state="all")  # There is no filter by branch.

    def _list(self, **query: str) -> Iterator[PullRequest]:
        found = self.api.pages(f"{self._repo}/pulls", limit=50, **query)
        return map(self._read, filter(None, found))

    def _open(self, proposal: Proposal) -> PullRequest:
        prefix = "WIP: " if proposal.draft else ""
        return self._post(replace(proposal, title=prefix + proposal.title))

    def _read(self, found: Json) -> PullRequest:
        # Once the branch is deleted, only the label has its name.
        return replace(super()._read(found), branch=found["head"]["label"])
