"""The variables and the private home that commands get."""

import os
import re
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from nightloom.secrets import Secrets
from nightloom.shell import python
from nightloom.shell.credentials import PACKAGE_SETTINGS

INHERITED = re.compile(
    r"""USER|LOGNAME|LANG|LANGUAGE|LC_[A-Z]+|TZ|(?i:(https?|all|no)_proxy)
    |SSL_CERT_(FILE|DIR)|(CURL|REQUESTS)_CA_BUNDLE|NODE_EXTRA_CA_CERTS|GIT_SSL_CAINFO|PIP_CERT
    |NIX_SSL_CERT_FILE|CARGO_HTTP_CAINFO|UV_(NATIVE_TLS|SYSTEM_CERTS)
    |PATH|PYTHONPATH|NODE_PATH|(LD_|DYLD_)?LIBRARY_PATH|CPATH|PKG_CONFIG_PATH|CC|CXX|SDKROOT
    |DEVELOPER_DIR|JAVA_HOME|GOROOT|DOTNET_ROOT|ANDROID_HOME|CONDA_PREFIX
    |(PYENV|RBENV|NODENV)_VERSION|RUSTUP_TOOLCHAIN""",
    re.VERBOSE,
)
TOOLCHAINS = {
    "PYENV_ROOT": ".pyenv",
    "RBENV_ROOT": ".rbenv",
    "NODENV_ROOT": ".nodenv",
    "RUSTUP_HOME": ".rustup",
    "NVM_DIR": ".nvm",
    "VOLTA_HOME": ".volta",
    "ASDF_DATA_DIR": ".asdf",
    "MISE_DATA_DIR": ".local/share/mise",
    "PLAYWRIGHT_BROWSERS_PATH": ".cache/ms-playwright",
}
UNATTENDED = {
    "CI": "true",
    "TERM": "dumb",
    "PAGER": "cat",
    "EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "DEBIAN_FRONTEND": "noninteractive",
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "NPM_CONFIG_UPDATE_NOTIFIER": "false",
    "TAR_OPTIONS": "--no-same-owner",
    "PYTHONUNBUFFERED": "1",
    # Bytecode is judged fresh by size and whole seconds, which a quick edit leaves the same.
    "PYTHONDONTWRITEBYTECODE": "1",
}
GITCONFIG = """\
[user]
name = Nightloom
email = nightloom@localhost
[safe]
directory = *
"""
LOGIN = re.compile(
    r"(?<=://)[^\s/@]+@|<(password|passphrase)>[^<]*</\1>"
    r"|^[^=\n]*(?:token|password|secret|_auth|authIdent)[\w\"' -]*[=:].*$",
    re.IGNORECASE | re.MULTILINE,
)


def inherited_variables(named: Sequence[str], secrets: Secrets) -> dict[str, str]:
    variables = {"LANG": "C.UTF-8", "PATH": os.defpath}
    for name, folder in TOOLCHAINS.items():
        if name in os.environ or (Path.home() / folder).is_dir():
            variables[name] = os.environ.get(name, str(Path.home() / folder))
    for name, value in os.environ.items():
        if INHERITED.fullmatch(name) and (name == "PATH" or not secrets.find(value)):
            variables[name] = value
    return variables | UNATTENDED | {name: os.environ[name] for name in named if name in os.environ}


def installations(variables: dict[str, str]) -> list[Path]:
    """The virtualenvs and conda environments on PATH."""
    return _environments(_search_path(variables["PATH"]))


def toolchain_folders(variables: dict[str, str]) -> list[Path]:
    roots = [Path(variables[name]) for name in TOOLCHAINS if variables.get(name)]
    return [*roots, *_search_path(variables["PATH"])]


def furnish(
    home: Path, cwd: Path, variables: dict[str, str], checkout: Path | None, shared: Sequence[Path]
) -> dict[str, str]:
    """Fill a new home for commands in `cwd`, and return their variables."""
    _copy_settings(home, shared)
    own = {"HOME": str(home), **variables, "PWD": str(cwd)}
    own.pop("VIRTUAL_ENV", None)
    redirect = python.Redirect(checkout, cwd) if checkout else None
    if redirect:
        kept = installations(variables)
        for name in own.keys() & {"PATH", "PYTHONPATH", "NODE_PATH"}:
            folders = own[name].split(os.pathsep)
            own[name] = os.pathsep.join(_moved(folder, redirect, kept) for folder in folders)
    python.write_startup(startup := home / ".python-startup", redirect)
    own["PYTHONPATH"] = os.pathsep.join(filter(None, [str(startup), own.get("PYTHONPATH")]))
    if "PYENV_ROOT" in own:
        python.write_pyenv_hooks(hooks := home / ".pyenv-hooks")
        own["PYENV_HOOK_PATH"] = str(hooks)
    python.layer_packages(Path.home() / ".local", home / ".local", redirect)
    return own | _programs(home, cwd, own["PATH"], redirect)


