"""Python environments as commands see them: usable, never altered, importing the right code."""

import json
import shlex
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote, urlsplit

TEMPLATES = Path(__file__).with_name("templates")
SITE_PACKAGES = "lib/*/site-packages"
REDIRECT = "_nightloom_redirect"


def is_virtualenv(folder: Path) -> bool:
    try:
        return (folder / "pyvenv.cfg").is_file()
    except OSError:
        return False


@dataclass(frozen=True)
class Redirect:
    """Makes Python find in `cwd` what it would have found in the user's checkout."""

    checkout: Path
    cwd: Path

    def write_module(self, file: Path) -> None:
        call = f"\nredirect({str(self.checkout)!a}, {str(self.cwd)!a})\n"
        file.write_text((TEMPLATES / "redirect.py").read_text() + call)

    def sources_of_copies(self, packages: Path) -> Iterator[Path]:
        """Where to import from instead of what a plain `pip install .` copied from the checkout."""
        for record in packages.glob("*.dist-info/direct_url.json"):
            with suppress(OSError, ValueError, KeyError):
                origin = json.loads(record.read_bytes())
                if not origin["dir_info"].get("editable"):
                    source = Path(unquote(urlsplit(origin["url"]).path)).resolve()
                    project = self.cwd / source.relative_to(self.checkout)
                    yield project / "src" if (project / "src").is_dir() else project


def write_startup(folder: Path, redirect: Redirect | None) -> None:
    """It works on any Python that has `folder` on PYTHONPATH."""
    folder.mkdir()
    shutil.copyfile(TEMPLATES / "startup.py", folder / "sitecustomize.py")
    if redirect:
        redirect.write_module(folder / f"{REDIRECT}.py")


def write_pip(folder: Path) -> None:
    folder.mkdir()
    shutil.copyfile(TEMPLATES / "pip.py", folder / "pip")
    (folder / "pip").chmod(0o755)
    (folder / "pip3").symlink_to("pip")


def write_pyenv_hooks(folder: Path) -> None:
    """After a good install pyenv rewrites its shims, and fails the command if it cannot."""
    (folder / "exec").mkdir(parents=True)
    (folder / "exec/no-rehash.bash").write_text("pyenv-rehash() { :; }; export -f pyenv-rehash\n")


def layer_packages(base: Path, layer: Path, redirect: Redirect | None) -> None:
    """Let the packages below `layer`, where installs go, fall back on those below `base`."""
    for packages in base.glob(SITE_PACKAGES):
        own = layer / packages.relative_to(base)
        own.mkdir(parents=True, exist_ok=True)
        lines = [f"import site; site.addsitedir({str(packages)!a})"]
        if redirect:  # Here too, since a command may set a PYTHONPATH of its own.
            redirect.write_module(own / f"{REDIRECT}_layer.py")
            lines = [*map(str, redirect.sources_of_copies(packages)), *lines]
            lines.append(f"import {REDIRECT}_layer")
        (own / "zz_nightloom.pth").write_text("\n".join(lines) + "\n")


def layer_virtualenv(base: Path, layer: Path, redirect: Redirect | None) -> None:
    """Make a virtualenv with all the packages and programs of `base`, copying none."""
    (layer / "bin").mkdir(parents=True)
    shutil.copyfile(base / "pyvenv.cfg", layer / "pyvenv.cfg")
    layer_packages(base, layer, redirect)
    for program in (base / "bin").iterdir():
        own = layer / "bin" / program.name
        if not program.is_file() or "activate" in program.name:
            continue
        if _is_python_script(program):
            command = shlex.join([str(layer / "bin/python"), str(program)])
            own.write_text(f'#!/bin/sh\nexec {command} "$@"\n')
            own.chmod(0o755)
        else:
            own.symlink_to(program.resolve())


def _is_python_script(program: Path) -> bool:
    with program.open("rb") as file:
        first, second = file.readline(1024), file.readline(1024)
    return first.startswith(b"#!") and (b"python" in first or second.startswith(b"'''exec'"))
