"""Publishes a result as one commit on a branch, and never over a person's work."""

import hashlib
from datetime import datetime
from pathlib import Path

from nightloom.errors import BadInput, NightloomError
from nightloom.workspace.git import Git, GitError
from nightloom.workspace.repository import AUTHOR, EMAIL, Repository
from nightloom.workspace.workspace import Workspace

_SEAL = "\n\nNightloom-Seal: "
_FETCHED = "refs/nightloom/"


class BranchInUse(NightloomError):
    """The branch is checked out, or has commits that Nightloom did not make."""


def commit_result(workspace: Workspace, message: str, when: datetime | None = None) -> str:
    """One commit on the base. The same result, message and time give the same commit."""
    repository, tree = workspace.repository, workspace.tree
    if workspace.start:  # The user's other uncommitted files are not ours to publish.
        tree = repository.tree_with(workspace.base, workspace.differences())
    message = message.replace("\0", "").strip()
    sealed = f"{message}{_SEAL}{_seal(tree, workspace.base, message)}\n"
    date = when.isoformat(timespec="seconds") if when else None
    return repository.commit(tree, workspace.base, sealed, date)


def push_branch(workspace: Workspace, commit: str, branch: str, url: str | None = None) -> None:
    """Set a branch at `url`, or in the source. Repeating it changes nothing."""
    repository, url = workspace.repository, url or workspace.source.location
    ref = f"refs/heads/{branch}"
    if repository.git.ask("check-ref-format", ref) is None:
        raise BadInput(f"{branch!r} is not a valid name for a branch: rename the job.")
    tip = fetch_tip(repository, url, branch)
    if tip == commit:
        return
    folder = url.removeprefix("file://")
    if folder.startswith("/") and _is_checked_out(Path(folder), ref):
        raise BranchInUse(f"The branch {branch} is checked out: switch to another to free it.")
    if tip and not may_replace(repository, branch, tip, commit):
        raise BranchInUse(
            f"The branch {branch} has commits that Nightloom did not make: "
            "merge, rename or delete it."
        )
    move_branch(repository, url, branch, tip, commit)


def move_branch(
    repository: Repository, url: str, branch: str, tip: str | None, commit: str
) -> None:
    """Only if the branch is still at `tip`, or still absent."""
    ref = f"refs/heads/{branch}"
    options = ["-q", "--no-follow-tags", "--no-signed", "--no-recurse-submodules"]
    options.append(f"--force-with-lease={ref}:{tip or ''}")
    options += repository.serving(url, "receive-pack")
    try:
        repository.remote(url).run("push", *options, "--", url, f"{commit}:{ref}")
    except GitError as error:
        now = fetch_tip(repository, url, branch)
        if now == tip:
            raise NightloomError(
                f"The branch {branch} could not be pushed to {url} ({error.reason}): "
                "check your right to write it."
            ) from None
        if now != commit:
            raise BranchInUse(f"Someone else just changed {branch}: look at it first.") from None


def fetch_tip(repository: Repository, url: str, branch: str) -> str | None:
    """Fetch a remote's branches as they are now, and return the commit of one."""
    options = ("-q", "--prune", "--no-tags", "--update-shallow", "--no-recurse-submodules")
    remote, ref = repository.remote(url), f"refs/heads/{branch}"
    place = (*repository.serving(url, "upload-pack"), "--", url)
    if f"\t{ref}\n" not in remote.text("ls-remote", *place, ref) + "\n":
        return None
    remote.run("fetch", *options, *place, f"+refs/heads/*:{_FETCHED}*")
    return repository.git.commit_of(_FETCHED + branch)


def made_by_nightloom(repository: Repository, commit: str) -> bool:
    """Amending or rebasing keeps the message, but breaks the seal or changes the committer."""
    fields = repository.git.text("log", "-1", "--format=%T%x00%P%x00%cn <%ce>%x00%B", commit, "--")
    tree, parent, committer, body = fields.split("\0", 3)
    message, _, seal = body.rpartition(_SEAL)
    return committer == f"{AUTHOR} <{EMAIL}>" and seal.strip() == _seal(tree, parent, message)


def may_replace(repository: Repository, branch: str, tip: str, commit: str) -> bool:
    git = repository.git
    if git.ask("merge-base", "--is-ancestor", tip, commit) is not None:
        return True
    elsewhere = (f"--exclude={_FETCHED}{branch}", f"--glob={_FETCHED}*", "--tags")
    dropped = git.text("rev-list", tip, "--not", commit, *elsewhere).split()
    return all(made_by_nightloom(repository, each) for each in [tip, *dropped])


def _is_checked_out(repository: Path, ref: str) -> bool:
    worktrees = Git.as_user(repository).ask("worktree", "list", "--porcelain") or ""
    return f"branch {ref}" in worktrees.splitlines()


def _seal(tree: str, parent: str, message: str) -> str:
    content = f"{tree} {parent} {message}".encode(errors="replace")
    return hashlib.sha256(content).hexdigest()[:16]
