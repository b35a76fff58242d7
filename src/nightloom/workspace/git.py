"""Runs git so that it never prompts, never hangs and never runs a hook."""

import os
import re
import signal
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from nightloom.errors import BadInput, NightloomError
from nightloom.stopping import StopSignal
from nightloom.workspace.credentials import login_for, remembered_secrets

LOCAL_SECONDS = 600
TRANSFER_SECONDS = 3600

_SETTINGS = ("core.hooksPath=/dev/null", "core.fsmonitor=", "gc.auto=0", "maintenance.auto=false")
_VARIABLES = {
    "LC_ALL": "C",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "GCM_INTERACTIVE": "never",
    "GIT_ALLOW_PROTOCOL": "file:git:http:https:ssh",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_DEFAULT_REF_FORMAT": "files",
}
# Other GIT_ variables would point git at another repository, or print credentials in a trace.
_INHERITED = ("GIT_SSH", "GIT_SSL", "GIT_CONFIG_", "GIT_PROXY", "GIT_HTTP", "GIT_EXEC_PATH")
_SSH = "ssh -o BatchMode=yes -o ConnectTimeout=30 -o ServerAliveInterval=20"
_CAUSE = re.compile(r"(remote: )?(fatal|error|ssh):| ! |.*(denied|verification failed)")
_LABELS = re.compile(r"^(remote: |fatal: |error: | ! )+")


class GitError(NightloomError):
    def __init__(self, command: str, output: str) -> None:
        for secret in remembered_secrets():
            output = output.replace(secret, "***")
        self.output = output
        lines = [line for line in output.splitlines() if line.strip()] or ["no reason given"]
        causes = [line for line in lines if _CAUSE.match(line)]
        self.reason = " ".join(_LABELS.sub("", (causes or lines)[0]).split()).rstrip(".")
        super().__init__(f"git {command} failed: {self.reason}.")


class _Process(subprocess.Popen[bytes]):
    def wait(self, timeout: float | None = None) -> int:
        """git closes its pipes as it exits. Waiting with a timeout would sleep a millisecond."""
        return super().wait()


@dataclass(frozen=True)
class Git:
    folder: Path
    variables: Mapping[str, str] = field(repr=False)
    settings: Sequence[str] = ()
    seconds: float = LOCAL_SECONDS
    stop: StopSignal = field(default_factory=StopSignal)

    @classmethod
    def isolated(cls, folder: Path) -> "Git":
        """Without the user's configuration, so that results are the same on every machine."""
        kept = {name: os.environ[name] for name in ("PATH", "GIT_EXEC_PATH") if name in os.environ}
        return cls(folder, {**kept, **_VARIABLES, "GIT_CONFIG_NOSYSTEM": "1"})

    @classmethod
    def as_user(cls, folder: Path) -> "Git":
        """With the user's configuration, and without refreshing their index."""
        kept = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or name.startswith(_INHERITED)
        }
        return cls(folder, {**kept, **_VARIABLES, "GIT_OPTIONAL_LOCKS": "0"})

    @classmethod
    def reaching(cls, url: str, folder: Path, stop: StopSignal) -> "Git":
        """For transfers: with the user's keys, helpers and proxies, and remembered credentials."""
        git = cls.as_user(folder)
        settings, variables = login_for(url)
        settings += ["http.lowSpeedLimit=1", "http.lowSpeedTime=120"]
        chose_ssh = {"GIT_SSH", "GIT_SSH_COMMAND"} & git.variables.keys()
        if not url.startswith("/") and not chose_ssh and not git.ask("config", "core.sshCommand"):
            settings.append(f"core.sshCommand={_SSH}")
        return replace(
            git.using(**variables), settings=settings, seconds=TRANSFER_SECONDS, stop=stop
        )

    def using(self, **variables: str | Path) -> "Git":
        added = {name: str(value) for name, value in variables.items()}
        return replace(self, variables={**self.variables, **added})

    def run(self, *arguments: str | Path, stdin: bytes = b"") -> bytes:
        return self.output_and_warnings(*arguments, stdin=stdin)[0]

    def output_and_warnings(
        self, *arguments: str | Path, stdin: bytes = b""
    ) -> tuple[bytes, bytes]:
        with self._start(arguments) as process:
            try:
                with self.stop.interrupting(lambda: _kill(process)):
                    output, errors = process.communicate(stdin, timeout=self.seconds)
            except subprocess.TimeoutExpired:
                raise GitError(str(arguments[0]), f"no answer in {self.seconds:g} s") from None
            finally:
                _kill(process)
        if process.returncode:
            self.stop.check()
            raise GitError(str(arguments[0]), errors.decode(errors="replace"))
        return output, errors

    def text(self, *arguments: str | Path, stdin: bytes = b"") -> str:
        return os.fsdecode(self.run(*arguments, stdin=stdin)).removesuffix("\n")

    def fields(self, *arguments: str | Path, stdin: bytes = b"") -> list[str]:
        """The output of a command that was given `-z`."""
        return split(self.run(*arguments, stdin=stdin))

    def ask(self, *arguments: str | Path, stdin: bytes = b"") -> str | None:
        """The output of a command whose failure is an answer."""
        try:
            return self.text(*arguments, stdin=stdin)
        except GitError:
            return None

    def commit_of(self, revision: str) -> str | None:
        return self.ask("rev-parse", "-q", "--verify", "--end-of-options", f"{revision}^{{commit}}")

    def _start(self, arguments: Sequence[str | Path]) -> subprocess.Popen[bytes]:
        options = [word for setting in (*_SETTINGS, *self.settings) for word in ("-c", setting)]
        try:
            # A session of its own leaves ssh no terminal to prompt on.
            return _Process(
                ["git", "-C", self.folder, *options, *arguments],
                env=self.variables,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except FileNotFoundError:
            raise BadInput("git is not on the PATH: install git 2.30 or later.") from None


def joined(items: Iterable[str], end: str = "\0") -> bytes:
    return os.fsencode("".join(item + end for item in items))


def split(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def _kill(process: subprocess.Popen[bytes]) -> None:
    if process.returncode is None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
