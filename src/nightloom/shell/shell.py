"""A session's commands, and the files that they may touch."""

import os
import shutil
import signal
import sys
import tempfile
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from nightloom.config.job import SandboxSettings
from nightloom.errors import NightloomError
from nightloom.secrets import Secrets
from nightloom.session.folders import remove_folder
from nightloom.shell.credentials import credential_paths
from nightloom.shell.environment import (
    furnish,
    inherited_variables,
    installations,
    toolchain_folders,
)
from nightloom.shell.keeper.client import IMPORT_ROOT, Keeper
from nightloom.shell.keeper.plan import Access, FileRules, access_to
from nightloom.shell.output import BoundedOutput
from nightloom.shell.sandbox import choose_sandbox
from nightloom.stopping import StopSignal

ARGUMENT_CHARS = 30_000
"""Within Linux's limit on one argument, at four bytes a character."""


@dataclass(frozen=True)
class Completed:
    exit_code: int | None
    """None if the command timed out."""
    timed_out: bool
    output: str


@dataclass
class _Place:
    """A working folder with a home of its own, so that no other folder's commands can sway it."""

    cwd: Path
    handle: int
    """Holding the folder open tells it from a later one at the same path."""
    private: Path
    variables: dict[str, str]
    keepers: dict[bool, tuple[Keeper, Path]] = field(default_factory=dict)
    """With its temporary folder, by whether it runs trusted commands."""
    model_path: str = ""

    def hide_missing_virtualenv(self) -> None:
        """One that the model makes has no packages, as it has no network, so it stays off PATH."""
        programs, folders = self.cwd / ".venv/bin", self.variables["PATH"].split(os.pathsep)
        missing = None if os.access(programs, os.X_OK) else str(programs)
        self.model_path = os.pathsep.join(folder for folder in folders if folder != missing)

    def close(self) -> None:
        for keeper, _ in self.keepers.values():
            keeper.close()
        os.close(self.handle)
        remove_folder(self.private)


