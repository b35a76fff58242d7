"""oh-my-pi's session files, versions 1 to 3: a tree of entries, one on each line."""

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from nightloom.config.files import read_limited
from nightloom.errors import BadInput
from nightloom.records import Json, Record

MAX_BYTES = 200_000_000
NEWEST_VERSION = 3


class Block(Record):
    type: str
    text: str = ""
    thinking: str = ""
    data: str = ""
    id: str = ""
    name: str = ""
    arguments: Json = Field(default_factory=dict)


def _as_blocks(content: Any) -> Any:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


Content = Annotated[tuple[Block, ...], BeforeValidator(_as_blocks)]


class MentionedFile(Record):
    path: str
    content: str = ""


class Message(Record):
    role: str
    content: Content = ()
    synthetic: bool = False
    provider: str = ""
    model: str = ""
    stop_reason: str = ""
    tool_call_id: str = ""
    is_error: bool = False
    command: str = ""
    code: str = ""
    output: str = ""
    exit_code: int | None = None
    exclude_from_context: bool = False
    files: tuple[MentionedFile, ...] = ()


class Line(Record):
    type: str
    number: int
    id: str | None = None
    parent_id: str | None = None
    message: Message | None = None
    content: Content = ()
    summary: str = ""
    method: str | None = None
    first_kept_entry_id: str | None = None
    first_kept_entry_index: int | None = None
    tokens_before: int = 0
    tokens_after: int = 0
    preserve_data: Json | None = None
    version: int = 1
    cwd: str = ""


@dataclass
class SessionFile:
    path: Path
    cwd: str = ""
    branch: list[Line] = field(default_factory=list)
    """From the root, or the latest `/clear`, to the last line of the file."""
    problems: list[str] = field(default_factory=list)

    @property
    def model(self) -> str | None:
        said = (line.message for line in reversed(self.branch) if line.message)
        return next((f"{each.provider}/{each.model}" for each in said if each.model), None)

    def blob(self, reference: str) -> Path | None:
        """Blobs are in the agent's folder, above `sessions`, or travel beside a copied file."""
        if digest := re.fullmatch(r"blob:sha256:([0-9a-f]{64})", reference):
            folders = (*self.path.absolute().parents[:4], Path.home() / ".omp/agent")
            files = (folder / "blobs" / digest[1] for folder in folders)
            return next(filter(Path.is_file, files), None)
        return None


def read_session(path: Path) -> SessionFile:
    file = SessionFile(path)
    lines = [line for line in _lines(file) if line.type != "title"]
    if not lines or lines[0].type != "session":
        raise BadInput(
            f"{path} does not start as a session of oh-my-pi: name a file in ~/.omp/agent/sessions."
        )
    header, *entries = lines
    if header.version > NEWEST_VERSION:
        raise BadInput(f"{path} has the format {header.version}: upgrade Nightloom to read it.")
    branch = _in_a_row(lines) if header.version < 2 else _latest_branch(entries, file)
    cleared = max((n + 1 for n, e in enumerate(branch) if e.type == "reset_boundary"), default=0)
    file.cwd, file.branch = header.cwd, branch[cleared:]
    return file


def _lines(file: SessionFile) -> list[Line]:
    lines = []
    for number, text in enumerate(read_limited(file.path, MAX_BYTES).splitlines(), 1):
        try:
            if text.strip():
                values = json.loads(text.decode("utf-8-sig", errors="replace"))
                lines.append(Line.model_validate(values | {"number": number}))
        except (ValueError, TypeError, RecursionError):
            file.problems.append(f"line {number} is malformed, and is left out")
    return lines


def _in_a_row(lines: list[Line]) -> list[Line]:
    """Version 1 has no ids, and counts entries from its header."""
    return [
        line.model_copy(
            update={"id": str(index), "first_kept_entry_id": str(line.first_kept_entry_index)}
        )
        for index, line in enumerate(lines[1:], 1)
    ]


def _latest_branch(entries: list[Line], file: SessionFile) -> list[Line]:
    """Parents come before their children, so no cycle can form."""
    position_of: dict[str | None, int] = {}
    parents: list[int] = []
    for position, entry in enumerate(entries):
        # A lost parent must not take all earlier work with it.
        is_root = entry.parent_id is None and entry.id is not None
        parents.append(-1 if is_root else position_of.get(entry.parent_id, position - 1))
        if entry.parent_id and entry.parent_id not in position_of:
            file.problems.append(f"line {entry.number} has lost its parent, so follows the last")
        if entry.id:
            position_of[entry.id] = position
    branch, position = [], len(entries) - 1
    while position >= 0:
        branch.append(entries[position])
        position = parents[position]
    return branch[::-1]
