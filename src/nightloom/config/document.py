"""YAML as people type it, read into plain values that remember their lines.

Scalars stay text until the schema says what they are, so `name: 007`, `verify: true` and
`backend: off` all mean what they look like.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from nightloom.errors import BadInput
from nightloom.records import Json

MAX_BYTES = 1_000_000
MAX_ATTACHMENT_BYTES = 50 * 2**20
MAX_DEPTH = 20
MAX_VALUES = 100_000
NULLS = {"", "~", "null", "Null", "NULL"}

KeyPath = tuple[str | int, ...]


@dataclass
class Document:
    """Settings from one place. `origin` names that place in errors."""

    origin: str
    values: Json
    lines: dict[KeyPath, int] = field(default_factory=dict)


def read_limited(path: Path, limit: int = MAX_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise BadInput(f"Cannot read {path} ({error.strerror}): check the path.") from error
    if len(data) > limit:
        raise BadInput(f"{path} is larger than the limit of {limit / 1e6:g} MB: make it smaller.")
    return data


def read_attachment(path: Path) -> str:
    data = read_limited(path, MAX_ATTACHMENT_BYTES)
    return data.decode(json.detect_encoding(data), errors="replace")


def read_document(path: Path) -> Document:
    reader = _Reader(str(path))
    values = reader.read(read_limited(path))
    if not isinstance(values, dict | None):
        raise BadInput(f"{path} does not hold settings: write lines such as `task: Fix the bug`.")
    return Document(str(path), values or {}, reader.lines)


def read_value(text: str, origin: str) -> Any:
    return _Reader(origin).read(text)


class _Reader:
    def __init__(self, origin: str) -> None:
        self.origin = origin
        self.lines: dict[KeyPath, int] = {}
        self._values_seen = 0

    def read(self, source: bytes | str) -> Any:
        try:
            self._screen(source)
            root = yaml.compose(source, yaml.CBaseLoader)
        except yaml.MarkedYAMLError as error:
            raise self._refuse(
                error.problem_mark,
                f"not valid YAML ({error.problem}): indent with spaces, and put quotes around "
                "text that holds `: ` or starts with a symbol",
            ) from error
        except yaml.YAMLError as error:
            cause = str(error).splitlines()[0]
            raise BadInput(f"{self.origin} is not text ({cause}): save it as UTF-8.") from error
        return root and self._plain(root, ())

    def _screen(self, source: bytes | str) -> None:
        depth = 0
        for event in yaml.parse(source, yaml.CBaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            self._require_shallow(depth, event.start_mark)
            # Unquoted, `! grep x` would lose its `!` and turn a check into its opposite.
            if getattr(event, "tag", None):
                raise self._refuse(
                    event.start_mark, "YAML reads a leading `!` as a tag: put the text in quotes"
                )

    def _plain(self, node: yaml.Node, path: KeyPath) -> Any:
        self._require_shallow(len(path), node.start_mark)
        self._values_seen += 1
        if self._values_seen > MAX_VALUES:
            raise self._refuse(
                node.start_mark, f"over {MAX_VALUES:,} values, aliases expanded: use fewer"
            )
        self.lines.setdefault(path, node.start_mark.line + 1)
        if isinstance(node, yaml.MappingNode):
            return self._mapping(node, path)
        if isinstance(node, yaml.SequenceNode):
            items = (self._plain(item, (*path, index)) for index, item in enumerate(node.value))
            return [item for item in items if item is not None]
        is_quoted = bool(getattr(node, "style", None))
        return node.value if is_quoted or node.value not in NULLS else None

    def _mapping(self, node: yaml.MappingNode, path: KeyPath) -> Json:
        inherited: Json = {}
        own: Json = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._refuse(key.start_mark, "a key must be a word: quote text with braces")
            if key.value in own:
                raise self._refuse(key.start_mark, f"`{key.value}` is given twice: keep one")
            if key.value == "<<":
                for parent in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(settings := self._plain(parent, (*path, "<<")), dict):
                        raise self._refuse(key.start_mark, "`<<` needs settings to merge")
                    inherited = settings | inherited
                continue
            self.lines[(*path, key.value)] = key.start_mark.line + 1
            own[key.value] = self._plain(value, (*path, key.value))
        return {key: value for key, value in (inherited | own).items() if value is not None}

    def _require_shallow(self, depth: int, mark: Any) -> None:
        if depth > MAX_DEPTH:
            raise self._refuse(mark, f"nested more than {MAX_DEPTH} levels deep: flatten it")

    def _refuse(self, mark: Any, problem: str) -> BadInput:
        return BadInput(f"{self.origin}, line {mark.line + 1}: {problem}.")
