"""Flags that several commands share."""

from typing import Annotated

from cyclopts import Parameter

AsJson = Annotated[bool, Parameter(name="--json", help="Print one JSON value on stdout.")]
Assignments = Annotated[
    list[str] | None,
    Parameter(name="--set", json_list=False, help="KEY=VALUE, as in limits.usd=5. Repeatable."),
]
Repeatable = Annotated[list[str] | None, Parameter(json_list=False)]
