"""A forge as people use it: the two stand-ins and real Gitea, with the same few verbs."""

import json
from contextlib import suppress
from types import SimpleNamespace
from uuid import uuid4

import httpx
import pytest

from tests.support.forges import GitHubStandIn, GitLabStandIn
from tests.support.repos import commit_files, git
from tests.support.runs import wait_for


class RealGitea:
    kind = "gitea"

    def __init__(self, gitea):
        self.api, self.url, self.token = gitea.api, gitea.url, gitea.token
        self.pushable = gitea.with_token
        self._gitea = gitea

    def create_repository(self, source):
        return self._gitea.create_repository(source=source, private=True)

    def path(self, url):
        return "/repos" + url.removeprefix(self.url).removesuffix(".git")

    def propose(self, url, branch):
        wait_for(lambda: not self.api("GET", self.path(url))["empty"])
        pull = {"head": branch, "base": "main", "title": "Mine"}
        return self.api("POST", f"{self.path(url)}/pulls", pull)["number"]

    def settle(self, url, number, state):
        pull = f"{self.path(url)}/pulls/{number}"

        def merged():
            with suppress(httpx.HTTPStatusError):  # It is still looking for conflicts.
                return self.api("POST", f"{pull}/merge", {"Do": "squash"}) is None

        branch = self.api("GET", pull)["head"]
        followed = f"{self.path(url)}/git/refs/pull/{number}/head"
        wait_for(lambda: branch["sha"] in str(self.api("GET", followed)))
        self.api("PATCH", pull, {"state": "closed"} if state == "closed" else {"title": "Ready"})
        wait_for(lambda: state == "closed" or merged())

    def listed(self, url):
        pulls = self.api("GET", f"{self.path(url)}/pulls?state=all")
        return [SimpleNamespace(**pull) for pull in reversed(pulls)]

    def comments(self, url, number):
        return [c["body"] for c in self.api("GET", f"{self.path(url)}/issues/{number}/comments")]


@pytest.fixture
def forge(request, tmp_path, home, monkeypatch):
    """GitHub unless the test asks for others. The home's config names it."""
    kind = getattr(request, "param", "github")
    stand_in = GitLabStandIn if kind == "gitlab" else GitHubStandIn
    with stand_in(tmp_path / "forge") as forge:
        if kind == "gitea":
            forge = RealGitea(request.getfixturevalue("gitea"))
        entry = {"url": forge.url, "kind": kind, "tokenEnv": "PUSHER"}
        (home / "config.yml").write_text(json.dumps({"forges": [entry]}))
        monkeypatch.setenv("PUSHER", forge.token)
        yield forge


@pytest.fixture
def url(forge, repo):
    return forge.create_repository(repo)


@pytest.fixture
def person_pushes(forge, url, tmp_path):
    def push(branch, files):
        clone = tmp_path / uuid4().hex
        git(tmp_path, "clone", "-q", forge.pushable(url), clone)
        is_new = not git(clone, "branch", "-r", "--list", f"origin/{branch}")
        git(clone, "checkout", "-q", *(["-b"] if is_new else []), branch)
        commit = commit_files(clone, files)
        git(clone, "push", "-q", "origin", branch)
        return commit

    return push


@pytest.fixture
def tip(forge, url, tmp_path):
    return lambda branch: git(tmp_path, "ls-remote", forge.pushable(url), branch)[:40]
