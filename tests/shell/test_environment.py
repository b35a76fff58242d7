import os
import shutil
import sys
import venv
import zipfile
from pathlib import Path

import pytest

from tests.support.repos import make_repo
from tests.support.shells import put


def activate(folder, monkeypatch):
    """Make a virtualenv and return its site-packages."""
    venv.create(folder, symlinks=True)
    monkeypatch.setenv("VIRTUAL_ENV", str(folder))
    monkeypatch.setenv("PATH", str(folder / "bin"), prepend=os.pathsep)
    return next(folder.glob("lib/*/site-packages"))


def make_wheel(folder):
    with zipfile.ZipFile(folder / "extra-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("extra.py", "")
        wheel.writestr(
            "extra-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: extra\nVersion: 1"
        )
        wheel.writestr("extra-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true")
        wheel.writestr("extra-1.dist-info/RECORD", "")


def test_commands_see_only_allowed_variables(either, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "GITHUB_TOKEN", "AWS_SECRET_ACCESS_KEY", "UNRELATED"):
        monkeypatch.setenv(name, "marker")
    monkeypatch.setenv("https_proxy", "http://user:marker-proxy-1@proxy.invalid")
    monkeypatch.setenv("WANTED", "passed on")
    either.secrets.add("marker-proxy-1")
    either.start(variables=["WANTED", "UNSET"])
    either.output("env > seen")
    seen = (either.workspace / "seen").read_text()
    assert "marker" not in seen
    assert "WANTED=passed on" in seen


def test_mirrors_are_kept_and_their_logins_are_not(bench, user_home):
    put(user_home / ".npmrc", "registry=https://npm.invalid\n//npm.invalid/:_authToken=marker\n")
    put(user_home / ".config/pip/pip.conf", "[global]\nindex-url = https://me:marker@pip.invalid\n")
    assert bench.output("cat ~/.npmrc ~/.config/pip/pip.conf").split() == [
        "registry=https://npm.invalid",
        *("[global]", "index-url", "=", "https://pip.invalid"),
    ]


def test_what_the_model_leaves_at_home_does_not_reach_a_clean_copy(either):
    plant = "mkdir -p ~/.local/bin; echo true > ~/.local/bin/check; chmod +x ~/.local/bin/check"
    either.output(f"{plant}; check")
    clean = either.sessions / "one/clean"
    for _attempt in range(2):
        clean.mkdir()
        assert either.run("check", cwd=clean, trusted=True).exit_code == 127
        either.output(f"{plant}; check", cwd=clean, trusted=True)
        shutil.rmtree(clean)


def test_what_setup_downloads_is_there_for_the_model(bench):
    bench.output("mkdir -p ~/.cache; echo fetched > ~/.cache/package", trusted=True)
    assert bench.output("cat ~/.cache/package") == "fetched"


def test_a_quick_edit_of_the_same_size_is_seen(bench):
    edit_and_run = "echo 'print({})' > m.py; touch -t 202001010000 m.py; {} -c 'import m'"
    commands = (edit_and_run.format(number, sys.executable) for number in (1, 2))
    assert bench.output("; ".join(commands)) == "1\n2"


SETUPTOOLS_FINDER = """
import sys, importlib.util
MAPPING = {{"billing": {path!r}}}
class Finder:
    def find_spec(name, *_):
        if name in MAPPING:
            return importlib.util.spec_from_file_location(name, MAPPING[name] + "/__init__.py")
sys.meta_path.append(Finder)
"""


@pytest.mark.parametrize("style", ["path", "finder", "variable"])
def test_an_editable_install_of_the_checkout_leads_to_the_working_copy(either, monkeypatch, style):
    checkout = either.root / "checkout"
    put(checkout / "src/billing/__init__.py", "print('checkout')")
    put(either.workspace / "src/billing/__init__.py", "print('copy')")
    packages = activate(checkout / ".venv", monkeypatch)
    put(checkout / ".venv/bin/check", f"#!{checkout}/.venv/bin/python\nimport billing").chmod(0o755)
    commands = ["check", "python -c 'import billing'", f"{checkout}/.venv/bin/check"]
    if style == "variable":
        monkeypatch.setenv("PYTHONPATH", str(checkout / "src"))
    else:
        commands += ["PYTHONPATH=. check", "python -Ic 'import billing'"]
        finder = SETUPTOOLS_FINDER.format(path=str(checkout / "src/billing"))
        put(packages / "__editable___billing_finder.py", finder)
        line = str(checkout / "src") if style == "path" else "import __editable___billing_finder"
        put(packages / "billing.pth", line)
    either.start(checkout=checkout)
    assert [either.output(command) for command in commands] == ["copy"] * len(commands)
    shutil.rmtree(either.workspace / "src/billing")
    assert either.run("check").exit_code != 0


def test_a_copy_installed_from_the_checkout_gives_way_to_the_working_copy(bench, monkeypatch):
    checkout = put(bench.root / "checkout/src/billing.py", "print('checkout')").parents[1]
    packages = activate(bench.root / "env", monkeypatch)
    put(packages / "billing.py", "print('installed')")
    origin = f'{{"url": "{checkout.as_uri()}", "dir_info": {{}}}}'
    put(packages / "billing-1.dist-info/direct_url.json", origin)
    put(bench.workspace / "src/billing.py", "print('copy')")
    bench.start(checkout=checkout)
    assert bench.output("python -c 'import billing'") == "copy"


@pytest.mark.parametrize("place", ["checkout/.venv", "activated"])
def test_the_environment_of_the_project_comes_before_nightloom_s(bench, monkeypatch, place):
    checkout = put(bench.root / "checkout/README").parent
    with monkeypatch.context() as for_a_moment:
        activate(bench.root / place, monkeypatch if place == "activated" else for_a_moment)
    put(bench.root / place / "bin/pytest", "echo theirs").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("UV_RUN_RECURSION_DEPTH", "1")
    bench.start(checkout=checkout)
    assert bench.output("pytest") == "theirs"
    put(bench.workspace / ".venv/bin/pytest", "echo made by setup").chmod(0o755)
    assert bench.output("pytest") == "theirs"
    after_setup = "theirs" if place == "activated" else "made by setup"
    assert bench.output("pytest", trusted=True) == bench.output("pytest") == after_setup


def test_a_python_of_the_users_with_pytest_comes_before_nightloom_s(bench, monkeypatch):
    for name in ("pytest", "python3"):
        put(bench.root / "python/bin" / name, "echo theirs").chmod(0o755)
    path = [Path(sys.executable).parent, bench.root / "python/bin", os.defpath]
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, path)))
    monkeypatch.setenv("UV", "uv")
    assert bench.output("pytest; python3").split() == ["theirs", "theirs"]


