"""What differs when a session works in the user's own checkout."""

import os
from collections.abc import Sequence
from io import StringIO
from pathlib import Path

from dotenv.parser import parse_stream

from nightloom.errors import BadInput
from nightloom.home import home_folder, store_location
from nightloom.secrets import secrets_among
from nightloom.workspace.commits import read_small_file
from nightloom.workspace.git import Git, joined
from nightloom.workspace.litter import literal_pattern
from nightloom.workspace.repository import Repository
from nightloom.workspace.source import storable
from nightloom.workspace.stage import Stage


def git_folders(checkout: Path) -> tuple[Path, Path]:
    """Where HEAD is, and where refs and objects are. They differ in a linked worktree."""
    git = Git.as_user(checkout)
    if git.text("rev-parse", "--is-bare-repository") == "true":
        raise BadInput(f"{checkout} is a bare repository, with no files: leave out --in-place.")
    common = checkout / git.text("rev-parse", "--git-common-dir")
    return Path(git.text("rev-parse", "--absolute-git-dir")), common.resolve()


def personal_ignores(checkout: Path, common_dir: Path) -> list[str]:
    """What the user ignores outside .gitignore is private, and must not reach the store."""
    config = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    chosen = Git.as_user(checkout).ask("config", "--path", "core.excludesFile")
    files = (checkout / chosen if chosen else config / "git/ignore", common_dir / "info/exclude")
    texts = [os.fsdecode(file.read_bytes()) for file in files if file.is_file()]
    return [line for text in texts for line in text.splitlines()]


def dotenv_secrets(checkout: Path) -> set[str]:
    """Checks may need the user's .env files, so they stay readable and their secrets are masked."""
    found: set[str] = set()
    for pattern in (".env*", "*.env", "*/.env*", "*/*/.env*"):
        for file in checkout.glob(pattern):
            for line in parse_stream(StringIO(read_small_file(file))):
                found |= secrets_among({line.key or "": line.value or ""})
    return found


def own_folders(checkout: Path, attempt: Path) -> list[str]:
    """Patterns for Nightloom's files, which CI runners often keep inside the checkout."""
    places = (attempt, home_folder(), Path(store_location()).expanduser())
    folders = [place.resolve() for place in places]
    return [literal_pattern(str(f.relative_to(checkout))) for f in folders if checkout in f.parents]


def accept_conversions(repository: Repository, stage: Stage) -> None:
    """Files that the user's git converted on checkout (CRLF, LFS, git-crypt) are not changes."""
    attributes = repository.path / "info/attributes"
    raw = attributes.read_bytes()
    differing = [path for path, code in stage.status("-uno").items() if code == "M"]
    if not differing:
        return
    attributes.write_bytes(b"")
    filters = stage.git.fields("check-attr", "-z", "--stdin", "filter", stdin=joined(differing))
    endings = stage.git.fields("ls-files", "-z", "--eol")
    crlf = [line.partition("\t")[2] for line in endings if line.split()[:2] == ["i/lf", "w/crlf"]]
    attributes.write_bytes(
        raw + joined((f"{literal_pattern(p)} text eol=crlf" for p in crlf), "\n")
    )
    stage.set_aside_filtered(
        path
        for path, driver in zip(filters[::3], filters[2::3], strict=True)
        if driver not in ("unspecified", "unset")
    )


def catch_up(repository: Repository, stage: Stage, earlier: Sequence[str], latest: str) -> None:
    """Bring back a session's files, and keep whatever the log does not know.

    `earlier` are the trees that a fresh checkout may have. A file that is as one of them has it
    is brought up to date. Any other is taken for later work, such as an interrupted command's.
    """
    stage.refresh(earlier[-1])
    found = stage.tree
    touched = {each.path for tree in earlier for each in repository.differences(tree, latest)}
    moved = [{each.path for each in repository.differences(tree, found)} for tree in earlier]
    unknown = set.intersection(*moved) | set(stage.withheld)
    differing = [each for each in repository.differences(found, latest) if each.path in touched]
    behind = [each for each in differing if each.path not in unknown]
    if behind:
        clashes = [each.path for each in differing if each.path in unknown]
        clashes += _blockers([each.path for each in behind if each.leaves_blob], unknown)
        if clashes:
            raise BadInput(
                f"{storable(clashes[0])} has changes that the session does not know, and resuming "
                "would overwrite them: stash them, or resume in a fresh checkout."
            )
        stage.git.run("read-tree", "-m", "-u", found, repository.tree_with(found, behind))
    stage.assume(latest)


def _blockers(wanted: Sequence[str], existing: set[str]) -> list[str]:
    """Files that stand where a folder is needed, or inside what must become a file."""
    folders = {str(folder) for path in wanted for folder in Path(path).parents}
    as_folders = tuple(f"{path}/" for path in wanted)
    return sorted(path for path in existing if path in folders or path.startswith(as_folders))
