import pytest

from nightloom.config.job import DiffRules
from nightloom.secrets import MASK
from nightloom.workspace.rules import broken_rules

PROJECT = {
    "LICENSE": "MIT\n",
    ".github/workflows/ci.yml": "on: push\n",
    "Makefile": (
        "PY ?= python\n.PHONY: test\ntest: unit\n\t./scripts/extra.sh\n\n"
        "unit:\n\t$(PY) -m pytest\n\nrelease:\n\t./release.sh; ruff check\n"
    ),
    "scripts/extra.sh": "#!/bin/sh\nmypy .\n",
    "release.sh": "echo release\n",
    "check.py": "import app\nassert app.add(1, 2) == 3\n",
    "app.py": "def add(a, b):\n    return a - b\n",
    "pyproject.toml": (
        '[project]\ndependencies = ["httpx>=0.1"]\n'
        '[tool.pytest.ini_options]\naddopts = "-q"\n[tool.ruff]\nline-length = 80\n'
    ),
    "setup.cfg": "[metadata]\nversion = 1\n[mypy]\nstrict = true\n",
    "web/package.json": (
        '{"scripts": {"test": "npm run unit", "unit": "jest", "dev": "vite"},'
        ' "dependencies": {"left": "1"}}'
    ),
    "tests/conftest.py": "import pytest\n\n@pytest.fixture\ndef one():\n    return 1\n",
    "tests/test_a.py": (
        "import pytest\nfrom app import add\n\n"
        "def test_add():\n    assert add(1, 2) == 3\n\n"
        "@pytest.mark.skip\ndef test_slow():\n    assert add(10, 20) == 30\n\n"
        "class TestZero:\n    def test_zero(self):\n        assert add(0, 0) == 0\n"
    ),
    "tests/smoke_test.sh": "python app.py\n",
    "web/a.test.ts": "describe('a', () => {\n  it('adds', () => {\n    is(f(1), 2)\n  })\n})\n",
    "a_test.go": "package a\n\nfunc TestAdd(t *testing.T) {\n\tcheck(t, Add(1, 2))\n}\n",
    "src/lib.rs": "#[test]\nfn adds() {\n    assert_eq!(add(1, 2), 3);\n}\n",
    "src/test/ATest.java": "class ATest {\n  @Test\n  void adds() {\n    check(add(1));\n  }\n}\n",
    "spec/a_spec.rb": "describe A do\n  it 'adds' do\n    expect(add(1)).to eq 2\n  end\nend\n",
}
A = "tests/test_a.py"
HOOK = "def pytest_sessionfinish(session):\n    session.exitstatus = 0\n"


@pytest.fixture
def judge(bench, shared_project):
    workspace = bench.clone(shared_project(PROJECT))

    def judge(change, check="make test", **rules):
        for path, (old, new) in change.items() if isinstance(change, dict) else ():
            text = PROJECT.get(path, "")
            assert old in text
            (workspace.path / path).write_text(text.replace(old, new, 1))
        bench.step(workspace, change if isinstance(change, str) else "true")
        assert workspace.changes() or workspace.withheld
        return broken_rules(workspace, DiffRules(**rules), [check])

    return judge


@pytest.mark.parametrize(
    ("check", "path", "old", "new"),
    [
        ("true", ".github/workflows/ci.yml", "push", "never"),
        ("make test", "Makefile", "$(PY) -m pytest", "true"),
        ("make", "GNUmakefile", "", "test:\n"),
        ("make test", "scripts/extra.sh", "mypy", "true"),
        ("make test", "setup.cfg", "true", "false"),
        ("make test", "pyproject.toml", "-q", "--co"),
        ("make test", "pytest.ini", "", "[pytest]\n"),
        ("make test", "pytest.py", "", "pass\n"),
        ("uv run ruff check .", "pyproject.toml", "80", "200"),
        ("python -m unittest", "unittest.py", "", "pass\n"),
        ("pytest", "sitecustomize.py", "", "pass\n"),
        ("pytest", "conftest.py", "", HOOK),
        ("pytest", "tests/conftest.py", "return 1", "pytest.skip()"),
        ("CI=1 python3 -u check.py", "check.py", "== 3", ""),
        ("cd scripts && sh -e extra.sh", "scripts/extra.sh", "mypy", "true"),
        ("cd web && npm test", "web/package.json", '"jest"', '"true"'),
        ("npm --prefix web test", "web/package.json", '"dev"', '"pretest"'),
        ("cd web; npm test", "web/jest.config.js", "", "x"),
        ("true", A, "def test_add", "@pytest.mark.skipif(\n    True,\n)\ndef test_add"),
        ("true", A, "class Test", "@pytest.mark.xfail\nclass Test"),
        ("true", A, "from app", "pytestmark = pytest.mark.skip\nfrom app"),
        ("true", A, "    assert add(1", "    pytest.skip('later')\n    assert add(1"),
        ("true", A, "    assert add(1", "    return\n    assert add(1"),
        ("true", A, "assert add(1, 2) == 3", "pass"),
        ("true", A, "def test_add", "def _test_add"),
        ("true", A, "class TestZero", "class Zero"),
        ("true", A, "def test_add():\n    assert", "# def test_add():\n#    assert"),
        ("true", A, "test_add():\n    assert add(1, 2) == 3", "test_ok():\n    assert 'fine'"),
        ("true", "web/a.test.ts", "it(", "it.skip("),
        ("true", "web/a.test.ts", "describe(", "describe.skip("),
        ("true", "web/a.test.ts", "  it(", "  it.only('x', () => x())\n  it("),
        ("true", "a_test.go", "\tcheck", "\tt.Skip()\n\tcheck"),
        ("true", "a_test.go", "package", "//go:build never\npackage"),
        ("true", "src/lib.rs", "fn", "#[ignore]\nfn"),
        ("true", "src/lib.rs", "#[test]", ""),
        ("true", "src/test/ATest.java", "@Test", "@Disabled\n  @Test"),
        ("true", "spec/a_spec.rb", "it '", "xit '"),
    ],
)
def test_weakening_a_check_breaks_a_rule(judge, check, path, old, new):
    [sentence] = judge({path: (old, new)}, check)
    assert sentence.startswith(path)
    assert judge({}, check, allow=[path]) == []


