import shutil
import subprocess

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nightloom.errors import StoreError
from nightloom.secrets import MASK
from nightloom.workspace import screening
from tests.support.repos import commit_files, git

FILES = {"a.py": "x = 1\n", "b.txt": "b\n", "run.sh": "true\n", "pkg/c.py": "c\n"}


@pytest.fixture
def workspace(bench):
    return bench.clone(bench.repo(FILES))


def test_files_and_commits_come_back_on_the_original_base(bench, workspace):
    bench.step(workspace, "echo 'x = 2' > a.py; head -c 20000 /dev/urandom > data.bin")
    bench.step(
        workspace, "rm b.txt; chmod +x run.sh; ln -s a.py link; git add -A; git commit -qm Mine"
    )
    bench.step(workspace, "echo later > 'é new.txt'")
    files, head = bench.files(workspace.path), git(workspace.path, "rev-parse", "HEAD")
    patch = workspace.patch()
    shutil.rmtree(workspace.repository.path.parent)
    commit_files(bench.root / workspace.source.location, {"a.py": "moved on\n"})

    resumed = bench.resume(workspace)

    assert bench.files(resumed.path) == files
    assert git(resumed.path, "rev-parse", "HEAD") == head
    assert git(resumed.path, "log", "--format=%s") == "Mine\nStart"
    assert resumed.patch() == patch
    assert bench.step(resumed) is None
    bench.step(resumed, "echo more >> a.py; git commit -qam Again")
    assert bench.files(bench.resume(resumed).path) == bench.files(resumed.path)


def test_the_patch_applies_to_the_users_checkout(bench, workspace):
    bench.step(
        workspace, "printf '\\0\\1' > bin; mv b.txt moved.txt; chmod +x run.sh; echo y >> a.py"
    )
    repo = bench.root / workspace.source.location
    (bench.root / "patch").write_bytes(workspace.patch())
    git(repo, "apply", bench.root / "patch")
    assert bench.files(repo) == bench.files(workspace.path)
    assert [(c.path, c.status, c.added, c.removed) for c in workspace.changes()] == [
        ("a.py", "modified", 1, 0),
        ("b.txt", "deleted", 0, 1),
        ("bin", "added", 0, 0),
        ("moved.txt", "added", 1, 0),
        ("run.sh", "modified", 0, 0),
    ]


@pytest.mark.parametrize(
    "commands",
    [
        ["rm a.py; mkdir a.py; echo x > a.py/inner", "rm -r a.py; echo back > a.py"],
        ["rm -r pkg; ln -s /etc pkg", "rm pkg; mkdir pkg; echo c > pkg/c.py"],
        [
            "git init -q sub; echo x > sub/f; git init -q sub/in; echo y > sub/in/g",
            "echo z > sub/h",
        ],
        ["git init -q empty", "echo x > empty/f"],
        ["git init -q sub; echo x > sub/f; touch -t 202001010000 . sub"],
        ["mkdir d; touch -t 202001010000 d", "echo x > d/f; touch -t 202001010000 d"],
        ["rm a.py; git init -q a.py; echo x > a.py/f"],
        ["echo x > $'new\\nline'; echo y > $'\\xff'; echo z > ./-rf; echo w > ':(top)*'"],
        ["echo 2 > a.py", "git checkout -q a.py", "echo 2 > a.py"],
        ["rm -rf .git; echo x > a.py"],
        ["git rm -qr ."],
        ["rm a.py; mkfifo a.py pipe"],
        ["echo 2 > a.py; git commit -qam 1", "git commit -q --amend -m 2; git gc -q --prune=now"],
        ["git checkout -q --orphan other; echo 2 > a.py", "git commit -qam root"],
        ["echo a.py > .git/info/exclude; git update-index --assume-unchanged a.py; echo 2 > a.py"],
    ],
)
def test_odd_changes_come_back_exactly(bench, workspace, commands):
    for command in commands:
        bench.step(workspace, command)
        assert bench.step(workspace) is None
    assert bench.files(bench.resume(workspace).path) == bench.files(workspace.path)


