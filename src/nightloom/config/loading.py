"""Layers of settings, merged and checked: config, job file, flags."""

import difflib
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from pydantic import SecretStr, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails, to_jsonable_python

from nightloom.config.document import Document, KeyPath, nested, read_document, read_value
from nightloom.config.job import Job
from nightloom.config.models import ModelSettings
from nightloom.config.omp.spellings import accept_omp
from nightloom.config.reference import model_schema, variants
from nightloom.config.rewriting import migrate
from nightloom.config.section import anchored, as_list, demand_of
from nightloom.config.tools import anchor_tools
from nightloom.errors import BadInput
from nightloom.home import config_file
from nightloom.records import Json

REMOTE_REPOSITORY = re.compile(r"[^/]+:")


def load_job(job_file: str | Path) -> Job:
    """The job in a file, on top of the home's config.yml."""
    return job_from([home_config(), read_settings(Path(job_file))])


def home_config() -> Document:
    path = config_file()
    return read_settings(path) if path.exists() else Document(str(path), {})


def job_from(layers: Sequence[Document]) -> Job:
    try:
        return Job.model_validate(merged(layer.values for layer in layers), by_name=False)
    except ValidationError as error:
        problems = error.errors()
        # A misspelt key often shows up as a missing one too, which says less.
        problem = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
        raise BadInput(f"{_place(problem['loc'], layers)}: {_describe(problem)}") from error


def settings_of(job: Job) -> Document:
    """What was set rather than left to its default. Secrets stay wrapped."""
    return Document("the job", job.model_dump(exclude_unset=True, exclude_none=True))


def storable_settings(job: Job) -> Json:
    def public(values: Json) -> Json:
        return {
            key: public(value) if isinstance(value, dict) else value
            for key, value in values.items()
            if not isinstance(value, SecretStr)
        }

    return dict(to_jsonable_python(public(settings_of(job).values)))


def secret_values(job: Job) -> Iterator[str]:
    groups = [settings_of(job).values]
    for group in groups:
        groups += [value for value in group.values() if isinstance(value, dict)]
        yield from (v.get_secret_value() for v in group.values() if isinstance(v, SecretStr))


def merged(layers: Iterable[Json]) -> Json:
    result: Json = {}
    for layer in layers:
        for key, value in layer.items():
            both_nested = isinstance(value, dict) and isinstance(result.get(key), dict)
            result[key] = merged([result[key], value]) if both_nested else value
    return result


def parse_assignment(assignment: str) -> Document:
    """`limits.usd=5`. The value is text, unless it is a YAML list or mapping in brackets."""
    key, equals, text = assignment.partition("=")
    origin = f"--set {key.strip()}"
    if not equals or not key.strip():
        raise BadInput(f"{origin} has no value: write KEY=VALUE, as in limits.usd=5.")
    is_collection = text.startswith(("[", "{")) and not text.startswith(("[ ", "[[ ", "{ "))
    value: Any = read_value(text, origin) if is_collection else text
    return Document(origin, nested(_split_key(key.strip()), value))


def _split_key(key: str) -> list[str]:
    """Model names hold dots of their own, as in models.openai/gpt-5.2.contextWindow."""
    fields = "|".join(map(to_camel, ModelSettings.model_fields))
    if match := re.fullmatch(rf"models\.(.+?)(?:\.((?:{fields})(?:\..+)?))?", key):
        return ["models", match[1], *(match[2].split(".") if match[2] else [])]
    return key.split(".")


def read_settings(path: Path) -> Document:
    """Relative paths in a file start at that file, wherever the command was typed."""

    def beside(item: Any) -> Any:
        if not isinstance(item, str) or not item.strip() or REMOTE_REPOSITORY.match(item):
            return item
        return str(anchored(item.strip(), path.absolute().parent))

    # A job file may belong to a repository, so only the home's config is rewritten.
    document = migrate(accept_omp(read_document(path)), path if path == config_file() else None)
    for key in ("repos", "attach"):
        if key in document.values:
            document.values[key] = [beside(item) for item in as_list(document.values[key])]
    anchor_tools(document.values, path.absolute().parent)
    return document


def _place(path: KeyPath, layers: Sequence[Document]) -> str:
    for depth in range(len(path), 0, -1):
        for layer in reversed(layers):
            if _holds(layer.values, path[:depth]):
                return layer.place(path[:depth])
    return layers[-1].origin


def _holds(values: Any, path: KeyPath) -> bool:
    try:
        for key in path:
            values = values[key]
    except (LookupError, TypeError):
        return False
    return True


def _describe(problem: ErrorDetails) -> str:
    path = problem["loc"]
    key = ".".join(part for part in path if isinstance(part, str))
    if problem["type"] == "extra_forbidden":
        known = _keys_at(path[:-1])
        spelt = {name.lower(): name for name in known}
        if close := difflib.get_close_matches(str(path[-1]).lower(), spelt, n=1):
            return f"`{key}` is not a setting: did you mean `{spelt[close[0]]}`?"
        return f"`{key}` is not a setting: choose from {', '.join(known)}."
    if problem["type"] == "missing":
        return f"`{key}` is missing: add it."
    if problem["type"] == "string_type" and isinstance(problem["input"], dict):
        return f"`{key}` must be text, but YAML read `: ` in it as a key: put the text in quotes."
    if problem["type"] in ("model_type", "dict_type"):
        return f"`{key}` is a group of settings: indent them under it, as `key: value`."
    return f"`{key}` {demand_of(problem)}."


def _keys_at(path: KeyPath) -> list[str]:
    root = model_schema()
    forms = [root]
    for key in path:
        children = (
            form.get("properties", {}).get(key)
            or form.get("items" if isinstance(key, int) else "additionalProperties")
            for form in forms
        )
        forms = variants(next(filter(None, children), {}), root)
    return [key for form in forms for key in form.get("properties", {})]
