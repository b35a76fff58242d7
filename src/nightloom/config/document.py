"""YAML as people type it, read into plain values that remember their lines.

Scalars stay text until the schema says what they are, so `name: 007`, `verify: true` and
`backend: off` all mean what they look like.
"""

import json
import re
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
LINE_END = re.compile("\r\n|[\n\r\x85\u2028\u2029]")
PASTED = {
    r"^```": "this is a code fence: delete it",
    r"^[ -]*([\w.]+:)?\xa0": "a no-break space stands where YAML needs a plain one: retype it",
}
"""What copying from a page leaves behind. The parser blames something else, often lines later."""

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


def read_text(path: Path) -> str:
    data = read_limited(path)
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise BadInput(f"{path} is not text ({error.reason}): save it as UTF-8.") from error


def read_document(path: Path) -> Document:
    reader = _Reader(read_text(path), str(path))
    values = reader.read()
    if not isinstance(values, dict | None):
        raise BadInput(f"{path} does not hold settings: write lines such as `task: Fix the bug`.")
    return Document(str(path), values or {}, reader.lines)


def read_value(text: str, origin: str) -> Any:
    return _Reader(text, origin).read()


class _Reader:
    def __init__(self, source: str, origin: str) -> None:
        self.origin = origin
        self._source = source
        self._rows = [*LINE_END.split(source), ""]
        self.lines: dict[KeyPath, int] = {}
        self._values_seen = 0

    def read(self) -> Any:
        try:
            self._screen()
            root = yaml.compose(self._source, yaml.CBaseLoader)
        except yaml.MarkedYAMLError as error:
            raise self._pasted(error.problem_mark) or self._refuse(
                error.problem_mark,
                f"not valid YAML ({error.problem}): indent with spaces, and put quotes around "
                "text that holds `: ` or starts with a symbol",
            ) from error
        except (yaml.YAMLError, UnicodeError) as error:
            cause = str(error).splitlines()[0]
            raise BadInput(f"{self.origin} is not text ({cause}): save it as UTF-8.") from error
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
            if isinstance(event, yaml.ScalarEvent) and event.value and not event.style:
                self._require_uncut(event.end_mark)

    def _require_uncut(self, end: Any) -> None:
        """Unquoted, `Fix issue #12 in the parser` would become `Fix issue`."""
        if cut := re.match(r" (#\d\w*)", self._rows[end.line][end.column : end.column + 20]):
            fix = "put the text in quotes, or a space after the `#` of a real comment"
            raise self._refuse(end, f"YAML reads `{cut[1]}` as a comment: {fix}")

    def _pasted(self, mark: Any) -> BadInput | None:
        for number in range(max(0, mark.line - 1), mark.line + 1):
            for pattern, problem in PASTED.items():
                if re.match(pattern, self._rows[number]):
                    return BadInput(f"{self.origin}, line {number + 1}: {problem}.")
        return None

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
