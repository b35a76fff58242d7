"""The installed programs run, and a part that is missing is a failure that names the remedy."""

import subprocess
import sys

import pytest

from tests.support.services import programs


@pytest.mark.services
@pytest.mark.parametrize("name", ["actionlint", "bwrap", "chromium", "tesseract"])
def test_the_program_runs(program, name):
    assert subprocess.check_output([program(name), "--version"]).strip()


@pytest.mark.services
def test_compose_reads_a_file_without_a_docker_engine(program):
    command = [program("docker-compose"), "--file", "-", "config", "--services"]
    assert subprocess.check_output(command, input=b"services: {web: {image: x}}") == b"web\n"


@pytest.mark.parametrize("name", ["minio", "chromium"])
def test_a_missing_program_names_the_installer(name, tmp_path, monkeypatch):
    monkeypatch.setattr(programs, "INSTALLED", tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(programs.NotInstalled, match=r"\.ci/install-services"):
        programs.program(name)


def test_a_skipped_services_test_fails_the_run(tmp_path, pytestconfig):
    test = tmp_path / "test_skipping.py"
    test.write_text("import pytest\n@pytest.mark.services\ndef test_it(): pytest.skip('absent')\n")
    options = ["--disable-plugin-autoload", "-p", "tests.support.services.fixtures"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", *options, "--rootdir", tmp_path, test],
        cwd=pytestconfig.rootpath,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 1
    assert "may not be skipped" in done.stdout
