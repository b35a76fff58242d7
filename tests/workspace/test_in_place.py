import pytest

from nightloom.errors import BadInput
from nightloom.workspace.branch import commit_result
from tests.support.repos import git


@pytest.fixture
def repo(bench):
    return bench.repo({"a": "a\n", "b": "b\n", "c": "c\n"})


def fresh_checkout(bench, workspace):
    folder = bench.folder()
    git(folder, "clone", "-q", workspace.path, ".")
    git(folder, "reset", "-q", "--hard", workspace.base)
    return folder


def test_the_patch_leaves_out_what_was_uncommitted_before(bench, repo):
    bench.shell(repo, f"echo mine > a; echo {bench.secret} > key; echo note > note")
    workspace = bench.in_place(repo)
    bench.step(workspace, "echo model > b")
    assert (bench.changed(workspace), workspace.withheld) == (["b"], ())
    commit = commit_result(workspace, "Fix")
    assert [workspace.read_at(commit, name) for name in ("a", "b")] == [b"a\n", b"model\n"]
    resumed = bench.resume(workspace)
    assert bench.step(resumed) is None
    assert resumed.patch() == workspace.patch()


def test_what_the_user_ignores_privately_is_not_stored(bench, repo):
    bench.shell(repo, "echo one > .git/info/exclude; mkdir -p ~/.config/git; touch one two")
    (bench.root / ".config/git/ignore").write_text("two\n")
    assert bench.in_place(repo).start is None


def test_a_home_inside_the_checkout_is_no_change(bench, repo, monkeypatch):
    monkeypatch.setenv("NIGHTLOOM_HOME", str(repo / "state"))
    assert bench.step(bench.in_place(repo), "mkdir state; echo x > state/log") is None


def test_files_that_git_converted_are_not_changes(bench):
    repo = bench.repo(
        {
            ".gitattributes": "*.bat eol=crlf\nvault filter=crypt\n",
            "x y.bat": "a\nb\n",
            "vault": "sealed",
        }
    )
    bench.shell(repo, "rm *.bat; git checkout -q .; echo decrypted > vault")
    workspace = bench.in_place(repo)
    assert workspace.start is None
    bench.step(workspace, "sed -i s/b/c/ *.bat")
    assert b" a\n-b\n+c\n" in workspace.patch()
    assert bench.step(workspace, "echo more >> vault").withheld == ("vault",)


def test_a_fresh_checkout_gets_the_files_back(bench, repo):
    bench.shell(repo, "echo mine > a")
    workspace = bench.in_place(repo)
    bench.step(workspace, "echo model > b; rm c; echo new > new; git add -A; git commit -qm Model")
    resumed = bench.resume(workspace, fresh_checkout(bench, workspace))
    assert bench.files(resumed.path) == bench.files(repo)
    bench.step(resumed)
    assert resumed.patch() == workspace.patch()


def test_work_after_the_last_checkpoint_is_kept(bench, repo):
    workspace = bench.in_place(repo)
    bench.step(workspace, "echo model | tee a > b")
    bench.shell(repo, "echo later | tee b > d")
    files = bench.files(repo)
    resumed = bench.resume(workspace)
    bench.step(resumed)
    assert bench.files(repo) == files
    assert bench.changed(resumed) == ["a", "b", "d"]


@pytest.mark.parametrize("command", ["echo other > b", "echo other > new"])
def test_resuming_over_other_work_is_refused(bench, repo, command):
    workspace = bench.in_place(repo)
    bench.step(workspace, "mkdir new; echo model | tee a new/f > b")
    other = fresh_checkout(bench, workspace)
    bench.shell(other, command)
    files = bench.files(other)
    with pytest.raises(BadInput, match="would overwrite"):
        bench.resume(workspace, other)
    assert bench.files(other) == files


def test_a_linked_worktree_works(bench, repo):
    git(repo, "worktree", "add", "-q", bench.root / "linked")
    workspace = bench.in_place(bench.root / "linked")
    checkpoint = bench.step(workspace, "echo 2 > a; git commit -qam Model")
    assert checkpoint.head == git(workspace.path, "rev-parse", "HEAD")
    assert repo / ".git" in workspace.readable_paths


def test_the_secrets_in_the_user_s_dotenv_files_are_masked_and_never_stored(bench):
    repo = bench.repo({".env.example": "DB_PASSWORD=shared_sample_1\n"})
    (repo / ".env").write_text("export DB_PASSWORD='s3cr3t 9f8e7d'\nREGION=eu-central-1\n")
    workspace = bench.in_place(repo)
    assert bench.secrets.find("s3cr3t 9f8e7d eu-central-1 shared_sample_1") == {"s3cr3t 9f8e7d"}
    assert workspace.read_at(workspace.tree, ".env") is None
