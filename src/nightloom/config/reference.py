"""The JSON Schema and the table of settings, both made from the models."""

import json
from collections.abc import Iterator

from nightloom.config.job import Job
from nightloom.records import Json

HEADER = """# Settings

`config.yml` in the home and job files take these keys. `nightloom schema --markdown` prints this
page, and `nightloom schema` the same as [JSON Schema](job.schema.json).

| Key | Type | Default | Meaning |
|---|---|---|---|
"""
TYPE_WORDS = {"string": "text", "boolean": "yes or no", "array": "list", "object": "mapping"}
YES_OR_NO = "^([Yy]es|[Nn]o|[Oo]n|[Oo]ff|true|false)$"


def model_schema() -> Json:
    return Job.model_json_schema()


def json_schema() -> Json:
    """For editors, whose YAML readers give a scalar its type before any schema is asked."""
    root = model_schema()
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **_as_typed(root),
        "title": "Nightloom job",
        "$defs": {name: _as_typed(group) for name, group in root["$defs"].items()},
    }


def _as_typed(node: Json) -> Json:
    """Also accept `name: 007`, `backend: off`, `enabled: no`, and a key with no value."""
    form = {key: value for key, value in node.items() if key not in ("title", "$defs")}
    if "properties" in node:
        form["properties"] = {key: _as_typed(each) for key, each in node["properties"].items()}
    if "anyOf" in node:
        form["anyOf"] = [_as_typed(each) for each in node["anyOf"] if each.get("type") != "null"]
    for key in ("items", "additionalProperties"):
        if isinstance(node.get(key), dict):
            form[key] = _as_typed(node[key])
    return _widened(form)


def _widened(form: Json) -> Json:
    kind = form.pop("type", None)
    if "enum" in form:
        return form | {"enum": [*form["enum"], *[False] * ("off" in form["enum"]), None]}
    if kind == "boolean":
        words = {"type": "string", "pattern": YES_OR_NO}
        return form | {"anyOf": [{"type": ["boolean", "null"]}, words]}
    kinds = ["string", "number", "boolean"] if kind == "string" else [kind]
    return form | {"type": [*kinds, "null"]} if kind else form


def settings_reference() -> str:
    root = model_schema()
    return HEADER + "\n".join(_rows(root, "", root))


def variants(node: Json, root: Json) -> list[Json]:
    """The forms that a value may take, with references followed."""
    node = root["$defs"][node["$ref"].rpartition("/")[2]] if "$ref" in node else node
    options = node.get("anyOf") or node.get("oneOf")
    return [form for option in options for form in variants(option, root)] if options else [node]


def _rows(group: Json, prefix: str, root: Json) -> Iterator[str]:
    for key, node in group["properties"].items():
        forms = [form for form in variants(node, root) if form.get("type") != "null"]
        meaning = " ".join((node.get("description") or forms[0].get("description", "")).split())
        inner = list(_groups_in(forms, prefix + key, root))
        if meaning or not inner:
            default = node.get("default")
            shown = (
                "" if default in (None, [], {}, "") else f"`{json.dumps(default).strip(chr(34))}`"
            )
            yield f"| `{prefix}{key}` | {_type_of(forms)} | {shown} | {meaning} |"
        for path, nested in inner:
            yield from _rows(nested, f"{path}.", root)


def _groups_in(forms: list[Json], path: str, root: Json) -> Iterator[tuple[str, Json]]:
    for form in forms:
        if "properties" in form:
            yield path, form
        elif isinstance(values := form.get("additionalProperties"), dict):
            yield from _groups_in(variants(values, root), f"{path}.NAME", root)
        elif "items" in form:
            yield from _groups_in(variants(form["items"], root), f"{path}[]", root)


def _type_of(forms: list[Json]) -> str:
    choices = [f"`{choice}`" for form in forms for choice in form.get("enum", [])]
    kinds = [str(form.get("type", "any")) for form in forms]
    return ", ".join(choices) or " or ".join(
        dict.fromkeys(TYPE_WORDS.get(kind, kind) for kind in kinds)
    )
