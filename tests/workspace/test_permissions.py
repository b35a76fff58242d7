import os
import stat
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import wraps

import pytest

from nightloom.shell.keeper.linux import drop_privileges

FILES = {"a.py": "1\n", "pkg/c.py": "c\n", "pkg/in/d.py": "d\n", ".gitignore": "private\n"}
EDITS = "echo 2 >> pkg/c.py; rm pkg/in/d.py; mkdir -p new/in; echo x | tee pkg/e new/in/f private"


def unprivileged(test):
    """Root reads everything, so the test runs in a thread that has given up that right."""

    @wraps(test)
    def run(*arguments, **named):
        with ThreadPoolExecutor(1) as thread:
            if os.geteuid() == 0 and sys.platform == "linux":
                thread.submit(drop_privileges, keep_file_override=False).result()
            thread.submit(test, *arguments, **named).result()

    return run


def mode_of(path):
    return stat.S_IMODE(path.lstat().st_mode)


@pytest.mark.parametrize(
    ("mode", "paths"),
    [
        ("000", "pkg/in pkg new/in new"),
        ("400", "pkg/in pkg new"),
        ("100", "pkg new"),
        ("000", "pkg/c.py new/in/f .gitignore"),
        ("000", "."),
    ],
)
@unprivileged
def test_edits_that_a_command_locks_away_are_kept_and_stay_locked(bench, mode, paths):
    workspace = bench.clone(bench.repo(FILES))
    assert bench.step(workspace, f"{EDITS}; chmod {mode} {paths}").withheld == ()
    assert workspace.snapshot(bench.put_blob) is None
    assert mode_of(workspace.path / paths.split()[-1]) == int(mode, 8)
    assert workspace.left_behind() == {}
    assert bench.changed(workspace) == ["new/in/f", "pkg/c.py", "pkg/e", "pkg/in/d.py"]
    assert (bench.resume(workspace).path / "pkg/c.py").read_text() == "c\n2\n"


@unprivileged
def test_a_locked_folder_whose_name_git_garbles_is_reported(bench):
    workspace = bench.clone(bench.repo(FILES))
    bench.step(workspace, "mkdir $'a\\1b'; (cd a?b; echo x > f); chmod 000 a?b")
    assert "cannot be read" in workspace.left_behind()["a?b/"]


@unprivileged
def test_what_the_user_had_locked_stays_out_of_the_store(bench):
    repo = bench.repo(FILES)
    bench.shell(repo, "mkdir vault; echo x | tee vault/key key; chmod 000 vault key pkg")
    workspace = bench.in_place(repo)
    bench.step(workspace, "echo 2 > a.py")
    resumed = bench.resume(workspace)
    assert bench.step(resumed) is None
    bench.step(resumed, "chmod 700 pkg; echo 2 >> pkg/c.py; chmod 000 pkg")
    assert bench.changed(resumed) == ["a.py", "pkg/c.py"]
    assert resumed.repository.files(resumed.tree) == sorted(FILES)
    assert resumed.left_behind() == {}


@unprivileged
def test_a_folder_that_setup_locks_is_not_the_change(bench):
    workspace = bench.clone(bench.repo(FILES))
    bench.shell(workspace.path, "mkdir data; echo x > data/f; chmod 000 data")
    assert workspace.set_aside_litter() == ("data/",)
    assert bench.step(workspace) is None


@unprivileged
def test_a_link_to_a_locked_folder_is_stored_as_a_link(bench):
    workspace, outside = bench.clone(bench.repo(FILES)), bench.repo({"c.py": "private\n"})
    outside.chmod(0)
    before = outside.stat().st_ctime_ns
    assert bench.step(workspace, f"rm -r pkg; ln -s {outside} pkg").withheld == ()
    assert bench.changed(workspace) == ["pkg", "pkg/c.py", "pkg/in/d.py"]
    assert outside.stat().st_ctime_ns == before


@unprivileged
def test_removing_a_clean_copy_leaves_what_it_links_to_alone(bench):
    repo = bench.repo(FILES)
    before = mode_of(repo / "a.py")
    with bench.clone(repo).clean_copy() as copy:
        bench.shell(copy, f"mkdir d; ln -s {repo}/a.py d/link; chmod 500 d")
    assert mode_of(repo / "a.py") == before
    assert not copy.exists()


@unprivileged
def test_a_locked_file_of_git_itself_is_not_taken_for_one_in_the_checkout(bench):
    workspace = bench.clone(bench.repo(FILES))
    (workspace.repository.path / "info/attributes").chmod(0)
    bench.shell(workspace.path, "touch a.py")
    assert workspace.set_aside_litter() == ()