def _search_path(value: str) -> list[Path]:
    """Without relative entries, through which a patch could replace the programs that check it."""
    return [Path(entry) for entry in dict.fromkeys(value.split(os.pathsep)) if entry[:1] == "/"]


def _environments(folders: Sequence[Path]) -> list[Path]:
    return [
        folder.parent
        for folder in folders
        if python.is_virtualenv(folder.parent) or os.path.lexists(folder.parent / "conda-meta")
    ]


def _project_first(folders: list[Path], cwd: Path, project: Path) -> list[Path]:
    """Nightloom's own environment lacks the project's packages, so it is only a fallback."""
    active = [
        environment
        for environment in _environments(folders)
        if environment.parent.resolve() == project or not environment.samefile(sys.prefix)
    ][:1]
    # `uv run nightloom` puts its own ahead of the one that the user activated.
    first = active if "UV_RUN_RECURSION_DEPTH" in os.environ else []
    if not active:
        first = [each for each in (project / ".venv", project / "venv") if _works(each)][:1]
        folders = _own_last(folders)
    if not active or active[0].parent.resolve() == project:
        first = [cwd / ".venv", *first]  # `setup` may be about to make it.
    return list(dict.fromkeys([*(environment / "bin" for environment in first), *folders]))


def _own_last(folders: list[Path]) -> list[Path]:
    """`uv run` and `uvx` put Nightloom's ahead of a Python that the user runs tests with."""
    others = [each for each in folders if each.parent != Path(sys.prefix)]
    pytest = shutil.which("pytest", path=os.pathsep.join(map(str, others)))
    # A version manager has a shim for each program of any version, even one that is not in use.
    is_theirs = pytest and "/shims/" not in pytest and Path(pytest).with_name("python3").exists()
    return [*others, *folders] if is_theirs and "UV" in os.environ else folders


def _works(virtualenv: Path) -> bool:
    return python.is_virtualenv(virtualenv) and os.access(virtualenv / "bin/python", os.X_OK)


def _moved(folder: str, redirect: python.Redirect, kept: Sequence[Path]) -> str:
    real = Path(os.path.realpath(folder))
    if not folder.startswith("/") or not real.is_relative_to(redirect.checkout):
        return folder
    if any(real.is_relative_to(installation.resolve()) for installation in kept):
        return folder
    return str(redirect.cwd / real.relative_to(redirect.checkout))


def _programs(home: Path, cwd: Path, path: str, redirect: python.Redirect | None) -> dict[str, str]:
    on_path = _search_path(path)
    folders = _project_first(on_path, cwd, redirect.checkout if redirect else cwd)
    active: dict[str, str] = {}
    for index, folder in enumerate(folders):
        if folder.name == "bin" and python.is_virtualenv(folder.parent):
            if not folder.resolve().is_relative_to(cwd):
                folders[index] = home / f".venv{index}/bin"
                python.layer_virtualenv(folder.parent, folders[index].parent, redirect)
            # Nightloom's own is not the project's: uv and Poetry should make their usual one.
            if folder in on_path and not folder.parent.samefile(sys.prefix):
                active.setdefault("VIRTUAL_ENV", str(folders[index].parent))
    installed = [home / name for name in (".local/bin", ".cargo/bin", "go/bin")]
    if shutil.which("python3", path=path):
        python.write_pip(home / ".pip-bin")
        installed.insert(0, home / ".pip-bin")
    # uv finds these on PATH, and can still download others into the private home.
    uv_pythons = os.environ.get("UV_PYTHON_INSTALL_DIR", Path.home() / ".local/share/uv/python")
    folders = [*installed, *folders, *sorted(Path(uv_pythons).glob("*/bin"))]
    return {"PATH": os.pathsep.join(map(str, folders)), **active}


def _copy_settings(home: Path, shared: Sequence[Path]) -> None:
    """What the job shares from the user's home appears at the same place in the private one."""
    linked = [path.relative_to(Path.home()) for path in shared if Path.home() in path.parents]
    files = {Path(".gitconfig"): GITCONFIG}
    for name in (*PACKAGE_SETTINGS, ".tool-versions", ".config/mise/config.toml"):
        with suppress(OSError):
            files[Path(name)] = LOGIN.sub("", (Path.home() / name).read_text(errors="replace"))
    for relative in sorted({*files, *linked}):
        if not any(parent in linked for parent in relative.parents):
            (home / relative).parent.mkdir(parents=True, exist_ok=True)
            if relative in linked:
                (home / relative).symlink_to(Path.home() / relative)
            else:
                (home / relative).write_text(files[relative])
