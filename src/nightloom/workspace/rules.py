"""The rules that a patch must keep, judged on the final diff."""

from collections.abc import Iterator, Sequence

from pathspec import GitIgnoreSpec

from nightloom.config.job import DiffRules
from nightloom.secrets import MASK
from nightloom.workspace.check_definitions import changed_checks
from nightloom.workspace.diff import Diff
from nightloom.workspace.lost_tests import lost_tests
from nightloom.workspace.workspace import Workspace

_MAX_SENTENCES = 30
_CI_FILES = GitIgnoreSpec.from_lines(
    [
        *("/.github/workflows/", "/.github/actions/", "/.gitea/workflows/", "/.forgejo/workflows/"),
        *("*.gitlab-ci.yml", "/.gitlab/ci/", "/.circleci/", "/.buildkite/", "/.ci/", "Jenkinsfile"),
        *("/.travis.yml", "/.drone.yml", "/.woodpecker*", "/.cirrus.yml", "*appveyor.yml"),
        *("azure-pipelines*.y*ml", "/bitbucket-pipelines.yml", "/cloudbuild.y*ml"),
    ]
)


def broken_rules(workspace: Workspace, rules: DiffRules, commands: Sequence[str]) -> list[str]:
    """One sentence for each breach in the latest snapshot. `commands` are setup and the checks."""
    diff = Diff(workspace)
    allowed = GitIgnoreSpec.from_lines(rules.allow)
    sentences = [f"{path} {reason}." for path, reason in workspace.left_behind().items()]
    sentences += _always(diff, rules)
    sentences += [
        f"{path} {problem}: undo that, unless the job lists the file under diff.allow."
        for path, problem in _by_default(workspace, diff, commands).items()
        if not allowed.match_file(path)
    ]
    if (more := len(sentences) - _MAX_SENTENCES) > 0:
        sentences[_MAX_SENTENCES:] = [f"There are {more} more breaches."]
    return [workspace.shown(sentence) for sentence in sentences]


def _always(diff: Diff, rules: DiffRules) -> Iterator[str]:
    if rules.max_files and len(diff.edits) > rules.max_files:
        yield (
            f"The patch changes {len(diff.edits)} files, and diff.maxFiles allows "
            f"{rules.max_files}: make a smaller change."
        )
    protected = GitIgnoreSpec.from_lines(rules.protect)
    masks_moved = sum((edit.before or "").count(MASK) for edit in diff.edits if edit.after is None)
    for edit in diff.edits:
        if protected.match_file(edit.path):
            yield f"{edit.path} is protected by diff.protect: undo the change to it."
        masks = (edit.after or "").count(MASK)
        if masks > (masks_moved if edit.before is None else edit.before.count(MASK)):
            yield (
                f"{edit.path} has {MASK} written into it, which only stands for a hidden value: "
                "restore the line from git and edit around the value."
            )


def _by_default(workspace: Workspace, diff: Diff, commands: Sequence[str]) -> dict[str, str]:
    ci_files = _CI_FILES.match_files(edit.path for edit in diff.edits)
    problems = dict.fromkeys(map(str, ci_files), "is a CI file and was changed")
    if not workspace.is_in_place:  # Through such a path, the clean copy could test other code.
        for edit in diff.edits:
            if str(workspace.path) in (edit.after or ""):
                problems[edit.path] = "points at this temporary checkout by its absolute path"
    return lost_tests(diff) | changed_checks(diff, commands) | problems
