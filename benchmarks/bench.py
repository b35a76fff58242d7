"""A scratch folder, real servers on demand, and processes to time."""

import itertools
import json
import os
import re
import select
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any, Self

import psutil

from benchmarks.workload import make_repository
from nightloom.scripted import ScriptedModel, ScriptedProvider, Step
from tests.support.services.minio import running_minio
from tests.support.services.postgres import running_postgres
from tests.support.services.prefect import running_prefect
from tests.support.services.processes import NO_REPORTING

Row = dict[str, Any]
Environment = dict[str, str]
NIGHTLOOM = (sys.executable, "-m", "nightloom")
MODEL_ID = "claude-sonnet-4-5"
MODEL = f"anthropic/{MODEL_ID}"
POLL_SECONDS = 0.05


@dataclass
class Finished:
    started: float
    seconds: float
    peak_mb: int
    """Of the process itself, without its children."""
    output: str


class Bench(ExitStack):
    def __init__(self, seed: int, peers: Path | None, referee: Path | None) -> None:
        super().__init__()
        self.seed, self.peers, self.referee = seed, peers, referee
        self._numbers = itertools.count()

    def __enter__(self) -> Self:
        self.folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="benchmark-")))
        return self

    def new_path(self, kind: str) -> Path:
        return self.folder / f"{kind}{next(self._numbers)}"

    @cached_property
    def repo(self) -> Path:
        return make_repository(self.folder / "repo", self.seed)

    @cached_property
    def postgres(self) -> Any:
        return self.enter_context(running_postgres())

    @cached_property
    def prefect_url(self) -> str:
        return str(self.enter_context(running_prefect(self.postgres)).api_url)

    @cached_property
    def minio(self) -> Any:
        return self.enter_context(running_minio())

    def environment(self, store: str = "folder", *, with_server: bool = False) -> Environment:
        """A new user with an empty home."""
        (home := self.new_path("home")).mkdir()
        variables = NO_REPORTING | {"PATH": os.environ["PATH"], "HOME": str(home)}
        if store == "MinIO":
            variables |= self.minio.environment
            variables["NIGHTLOOM_STORE"] = f"s3://{self.minio.create_bucket()}/store"
        return variables | ({"PREFECT_API_URL": self.prefect_url} if with_server else {})

    def job(self, **settings: Any) -> Path:
        job = {
            "name": "review",
            "task": "Review each module, and mark it as reviewed.",
            "repos": str(settings.pop("repos", None) or self.repo),
            "model": MODEL,
            "limits": {"turns": 10_000, "usd": 10_000},
        }
        (path := self.new_path("job").with_suffix(".yml")).write_text(json.dumps(job | settings))
        return path

    def run(self, command: Sequence[Any], environment: Mapping[str, str]) -> Finished:
        output, errors, peak = self.new_path("out"), self.new_path("err"), 0
        with output.open("w") as out, errors.open("w") as err:
            started = time.time()
            child = psutil.Popen(
                list(map(str, command)), env=environment, cwd=self.folder, stdout=out, stderr=err
            )
            exited = os.pidfd_open(child.pid)
            while not select.select([exited], [], [], POLL_SECONDS)[0]:
                peak = max(peak, _peak_kb(child.pid))
            seconds = time.time() - started
            os.close(exited)
        if child.wait():
            raise RuntimeError(f"{command} failed:\n{errors.read_text()[-2000:]}")
        return Finished(started, seconds, peak // 1024, output.read_text(errors="replace"))

    def median_seconds(self, command: Sequence[Any], environment: Mapping[str, str]) -> float:
        return statistics.median(self.run(command, environment).seconds for _ in range(5))

    @contextmanager
    def worker(self, environment: Environment) -> Iterator[None]:
        command = [sys.executable, "-m", "prefect", "worker", "start", "--pool", "nightloom"]
        variables = environment | {"PREFECT_WORKER_QUERY_SECONDS": "1"}
        with subprocess.Popen(
            command,
            env=variables,
            cwd=self.folder,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        ) as worker:
            assert worker.stdout
            next(line for line in worker.stdout if b"started" in line)
            threading.Thread(target=worker.stdout.read, daemon=True).start()
            try:
                yield
            finally:
                worker.kill()  # It turns SIGTERM into SIGINT, which a background job ignores.


def _peak_kb(pid: int) -> int:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) if found else 0


def scripted(script: Sequence[Step], **model: Any) -> ScriptedProvider:
    return ScriptedProvider(script, {MODEL_ID: ScriptedModel(**model)}, figures_only=True)


def gap_ms(provider: ScriptedProvider, part: slice = slice(None)) -> float:
    """The median time from a reply to the next request: the agent's overhead, its tool included."""
    turns = [request for request in provider.requests if not request.is_aside]
    gaps = [after.arrived - before.replied for before, after in pairwise(turns) if before.replied]
    return 1000 * statistics.median(gaps[part])
