"""YAML as people type it, read into plain values that remember their lines.

Scalars stay text until the schema says what they are, so `name: 007`, `verify: true` and
`backend: off` all mean what they look like.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from nightloom.config.files import as_text, read_limited, within_limit
from nightloom.config.slips import explain, lacks_colon, slips_in
from nightloom.errors import BadInput
from nightloom.records import Json

MAX_DEPTH = 20
MAX_VALUES = 100_000
NULLS = {"", "~", "null", "Null", "NULL"}
LINE_END = re.compile("\r\n|[\n\r\x85\u2028\u2029]")

KeyPath = tuple[str | int, ...]


@dataclass
class Document:
    """Settings from one place. `origin` names that place in errors."""

    origin: str
    values: Json
    lines: dict[KeyPath, int] = field(default_factory=dict)

    def place(self, path: KeyPath) -> str:
        line = self.lines.get(path)
        return f"{self.origin}, line {line}" if line else self.origin


def leaves(values: Json, at: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    for key, value in values.items():
        yield from leaves(value, (*at, key)) if isinstance(value, dict) else [((*at, key), value)]


def nested(path: Sequence[str], value: Any) -> Json:
    return {path[0]: nested(path[1:], value) if path[1:] else value}


def read_document(path: Path) -> Document:
    return parse_document(read_limited(path), str(path))


def parse_document(data: bytes, origin: str) -> Document:
    reader = _Reader(as_text(within_limit(data, origin), origin), origin)
    values = reader.read()
    if not isinstance(values, dict | None):
        raise BadInput(f"{origin} does not hold settings: write `key: value` on each line.")
    return Document(origin, values or {}, reader.lines)


def read_value(text: str, origin: str) -> Any:
    return _Reader(text, origin).read()


class _Reader:
    def __init__(self, source: str, origin: str) -> None:
        self.origin = origin
        self._source = source
        self._rows = [*LINE_END.split(source), ""]
        self.lines: dict[KeyPath, int] = {}
        self._values_seen = 0
        self._checked: set[tuple[str, yaml.Node]] = set()

    def read(self) -> Any:
        try:
            self._screen()
            root = yaml.compose(self._source, yaml.CBaseLoader)
        except yaml.MarkedYAMLError as error:
            mark: Any = error.problem_mark
            line, problem = explain(str(error.problem), mark.line, self._rows)
            raise BadInput(f"{self.origin}, line {line + 1}: {problem}.") from error
        except (yaml.YAMLError, UnicodeError) as error:
            cause = str(error).splitlines()[0]
            fix = "delete that character, and save it as UTF-8"
            raise BadInput(f"{self.origin} is not plain text ({cause}): {fix}.") from error
        return root and self._plain(root, ())

    def _screen(self) -> None:
        depth = 0
        for event in yaml.parse(self._source, yaml.CBaseLoader):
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
        assert isinstance(node, yaml.ScalarNode)
        self._require_as_meant(node, path)
        return node.value if node.style or node.value not in NULLS else None

    def _mapping(self, node: yaml.MappingNode, path: KeyPath) -> Json:
        inherited: Json = {}
        own: Json = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._refuse(key.start_mark, "a key must be a word: quote text with braces")
            if key.value in own:
                raise self._refuse(key.start_mark, f"`{key.value}` is given twice: keep one")
            if node.flow_style and value.value == "" and lacks_colon(key, self._rows):
                fix = "write `key: value` with the space, and a list of values in [brackets]"
                raise self._refuse(key.start_mark, f"`{key.value[:40]}` has no value: {fix}")
            if key.value == "<<":
                for parent in value.value if isinstance(value, yaml.SequenceNode) else [value]:
                    if not isinstance(settings := self._plain(parent, (*path, "<<")), dict):
                        raise self._refuse(key.start_mark, "`<<` needs settings to merge")
                    inherited = settings | inherited
                continue
            self.lines[(*path, key.value)] = key.start_mark.line + 1
            own[key.value] = self._plain(value, (*path, key.value))
        return {key: value for key, value in (inherited | own).items() if value is not None}

    def _require_as_meant(self, node: yaml.ScalarNode, path: KeyPath) -> None:
        key = next((part for part in reversed(path) if isinstance(part, str)), "")
        if (key, node) not in self._checked and (slip := next(slips_in(key, node, self._rows), "")):
            raise self._refuse(node.start_mark if node.style else node.end_mark, slip)
        self._checked.add((key, node))  # Aliases can repeat a long text many times.

    def _require_shallow(self, depth: int, mark: Any) -> None:
        if depth > MAX_DEPTH:
            raise self._refuse(mark, f"nested more than {MAX_DEPTH} levels deep: flatten it")

    def _refuse(self, mark: Any, problem: str) -> BadInput:
        return BadInput(f"{self.origin}, line {mark.line + 1}: {problem}.")
