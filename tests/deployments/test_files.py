import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from nightloom.config.loading import load_job
from nightloom.fleet.jobs import frozen_settings
from nightloom.scripted import say
from nightloom.store import open_store
from tests.support.runs import wait_for

TOP = Path(__file__).parents[2]
FOLDER = TOP / "deployments"


@pytest.mark.parametrize("path", sorted(FOLDER.glob("jobs/*.yml")), ids=lambda path: path.name)
def test_the_example_jobs_are_valid(path):
    settings = frozen_settings(load_job(path))
    assert settings["name"] == path.stem
    assert all(repo.startswith("https://") for repo in settings["repos"])


def test_the_manuals_job_is_valid(tmp_path):
    [text] = re.findall(r"```yaml\n(.*?)```", (TOP / "docs/operations.md").read_text(), re.DOTALL)
    (tmp_path / "job.yml").write_text(text)
    (tmp_path / "repos.txt").write_text("https://example.com/acme/legacy-shop")
    assert len(frozen_settings(load_job(tmp_path / "job.yml"))["repos"]) == 2


def test_the_dockerfile_copies_all_that_the_package_links_to():
    lines = re.findall(r"^COPY (.+) \S+$", (FOLDER / "Dockerfile").read_text(), re.MULTILINE)
    copied = {TOP / name for line in lines for name in line.split()}
    links = {path.resolve() for path in (TOP / "src").rglob("*") if path.is_symlink()}
    assert links <= copied and all(path.exists() for path in copied)


def test_only_one_service_of_the_compose_file_builds_the_image():
    services = yaml.safe_load((FOLDER / "compose.yaml").read_text())["services"]
    assert [name for name, service in services.items() if "build" in service] == ["prefect"]


def test_deploying_needs_a_name_and_a_server(cli, job_file, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", "")
    for command in ("deploy", "trigger"):
        assert "no `name`" in cli(command, "--job", job_file()).err
        done = cli(command, "--job", job_file(name="rate"))
        assert done.code == 2 and "set PREFECT_API_URL" in done.err


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"schedule": {"cron": "nightly"}}, "`schedule.cron` is not valid"),
        ({"schedule": {"cron": "0 1 * * *", "timezone": "Berlin"}}, "`schedule.timezone`"),
        ({"repos": "https://me:marker-1234@example.com/a/b"}, "holds a login"),
        ({"task": []}, "no task"),
    ],
)
def test_a_job_that_could_not_run_is_not_deployed(prefect_api, cli, job_file, settings, words):
    done = cli("deploy", "--job", job_file(name="rate", **settings))
    assert done.code == 2 and words in done.err and "marker" not in done.err


@pytest.mark.services
def test_the_compose_file_is_valid_and_listens_only_on_loopback(program):
    command = [program("docker-compose"), "--profile", "memory", "config", "--format", "json"]
    env = {"STACK_PASSWORD": "made-up-password"}
    done = subprocess.run(command, cwd=FOLDER, env=env, capture_output=True, check=True)
    services = json.loads(done.stdout)["services"]
    assert {"postgres", "prefect", "worker", "minio", "hindsight"} <= set(services)
    ports = [port for service in services.values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


@pytest.mark.services
def test_prefect_yaml_deploys_a_job_file(client, name, job_file, play, worker, cli, tmp_path):
    play([say("Nothing to do.")])
    project = yaml.safe_load((FOLDER / "prefect.yaml").read_text())
    for deployment in project["deployments"]:
        deployment["name"] = deployment["work_pool"]["name"] = name
    project["deployments"][0]["parameters"]["job"] = str(job := job_file(name=name))
    (tmp_path / "prefect.yaml").write_text(yaml.safe_dump(project))
    for arguments in (f"work-pool create {name} --type process", "deploy --all"):
        command = [sys.executable, "-m", "prefect", "--no-prompt", *arguments.split()]
        subprocess.run(command, cwd=tmp_path, check=True)
    worker()
    assert cli("trigger", "--job", job, "--wait", "--json").outcome == "no-change"
    upkeep = client.read_deployment_by_name(f"nightloom-upkeep/{name}")
    flow_run = client.create_flow_run_from_deployment(upkeep.id, parameters={"days": 0})
    wait_for(lambda: client.read_flow_run(flow_run.id).state.is_final(), 200)
    assert open_store().scan("runs") == open_store().scan("sessions") == []
