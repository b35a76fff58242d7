"""The harness's own git directory, which the model cannot write."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from nightloom.errors import BadInput, NightloomError
from nightloom.stopping import StopSignal
from nightloom.workspace.git import Git, GitError, joined
from nightloom.workspace.source import Source

AUTHOR = "Nightloom"
EMAIL = "nightloom@localhost"
# This file outranks every .gitattributes, so that a file's bytes are its blob's bytes.
RAW_BYTES = "* -text !eol !filter !ident !working-tree-encoding !diff\n"
ABSENT = "000000"
TREE = "040000"
SUBMODULE = "160000"

_NO_HOOKS = (
    "-c core.hooksPath=/dev/null -c core.fsmonitor= -c core.alternateRefsCommand=true "
    "-c receive.autogc=false -c receive.denyCurrentBranch=refuse"
)
_REFUSALS = ("not found", "not appear to be", "Authentication", "could not read User", "denied")


class Difference(NamedTuple):
    path: str
    old_mode: str
    new_mode: str
    old: str
    new: str

    @property
    def leaves_blob(self) -> bool:
        return self.new_mode not in (ABSENT, TREE, SUBMODULE)

    def undone(self) -> "Difference":
        return Difference(self.path, self.new_mode, self.old_mode, self.new, self.old)


class Repository:
    def __init__(self, source: Source, folder: Path, stop: StopSignal) -> None:
        """Copy the source's history. Nothing is hard-linked, so its objects cannot be harmed."""
        self.source = source
        self.path = folder / "git"
        self.stop = stop
        # git would load the stage's index even to compare two trees.
        self.git = Git.isolated(folder).using(GIT_DIR=self.path, GIT_INDEX_FILE=self.path / "none")
        # A checkpoint asks twice: to look for secrets, and to pack.
        self.differences_with_folders = lru_cache(maxsize=1)(self._compare)
        # A partial clone has only the files of the commits that were checked out.
        depth = ["--depth=1"] if source.is_partial() else []
        self._fetching = [*depth, *self.serving(source.location, "upload-pack")]
        self._clone()
        (self.path / "info").mkdir()
        (self.path / "info/attributes").write_text(RAW_BYTES)

    def remote(self, url: str) -> Git:
        return Git.reaching(url, self.path.parent, self.stop).using(GIT_DIR=self.path)

    def serving(self, url: str, program: str) -> list[str]:
        """The option that starts `upload-pack` or `receive-pack` in a local source.

        The user's git has trusted that folder, but would judge its .git anew. After an in-place
        session, its hooks and config may be the model's.
        """
        if not self.source.is_local or url != self.source.location:
            return []
        return [f"--{program}=git -c 'safe.directory=*' {_NO_HOOKS} {program}"]

    def resolve(self, revision: str | None) -> tuple[str, str | None]:
        """The commit that a revision names, fetched if need be, and its branch if it is one."""
        location = self.source.location
        git = Git.as_user(Path(location)) if self.source.is_local else self.git
        name = revision or "HEAD"
        wanted = git.commit_of(name)
        commit = self.git.commit_of(wanted) if wanted else None
        commit = commit or self._fetch(wanted or name)
        if not commit:
            problem = f"no branch, tag or commit {revision!r}" if revision else "no commits"
            raise BadInput(f"{location} has {problem}: push it, or name another as `ref`.")
        ref = git.ask("rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", name)
        is_branch = ref and ref.startswith("refs/heads/")
        return commit, ref.removeprefix("refs/heads/") if ref and is_branch else None

    def tree_of(self, commit: str) -> str:
        return self.git.text("rev-parse", f"{commit}^{{tree}}")

    def read(self, names: Sequence[str], *options: str) -> list[bytes | None]:
        """Objects by id or as `revision:path`; None for what is missing or a folder."""
        output = (
            self.git.run("cat-file", "--batch", *options, stdin=joined(names, "\n"))
            if names
            else b""
        )
        contents: list[bytes | None] = []
        position = 0
        for _ in names:
            end = output.index(b"\n", position)
            *_, kind, size = output[position:end].rsplit(b" ", 2)
            position = end + 1
            length = int(size) if size.isdigit() else -1
            wanted = length >= 0 and kind in (b"blob", b"commit")
            contents.append(output[position : position + length] if wanted else None)
            position += length + 1
        return contents

    def differences(self, old: str, new: str) -> list[Difference]:
        """The files that differ between two trees or commits, given by id."""
        found = self.differences_with_folders(old, new)
        return [each for each in found if TREE not in (each.old_mode, each.new_mode)]

    def _compare(self, old: str, new: str) -> list[Difference]:
        fields = self.git.fields("diff-tree", "-r", "-t", "-z", old, new) if old != new else []
        return [
            Difference(path, *summary[1:].split()[:4])
            for summary, path in zip(fields[::2], fields[1::2], strict=True)
        ]

    def files(self, tree: str) -> list[str]:
        return self.git.fields("ls-tree", "-r", "-z", "--name-only", tree)

    def tree_with(self, tree: str, differences: Iterable[Difference]) -> str:
        git = self.git.using(GIT_INDEX_FILE=self.path / "scratch-index")
        git.run("read-tree", tree)
        set_in_index(git, differences)
        return git.text("write-tree")

    def commit(self, tree: str, parent: str, message: str, date: str | None = None) -> str:
        """The same arguments give the same commit: without a date it takes its parent's."""
        date = date or self.git.text("log", "-1", "--format=%cI", parent, "--")
        identity = {
            f"GIT_{role}_{key}": value
            for role in ("AUTHOR", "COMMITTER")
            for key, value in (("NAME", AUTHOR), ("EMAIL", EMAIL), ("DATE", date))
        }
        git = self.git.using(**identity)
        return git.text("commit-tree", "-p", parent, tree, stdin=message.encode())

    def check_out(
        self, folder: Path, commit: str, branch: str | None, *, shared: bool = True
    ) -> Git:
        """Make an ordinary checkout. A shared one borrows this directory's objects."""
        self.git.run("update-ref", "--no-deref", "HEAD", commit)
        how = "--shared" if shared else "--no-hardlinks"
        Git.isolated(self.path.parent).run("clone", "-qn", "--template=", how, self.path, folder)
        (folder / ".git/info").mkdir(exist_ok=True)
        (folder / ".git/info/attributes").write_text(RAW_BYTES)
        if shared:  # Cloning a shallow repository copies its objects and shares none.
            (folder / ".git/objects/info/alternates").write_bytes(
                os.fsencode(self.path / "objects")
            )
        git = Git.isolated(folder)
        git.run("checkout", "-qf", *(("-B", branch) if branch else ("--detach",)), commit, "--")
        git.run("config", "remote.origin.url", self.source.remote_url or self.source.location)
        if shared:
            with (folder / ".git/config").open("a") as config:
                config.write(f"[user]\n\tname = {AUTHOR}\n\temail = {EMAIL}\n")
                config.write('[remote "origin"]\n\tpushurl = /nightloom-publishes-the-result\n')
        if self.source.is_local:
            self._fill_submodules(git, Path(self.source.location))
        return git

    def _fill_submodules(self, git: Git, theirs: Path) -> None:
        """From the user's checkout, which needs no login. Those that it lacks stay empty."""
        has_any = os.path.lexists(git.folder / ".gitmodules")
        for path, commit in submodules_of(git, "HEAD").items() if has_any else ():
            source = theirs / path
            if (source / ".git").exists() and Git.as_user(source).commit_of(commit):
                inner = replace(Git.isolated(git.folder / path), stop=self.stop)
                inner.run("init", "-q", "--template=")
                serving = self.serving(self.source.location, "upload-pack")
                inner.run("fetch", "-q", "--depth=1", *serving, "--", source, commit)
                inner.run("checkout", "-q", "--detach", commit)
                self._fill_submodules(inner, source)

    def _fetch(self, name: str) -> str | None:
        if self.git.ask("check-ref-format", f"refs/{name}") is None:
            return None
        location = self.source.location
        options = ("-q", "--update-shallow", *self._fetching)
        fetched = self.remote(location).ask("fetch", *options, "--", location, name)
        return None if fetched is None else self.git.commit_of("FETCH_HEAD")

    def _clone(self) -> None:
        location = self.source.location
        options = ["-q", "--bare", "--no-local", "--template=", *self._fetching]
        try:
            git = Git.reaching(location, self.path.parent, self.stop)
            git.run("clone", *options, "--", location, self.path)
        except GitError as error:
            kind = BadInput if any(sign in error.output for sign in _REFUSALS) else NightloomError
            raise kind(
                f"{location} could not be cloned ({error.reason}): "
                "check the address and your access to it."
            ) from None


def submodules_of(git: Git, tree: str) -> dict[str, str]:
    """Their commits, by path."""
    lines = (line.partition("\t") for line in git.fields("ls-tree", "-r", "-z", tree))
    return {path: entry.split()[2] for entry, _, path in lines if entry.startswith(SUBMODULE)}


def set_in_index(git: Git, differences: Iterable[Difference]) -> None:
    if lines := joined(f"{each.new_mode} {each.new}\t{each.path}" for each in differences):
        git.run("update-index", "-z", "--index-info", stdin=lines)
