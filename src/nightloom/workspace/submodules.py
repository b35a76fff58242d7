"""Notices work inside submodules, which no patch to the outer repository can carry."""

from dataclasses import replace
from pathlib import Path

from nightloom.workspace.commits import read_head, read_small_file
from nightloom.workspace.repository import Repository, submodules_of


def changes_in_submodules(repository: Repository, root: Path, tree: str) -> set[str]:
    if repository.read([f"{tree}:.gitmodules"]) == [None]:
        return set()
    changed: set[str] = set()
    for path, commit in submodules_of(repository.git, tree).items():
        if (root / path).is_dir():
            changed.update(f"{path}/{name}" for name in _changes(repository, root / path, commit))
    return changed


def _changes(repository: Repository, folder: Path, commit: str) -> list[str]:
    """Only the submodule's index is borrowed: its config could be the model's."""
    git_dir = folder / (read_small_file(folder / ".git").removeprefix("gitdir: ") or ".git")
    if read_head(git_dir, git_dir) not in (None, commit):
        return [""]
    git = replace(repository.git, folder=folder).using(
        GIT_WORK_TREE=folder, GIT_INDEX_FILE=git_dir / "index"
    )
    listing = git.ask("ls-files", "-z", "--modified", "--others", "--exclude-standard")
    return [name for name in (listing or "").split("\0") if name]
