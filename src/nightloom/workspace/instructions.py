"""What a repository tells agents."""

import posixpath
import re
from collections.abc import Callable

_NAMES = ("AGENTS.md", "CLAUDE.md")
_IMPORT = re.compile(r"^@(\S+)[ \t\r]*$", re.MULTILINE)
_MAX_FILES = 20


def find_instructions(read: Callable[[str], bytes | None]) -> tuple[str, str] | None:
    """The first file's name and text, with each line like `@OTHER.md` replaced by that file."""
    seen: set[str] = set()

    def expand(path: str) -> str | None:
        if path in seen:
            return ""
        content = read(path) if len(seen) < _MAX_FILES else None
        if content is None:
            return None
        seen.add(path)

        def imported(line: re.Match[str]) -> str:
            text = expand(posixpath.join(posixpath.dirname(path), posixpath.normpath(line[1])))
            return line[0] if text is None else text

        return _IMPORT.sub(imported, content.decode("utf-8-sig", errors="replace")).strip()

    return next(((name, text) for name in _NAMES if (text := expand(name))), None)
