"""Changing a settings file that a person keeps, and retiring `memories.enabled`."""

import io
import re
import shutil
import stat
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from nightloom.config.document import Document, leaves, read_value
from nightloom.config.files import read_text
from nightloom.errors import BadInput
from nightloom.records import Json


def migrate(document: Document, file: Path | None = None) -> Document:
    """Turn `memories.enabled` into `memory.backend`: in `document`, and in `file` if it can be."""
    old, new = document.values.get("memories"), document.values.get("memory", {})
    if not isinstance(old, dict) or "enabled" not in old or not isinstance(new, dict):
        return document
    backend = new.get("backend") or _backend_for(old["enabled"], document)
    document.values = _without_enabled(document.values) | {"memory": new | {"backend": backend}}
    if file:
        with suppress(BadInput):
            write_backend(file, backend)
    return document


def write_backend(file: Path, backend: str) -> None:
    add_settings(file, {"memory": {"backend": backend}})


def add_settings(file: Path, values: Json) -> None:
    """Merge `values` into the file. All else stays, comments included."""
    from ruamel.yaml.error import YAMLError

    try:
        before = read_text(file).replace("\r\n", "\n") if file.exists() else ""
        after = _rewritten(before, values)
        old, new = (read_value(text, str(file)) or {} for text in (before, after))
        kept = _without_enabled(old) if "memory" in values else old
        if _untouched(kept, values) != _untouched(new, values):
            raise ValueError("other settings would change")
        _replace(file.resolve(), after)
    except (OSError, ValueError, YAMLError) as error:
        cause = getattr(error, "strerror", None) or str(error).splitlines()[0]
        keys = ", ".join(f"`{key}`" for key in values)
        raise BadInput(f"Cannot rewrite {file} ({cause}): set {keys} there yourself.") from error


def _backend_for(enabled: object, document: Document) -> str:
    try:
        return "local" if TypeAdapter(bool).validate_python(enabled) else "off"
    except ValidationError:
        raise BadInput(
            f"{document.origin}: `memories.enabled` is neither true nor false: "
            "replace it with `memory.backend`."
        ) from None


def _without_enabled(values: Json) -> Json:
    result = dict(values)
    if rest := {key: val for key, val in result.pop("memories", {}).items() if key != "enabled"}:
        result["memories"] = rest
    return result


def _untouched(settings: Json, changes: Json) -> dict[tuple[str, ...], Any]:
    changed = dict(leaves(changes))
    return {path: value for path, value in leaves(settings) if path not in changed}


def _rewritten(text: str, values: Json) -> str:
    from ruamel.yaml import YAML
    from ruamel.yaml.comments import CommentedMap

    yaml, written = YAML(), io.StringIO()
    yaml.preserve_quotes, yaml.width = True, 1_000_000
    yaml.indent(sequence=4, offset=2)
    root = yaml.load(text) or CommentedMap()
    if "memory" in values:
        _retire_enabled(root)
    _merge(root, values)
    yaml.dump(root, written)
    kept = written.getvalue()
    orphans = (note for note in re.findall(r"(?<!\S)#.*", text) if note.rstrip() not in kept)
    return kept + "".join(f"{note}\n" for note in orphans)


def _merge(mapping: Any, values: Json) -> None:
    from ruamel.yaml.comments import CommentedMap
    from ruamel.yaml.scalarstring import DoubleQuotedScalarString

    for key, value in values.items():
        if isinstance(value, dict):
            if not mapping.get(key) or not isinstance(mapping[key], dict):
                mapping[key] = CommentedMap()
            _merge(mapping[key], value)
        else:
            # Other programs read a bare `off` as false.
            mapping[key] = DoubleQuotedScalarString(value) if value == "off" else value


def _retire_enabled(root: Any) -> None:
    old = root.get("memories") or {}
    if list(old) == ["enabled"] and "memory" not in root:
        _rename(old, "enabled", "backend")
        _rename(root, "memories", "memory")
    elif list(old) == ["enabled"]:
        del root["memories"]
    elif "enabled" in old:
        del old["enabled"]


def _rename(mapping: Any, old: str, new: str) -> None:
    mapping.insert(list(mapping).index(old), new, mapping.pop(old))
    if old in mapping.ca.items:
        mapping.ca.items[new] = mapping.ca.items.pop(old)


def _replace(file: Path, text: str) -> None:
    """All at once, since other runs may be reading it."""
    if file.exists() and not file.stat().st_mode & stat.S_IWUSR:
        raise ValueError("it is read-only")
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=file.parent) as folder:
        draft = Path(folder, file.name)
        draft.write_text(text, "utf-8")
        if file.exists():
            shutil.copymode(file, draft)
        draft.replace(file)