class Shell:
    def __init__(
        self,
        *,
        scratch: Path,
        settings: SandboxSettings,
        variables: Sequence[str],
        secrets: Secrets,
        stop: StopSignal,
        hidden: Sequence[Path],
        readable: Sequence[Path] = (),
        checkout: Path | None = None,
    ) -> None:
        self.secrets = secrets
        self._sandbox = choose_sandbox(settings)
        self._scratch = scratch.resolve()
        self._network = settings.network
        self._stop = stop
        self._checkout = checkout.resolve() if checkout else None
        self._variables = inherited_variables(variables, secrets)
        read, write = _expanded(settings.read), _expanded(settings.write)
        self._shared = [*read, *write]
        self._rules = (
            _rules("read", self._toolchains())
            | _rules("none", [*credential_paths(set(variables)), *hidden])
            | self._checkout_rules()
            | _rules("read", [IMPORT_ROOT, Path(sys.base_prefix), *installations(self._variables)])
            | _rules("read", [*readable, *read])
            | _rules("write", write)
        )
        self._places: dict[Path, _Place] = {}
        self._busy = threading.Lock()

    @property
    def description(self) -> str:
        return self._sandbox.description

    def run(self, command: str, *, cwd: Path, seconds: float, trusted: bool = False) -> Completed:
        """`trusted` is for setup and checks, which always have the network."""
        output = BoundedOutput()
        with self._busy:
            self._stop.check()
            place = self._place(cwd)
            keeper, tmp = self._keeper(place, trusted)
            env = {"TMPDIR": str(tmp), **place.variables}
            if not trusted:
                env["PATH"] = place.model_path
            request = {"argv": _bash(command), "cwd": str(place.cwd), "env": env}
            try:
                exit_code = keeper.run(request, seconds, self._stop, output.add)
            except OSError:
                output.add(b"\n[The process that runs commands was killed.]\n")
                exit_code = 128 + signal.SIGKILL
            if trusted:
                place.hide_missing_virtualenv()
        self._stop.check()
        return Completed(exit_code, exit_code is None, output.text(self.secrets))

    def open(self, path: Path, flags: int, *, cwd: Path) -> int:
        """`os.open` from inside the model's sandbox. Never blocks; O_CREAT makes parents too."""
        with self._busy:
            place = self._place(cwd)
            keeper, tmp = self._keeper(place, trusted=False)
            home = place.variables["HOME"]
            if start := {"~": home, "$HOME": home, "$TMPDIR": str(tmp)}.get(
                str(path).split("/")[0]
            ):
                path = Path(start, *path.parts[1:])
            return keeper.open(place.cwd / path, flags)

    def stop_background(self) -> None:
        """End whatever earlier commands left running."""
        with self._busy:
            self._forget_replaced_folders()
            for place in self._places.values():
                for keeper, _ in place.keepers.values():
                    keeper.kill_all()
                # Setup and checks are over here, and a fleet pays for each idle keeper in memory.
                if trusted := place.keepers.pop(True, None):
                    trusted[0].close()

    def close(self) -> None:
        for place in list(self._places.values()):
            for keeper, _ in list(place.keepers.values()):
                keeper.hang_up()
        with self._busy:
            while self._places:
                self._places.popitem()[1].close()

    def _toolchains(self) -> list[Path]:
        """They stay readable below a hidden folder, as nvm must in ~/.config."""
        folders = (folder.resolve() for folder in toolchain_folders(self._variables))
        return [each for each in folders if self._checkout not in each.parents]

    def _checkout_rules(self) -> FileRules:
        """Hidden, so that nothing tests its code by mistake or reads its untracked secrets."""
        if not self._checkout or Path.home().is_relative_to(self._checkout):
            return {}
        virtualenvs = [config.parent for config in self._checkout.glob("*/pyvenv.cfg")]
        needed = [*self._checkout.glob(".git/objects"), *virtualenvs]
        return _rules("none", [self._checkout]) | _rules("read", needed)

    def _place(self, cwd: Path) -> _Place:
        cwd = cwd.resolve()
        self._forget_replaced_folders()
        if cwd not in self._places:
            self._scratch.mkdir(parents=True, exist_ok=True)
            private = Path(tempfile.mkdtemp(prefix="", dir=self._scratch))
            variables = furnish(
                private / "home", cwd, self._variables, self._checkout, self._shared
            )
            self._places[cwd] = _Place(cwd, os.open(cwd, os.O_RDONLY), private, variables)
            self._places[cwd].hide_missing_virtualenv()
        return self._places[cwd]

    def _forget_replaced_folders(self) -> None:
        for cwd, place in list(self._places.items()):
            if not (cwd.exists() and os.path.samestat(cwd.stat(), os.fstat(place.handle))):
                self._places.pop(cwd).close()

    def _keeper(self, place: _Place, trusted: bool) -> tuple[Keeper, Path]:
        if trusted in place.keepers and not place.keepers[trusted][0].is_alive:
            place.keepers.pop(trusted)[0].close()
        if trusted not in place.keepers:
            tmp = Path(tempfile.mkdtemp(prefix="", dir=place.private))
            rules = self._rules | _rules("write", [place.cwd, place.private / "home"])
            rules = {
                path: access
                for path, access in rules.items()
                if access != "read" or access_to(Path(path).parent, rules) != "write"
            }
            try:
                keeper = self._sandbox.start(rules, tmp, network=trusted or self._network)
            except OSError as error:
                raise NightloomError(
                    f"The sandbox ({self.description}) did not start ({error}): check "
                    "`sandbox.read` and `sandbox.write`, or set `sandbox.mode: none`."
                ) from error
            place.keepers[trusted] = keeper, self._sandbox.make_tmpdir(tmp)
        return place.keepers[trusted]


def _expanded(paths: Iterable[str]) -> list[Path]:
    return [Path(path).expanduser().absolute() for path in paths]


def _rules(access: Access, paths: Iterable[Path]) -> FileRules:
    return {os.path.realpath(path): access for path in paths}


def _bash(command: str) -> list[str]:
    bash = shutil.which("bash") or "/bin/sh"
    if len(command) <= ARGUMENT_CHARS:
        return [bash, "-c", "--", command, "bash"]
    parts = (command[at : at + ARGUMENT_CHARS] for at in range(0, len(command), ARGUMENT_CHARS))
    return [bash, "-c", 'eval "set --; $(printf %s "$@")"', "bash", *parts]