def test_the_checkout_and_the_token_in_its_remote_are_hidden(bench):
    checkout = make_repo(bench.root / "checkout", {"a": "", ".env": "marker"})
    put(checkout / ".git/config", "marker")
    bench.start(checkout=checkout)
    assert "marker" not in bench.run(f"cat {checkout}/.env {checkout}/.git/config").output


def test_the_pytest_beside_nightloom_is_found(bench, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    put(bench.workspace / "test_it.py", "def test_it(tmp_path): pass")
    assert "1 passed" in bench.output("PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 pytest -q")


@pytest.mark.parametrize(
    "install",
    [
        "uv pip install --offline",
        pytest.param("pip install --no-index", marks=pytest.mark.services),
    ],
)
def test_installing_leaves_the_active_virtualenv_alone(either, monkeypatch, install):
    packages = activate(either.root / "env", monkeypatch)
    make_wheel(either.workspace)
    either.output(f"{install} ./*.whl && python -c 'import extra'", trusted=True)
    assert list(packages.iterdir()) == []


def test_git_can_commit(confined):
    assert confined.output("git init -q -b main; git commit -qm One --allow-empty; git log") != ""


TOOLCHAINS = {
    "pip": "PATH=$(echo $PATH | tr : '\\n' | grep -v /.venv | paste -sd:); "
    "pip install --no-index ./*.whl && python3 -m pip install -I --no-index ./*.whl && "
    "python3 -c 'import extra; assert \"/.local/\" in extra.__file__'",
    "make": "echo 'int main(){}' > a.c && make a && ./a",
    "npm": "npm init -y && npm pkg set scripts.test='node -e 1' && npm i --offline && npm test",
    "cargo": "cargo init --name demo && cargo test --offline",
}


@pytest.mark.services
@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_toolchains_work(confined, toolchain):
    make_wheel(confined.workspace)
    confined.output(TOOLCHAINS[toolchain], seconds=200)
