"""Reads the model's own commits from a .git folder that cannot be trusted."""

import os
import re
from pathlib import Path

from nightloom.workspace.git import GitError, joined
from nightloom.workspace.repository import Repository
from nightloom.workspace.screening import SecretScreen, SizeBudget

_OBJECT_ID = "[0-9a-f]{40}(?:[0-9a-f]{24})?"
_MAX_REF_BYTES = 64 << 20


class ModelCommits:
    def __init__(
        self, repository: Repository, screen: SecretScreen, git_dir: Path, common_dir: Path
    ) -> None:
        self._repository = repository
        self._screen = screen
        self._git_dir = git_dir
        self._common_dir = common_dir
        self._refused: str | None = None

    def beyond(self, base: str, head: str) -> tuple[str, dict[str, str]]:
        """The head that can be stored, and the paths by id of the objects that it adds.

        It stays at `head` when the commits are broken, too large, or hold a secret.
        """
        current = read_head(self._git_dir, self._common_dir)
        if current is None or current in (head, self._refused):
            return head, {}
        try:
            objects = self._take(joined([f"{current}^{{commit}}", f"^{base}", f"^{head}"], "\n"))
        except GitError:
            objects = None
        if objects is None:
            self._refused = current
            return head, {}
        return current, objects

    def _take(self, revisions: bytes) -> dict[str, str] | None:
        git = self._repository.git
        folder = str(self._common_dir / "objects").replace("\\", "\\\\").replace('"', '\\"')
        theirs = git.using(GIT_ALTERNATE_OBJECT_DIRECTORIES=f'"{folder}"')
        listing = theirs.run("rev-list", "--objects", "--stdin", stdin=revisions)
        sizes = theirs.text("cat-file", "--batch-check=%(objectsize) %(rest)", stdin=listing)
        budget = SizeBudget()
        if not all(budget.take(int(size)) for size in re.findall(r"^\d+", sizes, re.MULTILINE)):
            return None
        # Unpacking hashes every object again, so a forged one goes missing from the second list.
        pack = theirs.run("pack-objects", "-q", "--stdout", "--window=0", stdin=listing)
        git.run("unpack-objects", "-q", stdin=pack)
        listing = git.run("rev-list", "--objects", "--stdin", stdin=revisions)
        objects = dict(re.findall(rf"^({_OBJECT_ID}) ?(.*)", os.fsdecode(listing), re.MULTILINE))
        return None if self._screen.tainted(objects) else objects


def read_head(git_dir: Path, common_dir: Path) -> str | None:
    """Without starting git, which is slower and would obey the model's config."""
    head = read_small_file(git_dir / "HEAD")
    if head.startswith("ref: refs/"):
        ref = head.removeprefix("ref: ")
        head = read_small_file(common_dir / ref) or _packed(common_dir, ref)
    return head if re.fullmatch(_OBJECT_ID, head) else None


def _packed(common_dir: Path, ref: str) -> str:
    refs = read_small_file(common_dir / "packed-refs") + "\n"
    before, found, _ = refs.partition(f" {ref}\n")
    return before.rpartition("\n")[2] if found else ""


def read_small_file(file: Path) -> str:
    try:
        usable = file.is_file() and file.stat().st_size <= _MAX_REF_BYTES
        return os.fsdecode(file.read_bytes()).strip() if usable else ""
    except OSError:
        return ""
