import pytest

from nightloom.agent.prerequisites import require_installed
from nightloom.errors import SetupFailed
from nightloom.session.entries.lifecycle import CheckRun

NO_PYTZ = "ModuleNotFoundError: No module named 'pytz'"


@pytest.fixture
def workspace(bench):
    return bench.clone(bench.repo({"requirements.txt": "pytz\nruff\n"}))


def checks(output, exit_code=1):
    return [CheckRun(command="make test", exit_code=exit_code, output=output)]


def test_a_check_that_passes_lacks_nothing(workspace):
    require_installed(checks(NO_PYTZ, exit_code=0), workspace, ["Set the rate to 2."])


@pytest.mark.parametrize(
    "task", ["Replace PyTZ with zoneinfo.", "Fix the failing import.", "Mend the ImportError."]
)
def test_an_import_that_the_task_is_about_is_the_models_to_change(workspace, task):
    require_installed(checks(NO_PYTZ), workspace, ["Read the code.", task])


@pytest.mark.parametrize(
    ("output", "task"),
    [
        (NO_PYTZ, "Fix an important bug."),
        ("/usr/bin/python3: No module named ruff", "Sort the imports as ruff wants."),
    ],
)
def test_any_other_declared_module_stops_the_job(workspace, output, task):
    with pytest.raises(SetupFailed, match="pip install -r requirements"):
        require_installed(checks(output), workspace, [task])
