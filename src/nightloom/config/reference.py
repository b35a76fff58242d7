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


def json_schema() -> Json:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **Job.model_json_schema()}


def settings_reference() -> str:
    root = json_schema()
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


def _type_of(forms: list[Json]) -> str:
    choices = [f"`{choice}`" for form in forms for choice in form.get("enum", [])]
    kinds = [str(form.get("type", "any")) for form in forms]
    return ", ".join(choices) or " or ".join(
        dict.fromkeys(TYPE_WORDS.get(kind, kind) for kind in kinds)
    )
