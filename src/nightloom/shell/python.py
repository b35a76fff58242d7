"""Python environments as commands see them: usable, never altered, importing the right code."""

import shlex
import shutil
from pathlib import Path

TEMPLATES = Path(__file__).with_name("templates")
SITE_PACKAGES = "lib/*/site-packages"
REDIRECT = "_nightloom_redirect"
SITECUSTOMIZE = f"""\
import sys, {REDIRECT}
sys.path.remove(__file__.rpartition("/")[0])
ours = sys.modules.pop("sitecustomize")
try:
    import sitecustomize
except ImportError:
    sys.modules["sitecustomize"] = ours
"""


def is_virtualenv(folder: Path) -> bool:
    try:
        return (folder / "pyvenv.cfg").is_file()
    except OSError:
        return False


def write_redirect(folder: Path, checkout: Path, cwd: Path) -> None:
    """With `folder` on PYTHONPATH, any Python finds in `cwd` what it would in `checkout`."""
    call = f"\nredirect({str(checkout)!a}, {str(cwd)!a})\n"
    folder.mkdir()
    (folder / f"{REDIRECT}.py").write_text((TEMPLATES / "redirect.py").read_text() + call)
    (folder / "sitecustomize.py").write_text(SITECUSTOMIZE)


def write_pip(folder: Path) -> None:
    folder.mkdir()
    shutil.copyfile(TEMPLATES / "pip.py", folder / "pip")
    (folder / "pip").chmod(0o755)
    (folder / "pip3").symlink_to("pip")


def layer_packages(base: Path, layer: Path, redirect: Path | None) -> None:
    """Let the packages below `layer`, where installs go, fall back on those below `base`."""
    for packages in base.glob(SITE_PACKAGES):
        own = layer / packages.relative_to(base)
        own.mkdir(parents=True, exist_ok=True)
        lines = [f"import site; site.addsitedir({str(packages)!a})"]
        if redirect:  # Here too, since a command may set a PYTHONPATH of its own.
            shutil.copy(redirect / f"{REDIRECT}.py", own / f"{REDIRECT}_layer.py")
            lines.append(f"import {REDIRECT}_layer")
        (own / "zz_nightloom.pth").write_text("\n".join(lines) + "\n")


def layer_virtualenv(base: Path, layer: Path, redirect: Path | None) -> None:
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
