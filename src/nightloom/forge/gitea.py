"""Gitea and Forgejo, whose API is GitHub's but for what is here."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from urllib.parse import quote

from nightloom.forge.api import Api
from nightloom.forge.base import Proposal, PullRequest
from nightloom.forge.github import GitHub
from nightloom.records import Json

SETTLING_SECONDS = 10
PAGE_SIZE = 50


class Gitea(GitHub):
    @classmethod
    def api_root(cls, url: str) -> str:
        return f"{url}/api/v1"

    def latest_from(self, branch: str, likely_bases: Sequence[str]) -> PullRequest | None:
        pull = super().latest_from(branch, likely_bases)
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

    def _pull_requests_from(
        self, branch: str, likely_bases: Sequence[str]
    ) -> Iterator[PullRequest]:
        """The list has no filter by branch, so it is read far only if there is something to find.

        The look-up by base and head can say no more than that, because it gives the oldest.
        """
        pulls, head = self._list(state="all"), quote(branch)
        yield from islice(pulls, PAGE_SIZE)
        signs = [f"branches/{head}", *(f"pulls/{quote(b, safe='')}/{head}" for b in likely_bases)]
        if any(self.api.find(f"{self._repo}/{sign}") for sign in signs):
            yield from pulls

    def _list(self, **query: str) -> Iterator[PullRequest]:
        found = self.api.pages(f"{self._repo}/pulls", limit=PAGE_SIZE, **query)
        return map(self._read, filter(None, found))

    def _open(self, proposal: Proposal) -> PullRequest:
        prefix = "WIP: " if proposal.draft else ""
        return self._post(replace(proposal, title=prefix + proposal.title))

    def _read(self, found: Json) -> PullRequest:
        # Once the branch is deleted, only the label has its name.
        return replace(super()._read(found), branch=found["head"]["label"])
