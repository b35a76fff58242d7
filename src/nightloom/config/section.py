"""The base of every group of settings."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ConfigDict, StringConstraints
from pydantic_core import ErrorDetails

from nightloom.errors import BadInput
from nightloom.names import NAME_RULE, is_valid_name
from nightloom.records import Record


class Section(Record):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True, allow_inf_nan=False)


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def anchored(path: str, folder: Path) -> Path:
    try:
        return folder / Path(path).expanduser()
    except RuntimeError:
        raise BadInput(f"{path} is in the home of an unknown user: correct it.") from None


def demand_of(problem: ErrorDetails) -> str:
    """Pydantic's message, worded to follow the name of a setting."""
    demand = re.sub("^(Value error,|Input|String) ", "", problem["msg"])
    return demand.replace("a valid tuple", "a list, with `- ` before each item")


def _as_name(text: str) -> str:
    if not is_valid_name(text):
        raise ValueError(f"names a git branch, so {NAME_RULE}")
    return text


NonBlank = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Name = Annotated[NonBlank, AfterValidator(_as_name)]
OneOrMore = Annotated[
    tuple[NonBlank, ...], BeforeValidator(as_list, json_schema_input_type=str | list[str])
]
"""A list of strings, where one string is a list of one."""
