"""Starting a server in a folder of its own, waiting for it, and stopping it."""

import os
import pwd
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.support.services.programs import IS_ROOT

HOST = "127.0.0.1"
START_SECONDS, STOP_SECONDS = 240, 15
NO_REPORTING = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    "MINIO_CALLHOME_ENABLE": "off",
    "MINIO_UPDATE": "off",
    "ORT_DISABLE_TELEMETRY": "1",
    "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_TELEMETRY_ENABLE_RESOURCE_METRICS": "false",
}


@dataclass(frozen=True)
class Site:
    """A folder, a free port and an account, for one server."""

    folder: Path
    port: int
    account: pwd.struct_passwd

    @property
    def url(self):
        return f"http://{HOST}:{self.port}"

    def run(self, *command):
        done = subprocess.run(command, capture_output=True, text=True, **self._options({}))
        if done.returncode:
            raise RuntimeError(f"{command[0]} failed:\n{done.stdout}{done.stderr}")
        return done.stdout.strip()

    def answers(self, path):
        with suppress(httpx.TransportError):
            return httpx.get(self.url + path, trust_env=False).is_success
        return False

    @contextmanager
    def serving(self, command, is_ready, env=None):
        log = self.folder / "server.log"
        with log.open("wb") as output:
            options = self._options(env or {})
            server = subprocess.Popen(
                command, stdout=output, stderr=output, start_new_session=True, **options
            )
        try:
            deadline = time.monotonic() + START_SECONDS
            while not is_ready():
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start:\n{log.read_text()[-4000:]}")
                time.sleep(0.1)
            yield
        finally:
            _stop(server)

    def _options(self, env):
        """A server sees none of the caller's variables, so none of their keys or settings."""
        basics = {"PATH": os.defpath, "HOME": str(self.folder), "USER": self.account.pw_name}
        options = {
            "cwd": self.folder,
            "env": basics | NO_REPORTING | env,
            "stdin": subprocess.DEVNULL,
        }
        if IS_ROOT:
            options.update(user=self.account.pw_uid, group=self.account.pw_gid, extra_groups=[])
        return options


@contextmanager
def new_site(*, refuses_root=False):
    account = pwd.getpwnam("nobody") if IS_ROOT and refuses_root else pwd.getpwuid(os.geteuid())
    with tempfile.TemporaryDirectory(prefix="nightloom-service-") as folder:
        os.chown(folder, account.pw_uid, -1)
        yield Site(Path(folder), _free_port(), account)


def _free_port():
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def _stop(server):
    server.send_signal(signal.SIGINT)  # After SIGTERM, PostgreSQL would wait for its clients.
    with suppress(subprocess.TimeoutExpired):
        server.wait(STOP_SECONDS)
    with suppress(ProcessLookupError):
        os.killpg(server.pid, signal.SIGKILL)
    server.wait()