def test_edits_of_one_size_within_a_second_are_all_seen(bench, workspace):
    for number in range(2, 10):
        (workspace.path / "a.py").write_text(f"x = {number}\n")
        assert workspace.snapshot(bench.put_blob)


def test_a_command_that_keeps_writing_fails_no_snapshot(bench, workspace):
    script = """for i in $(seq 150); do
        head -c $((RANDOM * 9)) /dev/urandom > f$((i % 3))
        mkdir t; echo $i > t/$i; rm -r t; done"""
    with subprocess.Popen(["bash", "-c", script], cwd=workspace.path) as writer:
        while writer.poll() is None:
            bench.step(workspace)
    bench.step(workspace)
    assert bench.files(bench.resume(workspace).path) == bench.files(workspace.path)


def test_a_small_edit_to_a_large_file_stores_little(bench):
    text = "".join(f"{n * n * 7919 % 1000003}\n" for n in range(30000))
    workspace = bench.clone(bench.repo({"deep/big.txt": text}))
    assert len(bench.step(workspace, "sed -i '500s/.*/new/' deep/big.txt").pack) < 600
    assert len(bench.step(workspace, "git commit -qam Edit").pack) < 600


def test_line_endings_survive_attributes_and_autocrlf(bench):
    repo = bench.repo({"crlf.txt": "a\r\nb\r\n", "mixed.txt": "a\r\nb\nc", "lf.txt": "$Id$\n"})
    (repo / ".gitattributes").write_text("* text eol=crlf ident -diff\n")
    git(repo, "add", ".gitattributes")
    git(repo, "commit", "-qm", "Attributes")
    (bench.root / ".gitconfig").write_text("[core]\nautocrlf = true\n")
    workspace = bench.clone(repo)
    assert git(workspace.path, "status", "--porcelain") == ""
    bench.step(workspace, "sed -i s/b/B/ crlf.txt mixed.txt")
    assert bench.changed(workspace) == ["crlf.txt", "mixed.txt"]
    assert b"-b\r\n+B\r\n" in workspace.patch()
    with bench.resume(workspace).clean_copy() as copy:
        assert (copy / "mixed.txt").read_bytes() == b"a\r\nB\nc"
        assert bench.files(copy) == bench.files(workspace.path)


def test_a_secret_reaches_no_checkpoint_even_through_a_commit(bench, workspace):
    bench.step(workspace, "echo fine >> a.py")
    checkpoint = bench.step(workspace, f"echo {bench.secret} | tee -a a.py new; echo ok > b.txt")
    assert checkpoint.withheld == workspace.withheld == ("a.py", "new")
    assert bench.step(workspace, "git add -A; git commit -qm Leak") is None
    checkpoint = bench.step(workspace, "rm new; sed -i '$d' a.py; git commit -qam Clean")
    assert (checkpoint.withheld, checkpoint.head) == ((), None)
    resumed = bench.resume(workspace)
    assert (resumed.path / "a.py").read_text() == "x = 1\nfine\n"
    assert bench.secret not in bench.shell(resumed.path, "git cat-file --batch --batch-all-objects")


def test_a_secret_that_the_base_has_may_stay_or_move(bench):
    workspace = bench.clone(bench.repo({"fixture": f"{bench.secret}\n"}))
    checkpoint = bench.step(
        workspace, "echo more >> fixture; cp fixture copy; git commit -qam Edit"
    )
    assert checkpoint.head
    assert bench.changed(workspace) == ["copy", "fixture"]


def test_a_huge_file_is_withheld(bench, workspace, monkeypatch):
    monkeypatch.setattr(screening, "MAX_FILE_MB", 1)
    checkpoint = bench.step(workspace, "truncate -s 2M huge; git add huge; git commit -qm Huge")
    assert (checkpoint.withheld, checkpoint.head, checkpoint.pack) == (("huge",), None, None)


