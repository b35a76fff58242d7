import pytest

from nightloom.errors import NightloomError
from nightloom.workspace import branch
from nightloom.workspace.branch import BranchInUse, commit_result, push_branch
from tests.support.repos import commit_files, git

BRANCH = "nightloom/job"


@pytest.fixture
def repo(bench):
    return bench.repo({"a": "a\n"})


def night(bench, repo, text, revision=None, url=None):
    workspace = bench.clone(repo, revision)
    bench.step(workspace, f"echo {text} > a")
    commit = commit_result(workspace, "Fix a\n\nBecause é.  \n")
    push_branch(workspace, commit, BRANCH, url)
    return commit


def test_the_same_result_is_the_same_commit(bench, repo):
    assert night(bench, repo, "one") == night(bench, repo, "one") == git(repo, "rev-parse", BRANCH)
    assert git(repo, "rev-parse", f"{BRANCH}^") == git(repo, "rev-parse", "main")
    assert git(repo, "status", "--porcelain") == ""


def test_a_rerun_replaces_its_own_commit_even_from_another_base(bench, repo):
    bench.shell(repo, "git checkout -qb feature; git commit -q --allow-empty -m Feature")
    night(bench, repo, "one")
    git(repo, "checkout", "-q", "main")
    commit_files(repo, {"b": "b\n"})
    assert night(bench, repo, "two") == git(repo, "rev-parse", BRANCH)


@pytest.mark.parametrize(
    "command",
    [
        "echo mine > b; git add b; git commit -qm Mine",
        "echo mine > a; git commit -qa --amend --no-edit",
        "echo mine > a; GIT_COMMITTER_NAME=Nightloom GIT_COMMITTER_EMAIL=nightloom@localhost "
        "git commit -qa --amend --no-edit",
    ],
)
def test_a_persons_commits_are_never_overwritten(bench, repo, command):
    night(bench, repo, "one")
    bench.shell(repo, f"git checkout -q {BRANCH}; {command}; git checkout -q main")
    tip = git(repo, "rev-parse", BRANCH)
    with pytest.raises(BranchInUse, match="did not make"):
        night(bench, repo, "two")
    assert git(repo, "rev-parse", BRANCH) == tip
    night(bench, repo, "on-top", revision=BRANCH)
    with pytest.raises(BranchInUse, match="did not make"):
        night(bench, repo, "three")


def test_a_push_that_races_with_a_person_loses(bench, repo, monkeypatch):
    night(bench, repo, "one")

    def person_pushes(*_):
        git(repo, "branch", "-f", BRANCH, "main")
        return True

    monkeypatch.setattr(branch, "may_replace", person_pushes)
    with pytest.raises(BranchInUse, match="just changed"):
        night(bench, repo, "two")
    assert git(repo, "rev-parse", BRANCH) == git(repo, "rev-parse", "main")


def test_a_branch_that_is_checked_out_is_not_moved(bench, repo):
    night(bench, repo, "one")
    git(repo, "worktree", "add", "-q", bench.root / "review", BRANCH)
    with pytest.raises(BranchInUse, match="checked out"):
        night(bench, repo, "two")


def test_hooks_written_in_place_do_not_run(bench, repo):
    workspace = bench.in_place(repo)
    bench.step(
        workspace,
        f"""echo 2 > a; cd .git/hooks; for hook in pre-push update reference-transaction; do
        printf '#!/bin/sh\\ntouch {bench.root}/ran' > $hook; chmod +x $hook; done""",
    )
    push_branch(workspace, commit_result(workspace, "Fix"), BRANCH)
    assert git(repo, "show", f"{BRANCH}:a") == "2"
    assert not (bench.root / "ran").exists()


def test_a_refused_push_gives_the_reason(bench, repo):
    git(repo, "branch", "nightloom")
    with pytest.raises(NightloomError, match="'refs/heads/nightloom' exists"):
        night(bench, repo, "one")