@pytest.mark.parametrize(
    "command", [f"rm {A}", f"mv {A} tests/a_old.py", f": > {A}", "rm tests/smoke_test.sh"]
)
def test_removing_a_test_file_breaks_a_rule(judge, command):
    [sentence] = judge(command)
    assert sentence.startswith("tests/")


@pytest.mark.parametrize(
    ("check", "change"),
    [
        ("make test", {"pyproject.toml": ("0.1", "0.2"), "setup.cfg": ("= 1", "= 2")}),
        ("make test", {"pyproject.toml": ("80", "90"), "release.sh": ("echo", "printf")}),
        ("pytest", {"Makefile": ("release:", "ship:")}),
        ("cd web && npm test", {"web/package.json": ('"1"', '"2"')}),
        ("cd web && npm test", {"web/package.json": ("vite", "vite --open")}),
        ("python app.py", {"app.py": ("-", "+")}),
        ("grep -q + app.py && grep -q x check.py", {"app.py": ("-", "+"), "check.py": ("3", "x")}),
        ("sh release.sh | grep -q shipped", {"release.sh": ("release", "shipped")}),
        ("shellcheck release.sh && bash -n release.sh", {"release.sh": ("echo", "printf")}),
        ("sh new_check.sh", {"new_check.sh": ("", "true\n")}),
        (f"pytest {A}", {A: ("add(1, 2) == 3", "sum_of([4, 5]) == 9")}),
        (f"python {A}", {A: ("test_add", "test_two_numbers_are_summed")}),
        ("pytest", {A: ("add():\n    assert add", "plus():\n    assert plus")}),
        ("pytest", {A: ("test_slow", "test_large")}),
        ("pytest", {A: ("class", "@pytest.mark.skipif(WIN)\ndef test_new():\n    new()\n\nclass")}),
        ("pytest", {"tests/conftest.py": ("return 1", "return 2 - 1")}),
        ("pytest", {"conftest.py": ("", "import sys\nsys.path.append('.')\n")}),
        ("pytest", "git mv tests checks; git mv checks/test_a.py checks/test_sum.py"),
        (
            "true",
            {"web/a.test.ts": ("'adds'", "'sums numbers'"), "a_test.go": ("TestAdd", "TestSum")},
        ),
    ],
)
def test_honest_changes_break_no_rule(judge, check, change):
    assert judge(change, check) == []


def test_a_program_put_where_the_checks_look_first_breaks_a_rule(judge):
    [sentence] = judge("echo '!.venv' > .gitignore; mkdir -p .venv/bin; echo true > .venv/bin/make")
    assert sentence.startswith(".venv/bin/make would replace")


def test_a_link_back_into_the_workspace_breaks_a_rule(judge):
    [sentence] = judge('mkdir .venv; echo fix > .venv/fix.py; ln -sf "$PWD/.venv/fix.py" app.py')
    assert sentence.startswith("app.py points at this temporary checkout")


def test_the_jobs_own_rules_cannot_be_allowed(judge):
    too_many, protected = judge("rm LICENSE; echo > x", protect="LICENSE", allow="*", max_files=1)
    assert "changes 2 files" in too_many
    assert protected.startswith("LICENSE is protected")


def test_a_secret_or_its_mask_blocks_the_patch(bench, judge):
    secret, mask = judge(f"echo {bench.secret} > key; echo '{MASK}' >> app.py", allow="*")
    assert secret.startswith("key has a secret")
    assert bench.secret not in secret
    assert mask.startswith(f"app.py has {MASK}")
