"""Makes editable installs of the user's checkout lead to the working copy instead."""

import os
import sys


def redirect(checkout: str, copy: str) -> None:
    def moved(path: str) -> str:
        real = os.path.realpath(path) + os.sep
        is_installed = "site-packages" in real or real.startswith(sys.base_prefix + "/lib/")
        if is_installed or (
            real.startswith(copy + os.sep) or not real.startswith(checkout + os.sep)
        ):
            return path
        return copy + real[len(checkout) : -1]

    # Python skips what a .pth file names if it cannot see it, and the sandbox hides the checkout.
    hidden = [moved(path) for path in _named_by_pth_files() if moved(path) != path]
    sys.path[:] = dict.fromkeys([*map(moved, sys.path), *hidden])
    for name, module in list(sys.modules.items()):
        if name.startswith("__editable__"):  # setuptools
            mapping, namespaces = getattr(module, "MAPPING", {}), getattr(module, "NAMESPACES", {})
            mapping.update({key: moved(path) for key, path in mapping.items()})
            namespaces.update({key: list(map(moved, paths)) for key, paths in namespaces.items()})
        elif name == "editables.redirector":  # hatchling and pdm
            mapping = module.RedirectingFinder._redirections
            mapping.update({key: moved(path) for key, path in mapping.items()})


def _named_by_pth_files() -> "list[str]":
    lines = []
    for folder in sys.path:
        if folder.endswith("-packages") and os.access(folder, os.R_OK):
            for name in sorted(os.listdir(folder)):  # noqa: PTH208 (pathlib would slow every start)
                if name.endswith(".pth"):
                    with open(folder + os.sep + name, errors="replace") as file:  # noqa: PTH123
                        lines += file.read().splitlines()
    return [line for line in lines if line.startswith(os.sep)]
