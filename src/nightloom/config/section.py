"""The base of every group of settings."""

from typing import Annotated, Any

from pydantic import BeforeValidator, ConfigDict, StringConstraints

from nightloom.records import Record


class Section(Record):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


NonBlank = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
OneOrMore = Annotated[
    tuple[NonBlank, ...], BeforeValidator(as_list, json_schema_input_type=str | list[str])
]
"""A list of strings, where one string is a list of one."""
