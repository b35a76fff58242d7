from pathlib import Path

import pytest

FILES = {"a.py": "1\n", "uv.lock": "old\n", "junit.xml": "0\n", "stale": "x\n"}
SETUP = """echo setup > uv.lock; echo $RANDOM$RANDOM | tee last-run > junit.xml; rm -f stale
mkdir -p 'out [1]'; echo x > "out [1]/$RANDOM.txt" """


@pytest.fixture
def workspace(bench):
    workspace = bench.clone(bench.repo(FILES))
    bench.shell(workspace.path, SETUP)
    bench.litter = workspace.set_aside_litter()
    return workspace


def test_what_setup_and_checks_write_stays_out_when_they_run_again(bench, workspace):
    assert bench.litter == ("junit.xml", "last-run", "out [1]/", "stale", "uv.lock")
    assert bench.step(workspace) is None
    bench.step(workspace, f"{SETUP}; echo 2 > a.py")
    assert bench.changed(workspace) == ["a.py"]
    assert "??" not in bench.shell(workspace.path, "git status --porcelain")

    resumed = bench.resume(workspace)
    bench.shell(resumed.path, "echo other > uv.lock")
    resumed.ignore_litter(bench.litter)
    assert bench.step(resumed, "echo 1 > last-run") is None
    assert resumed.patch() == workspace.patch()


def test_a_lock_file_changed_on_purpose_counts_and_survives_setup(bench, workspace):
    bench.step(workspace, "echo bumped > uv.lock")
    resumed = bench.resume(workspace)
    bench.shell(resumed.path, SETUP)
    resumed.ignore_litter(bench.litter)
    bench.step(resumed)
    assert b"-old\n+bumped\n" in resumed.patch()


def test_litter_that_the_model_writes_on_purpose_counts(bench, workspace):
    for name in ("out [1]/mine", "junit.xml"):
        (workspace.path / name).write_text("mine\n")
        workspace.claim(Path(name))
    bench.step(workspace)
    assert bench.changed(workspace) == ["junit.xml", "out [1]/mine"]


def test_litter_counts_when_the_model_adds_it_by_force(bench, workspace):
    assert bench.step(workspace, "git add 'out [1]' || true") is None
    bench.step(workspace, "git add -f last-run")
    bench.step(workspace, "echo again > last-run")
    assert bench.changed(workspace) == ["last-run"]
    assert b"+again" in workspace.patch()


def test_caches_and_virtual_environments_never_count(bench, workspace):
    command = """for d in __pycache__ node_modules/x x.egg-info env/lib new; do
        mkdir -p $d; echo x > $d/f; done; echo x > env/pyvenv.cfg"""
    bench.step(workspace, command)
    assert bench.changed(workspace) == ["new/f"]


def test_output_leaves_the_patch_once_it_is_ignored(bench, workspace):
    bench.step(workspace, "mkdir dist; echo x > dist/f; echo 2 > a.py")
    bench.step(workspace, "printf 'dist\\na.py\\n' > .gitignore")
    assert bench.changed(workspace) == [".gitignore", "a.py"]


@pytest.mark.parametrize("kind", ["clone", "in_place"])
def test_a_fix_that_a_failing_check_writes_itself_reaches_the_patch(bench, kind):
    workspace = getattr(bench, kind)(bench.repo(FILES))
    bench.shell(workspace.path, "rm stale")
    workspace.set_aside_litter()
    check = "echo formatted | tee a.py uv.lock junit.xml last-run"
    bench.shell(workspace.path, check)
    litter = workspace.set_aside_litter(after_failure=True)
    assert litter == ("junit.xml", "last-run", "stale", "uv.lock")
    bench.step(workspace)
    assert bench.changed(workspace) == (["a.py"] if workspace.is_in_place else [])
    bench.step(workspace, check)
    assert bench.changed(workspace) == ["a.py"]


@pytest.mark.parametrize("kind", ["clone", "in_place"])
def test_an_ignored_file_counts_once_the_model_tracks_it(bench, kind):
    repo = bench.repo({"old/sample.log": "data\n"})
    bench.shell(repo, "echo '*.log' > .gitignore; git add .gitignore; git commit -qm Ignore")
    workspace = getattr(bench, kind)(repo)
    bench.step(workspace, "git mv old new; echo x | tee forced.log run.log; git add -f forced.log")
    bench.step(workspace, "echo dist >> .gitignore")
    expected = [".gitignore", "forced.log", "new/sample.log", "old/sample.log"]
    assert bench.changed(workspace) == expected


def test_setup_can_run_on_the_files_as_they_were_before_the_change(bench, workspace):
    bench.step(workspace, "echo broken > a.py; echo new > new.py")
    resumed = bench.resume(workspace)
    with resumed.before_the_change():
        bench.shell(resumed.path, f"grep -q 1 a.py; test ! -e new.py; {SETUP}")
    resumed.ignore_litter(bench.litter)
    assert bench.step(resumed) is None
    assert bench.shell(resumed.path, "cat a.py new.py; ls out*/ | wc -l") == "broken\nnew\n1\n"


def test_a_tracked_file_behind_a_link_is_not_read(bench, workspace):
    outside = bench.repo({"key": "private\n"})
    track = "mkdir d; echo key > .gitignore; touch d/key; git add -f d/key"
    bench.step(workspace, f"{track}; rm -r d; ln -s {outside} d")
    assert bench.changed(workspace) == [".gitignore", "d"]