def test_the_models_hooks_and_config_never_run(bench, workspace):
    trap = f"touch {bench.root}/ran"
    bench.step(
        workspace,
        f"""echo 2 > a.py; git commit -qam Mine; git init -q sub; echo x > sub/f
        for repo in . sub; do
          git -C $repo config core.fsmonitor '{trap}'; git -C $repo config filter.x.clean '{trap}'
        done
        echo '* filter=x' > .gitattributes""",
    )
    with workspace.clean_copy():
        assert bench.changed(workspace) == [".gitattributes", "a.py", "sub/f"]
    assert not (bench.root / "ran").exists()


def test_a_corrupt_commit_costs_no_files(bench, workspace):
    command = """echo 2 > a.py; git commit -qam Mine
        for object in .git/objects/??/*; do rm -f $object; echo x > $object; done"""
    assert bench.step(workspace, command).head is None
    assert (bench.resume(workspace).path / "a.py").read_text() == "2\n"


def test_a_failed_store_write_is_made_good_by_the_next_snapshot(bench, workspace):
    def refuse(data):
        raise StoreError("down")

    bench.shell(workspace.path, "head -c 20000 /dev/urandom > data.bin")
    with pytest.raises(StoreError):
        workspace.snapshot(refuse)
    bench.step(workspace)
    assert bench.files(bench.resume(workspace).path) == bench.files(workspace.path)


def test_a_missing_checkpoint_is_named(bench, workspace):
    bench.step(workspace, "echo 1 > one")
    bench.step(workspace, "echo 2 > two")
    del bench.checkpoints[0]
    with pytest.raises(StoreError, match="damaged"):
        bench.resume(workspace)


def test_the_clean_copy_lacks_ignored_files(bench):
    workspace = bench.clone(bench.repo({".gitignore": "local.py\n"}))
    bench.step(workspace, "echo fix > local.py; echo new > new.py; git add -A")
    with workspace.clean_copy() as copy:
        assert sorted(bench.files(copy)) == [".gitignore", "new.py"]
        assert git(copy, "status", "--porcelain") == ""
    assert not copy.exists()
    assert bench.step(workspace) is None


def test_an_export_outlives_the_workspace(bench, workspace):
    bench.step(workspace, "echo 2 > a.py; git commit -qam Mine; echo new > new")
    files = bench.files(workspace.path)
    workspace.export(bench.root / "out")
    shutil.rmtree(workspace.repository.path.parent)
    assert bench.files(bench.root / "out") == files
    assert git(bench.root / "out", "log", "--format=%s") == "Mine\nStart"
    assert git(bench.root / "out", "status", "--porcelain") == "?? new"


def test_a_secret_in_a_files_name_is_withheld(bench, workspace):
    checkpoint = bench.step(workspace, f"echo x > {bench.secret}.txt")
    assert (checkpoint.tree, checkpoint.withheld) == (workspace.origin, (f"{MASK}.txt",))


PATHS = st.sampled_from(["a.py", "pkg", "pkg/c.py", "pkg/d/e", "new"])
ACTIONS = st.sampled_from(
    [
        "echo 1 > {}",
        "echo 2 >> {}",
        "rm -r {}",
        "chmod +x {}",
        "ln -sfn b.txt {}",
        "mkdir -p {}",
        "mv {} new",
        "git checkout {}",
        "git add {} && git commit -m Mine",
        "git reset --hard @~",
    ]
)


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.lists(st.builds(str.format, ACTIONS, PATHS), max_size=3), min_size=4, max_size=8)
)
def test_any_series_of_steps_comes_back(bench, shared_project, steps):
    bench.checkpoints.clear()
    workspace = bench.clone(shared_project(FILES))
    for commands in steps:
        bench.step(workspace, "".join(f"{command} || true\n" for command in commands))
    resumed = bench.resume(workspace)
    assert bench.files(resumed.path) == bench.files(workspace.path)
    assert git(resumed.path, "log") == git(workspace.path, "log")
