"""The Python modules that a repository expects to be installed."""

import posixpath
import re
import shlex
import tomllib
from collections.abc import Iterator
from typing import Any

from nightloom.workspace.check_reach import table
from nightloom.workspace.workspace import Workspace

_INSTALLABLE = re.compile(r"^\[(project|tool\.poetry|metadata)\]|\bsetup\(", re.MULTILINE)
_MANIFEST = re.compile(
    r"(.*/)?(pyproject\.toml|setup\.(py|cfg)|Pipfile|([^/]*requirements[^/]*|requirements/[^/]*)\.txt)"
)
_MAX_MANIFESTS = 50
_DISTRIBUTIONS = {
    "attr": "attrs",
    "bs4": "beautifulsoup4",
    "cv2": "opencv_python",
    "pil": "pillow",
    "rest_framework": "djangorestframework",
    "skimage": "scikit_image",
    "sklearn": "scikit_learn",
}


def command_to_install(module: str, workspace: Workspace) -> str | None:
    """None for a module that may be the model's to write, or to stop importing."""
    files = set(workspace.repository.files(workspace.origin))
    manifests = sorted(filter(_MANIFEST.fullmatch, files), key=lambda path: (path.count("/"), path))
    for path in manifests[:_MAX_MANIFESTS]:
        folder, name = posixpath.split(path)
        text = (workspace.read_at(workspace.origin, path) or b"").decode(errors="replace")
        is_own = _INSTALLABLE.search(text) and not files.isdisjoint(_sources(module, folder))
        if is_own or any(_provides(each, module) for each in _requirements(name, text)):
            return _installer(path, files)
    return None


def _installer(manifest: str, files: set[str]) -> str:
    if manifest.endswith(".txt"):
        return f"pip install -r {shlex.quote(manifest)}"
    if manifest.endswith("Pipfile"):
        return "pipenv install --dev --system"
    if manifest == "pyproject.toml" and "uv.lock" in files:
        return "uv sync"
    return f"pip install -e {shlex.quote(posixpath.join('.', manifest).rpartition('/')[0])}"


def _sources(module: str, folder: str) -> Iterator[str]:
    for top in ("", "src"):
        yield posixpath.join(folder, top, f"{module}.py")
        yield posixpath.join(folder, top, module, "__init__.py")


def _provides(requirement: str, module: str) -> bool:
    """A distribution is usually named for its module, as PyYAML and python-dateutil are."""
    name = re.sub(r"[-.]", "_", re.split(r"[^\w.-]", requirement.strip())[0]).lower()
    stem = re.escape(_DISTRIBUTIONS.get(module.lower(), module.lower()))
    return bool(re.fullmatch(rf"(py|python_)?{stem}(_py|_python|_binary|_headless)?", name))


def _requirements(file_name: str, text: str) -> list[str]:
    if file_name == "setup.py":
        lists = re.findall(r"""require\w*["']?\s*[=:]\s*[\[({]([^)}]*)""", text, re.IGNORECASE)
        return re.findall(r"""["'](\w[^"']*)["']""", " ".join(lists))
    if file_name == "setup.cfg":
        return re.findall(r"(?m)(?:^[ \t]+|_requires? *= *)(\w.*)", text)
    if file_name != "pyproject.toml":
        return text.splitlines()
    try:
        return list(_in_pyproject(tomllib.loads(text)))
    except (ValueError, RecursionError):
        return []


def _in_pyproject(document: dict[str, Any]) -> Iterator[str]:
    project, poetry = table(document, "project"), table(table(document, "tool"), "poetry")
    groups = table(poetry, "group")
    for group in (
        project.get("dependencies"),
        *table(project, "optional-dependencies").values(),
        *table(document, "dependency-groups").values(),
        *(poetry.get(key) for key in ("dependencies", "dev-dependencies")),
        *(table(groups, name).get("dependencies") for name in groups),
    ):
        if isinstance(group, list | dict):
            yield from map(str, group)
