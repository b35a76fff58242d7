from nightloom.workspace.requirements import command_to_install

PYPROJECT = """
[project]
name = "unwritten"
dependencies = ["PyYAML>=6", "Pillow; python_version > '3'"]
optional-dependencies.db = ["psycopg2-binary"]
[dependency-groups]
dev = [{include-group = "lint"}, "pytest-django"]
[tool.poetry.group.test.dependencies]
python-dateutil = "*"
"""
FILES = {
    "pyproject.toml": PYPROJECT,
    "src/billing/__init__.py": "",
    "requirements/dev.txt": "# comment\n-r base.txt\nrequests[socks]==2.0\n",
    "old/setup.py": "setup(name='old', install_requires=['six[a]', \"toml>1\"])",
    "older/setup.cfg": "[options]\ninstall_requires =\n    attrs>=20\n",
    "web/Pipfile": '[packages]\nflask = "*"\n',
    "broken/pyproject.toml": "[",
}


def test_declared_modules_are_told_from_those_that_the_model_may_write(bench):
    workspace = bench.clone(bench.repo(FILES))
    expected = {
        **dict.fromkeys(["yaml", "PIL", "psycopg2", "dateutil", "billing"], "pip install -e ."),
        **dict.fromkeys(["unwritten", "django", "comment", "base", "old"]),
        "requests": "pip install -r requirements/dev.txt",
        "toml": "pip install -e ./old",
        "attr": "pip install -e ./older",
        "flask": "pipenv install --dev --system",
    }
    assert {module: command_to_install(module, workspace) for module in expected} == expected
