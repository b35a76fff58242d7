"""Settings on their way from one spelling to another."""

from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from nightloom.config.document import Document
from nightloom.config.section import demand_of
from nightloom.errors import BadInput

T = TypeVar("T")


class Draft:
    """Edits a document in place, and keeps the list of what is ignored."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.ignored: list[str] = []

    def get(self, *path: str) -> Any:
        value: Any = self.document.values
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value

    def names(self, *path: str) -> list[str]:
        return list(group) if isinstance(group := self.get(*path), dict) else []

    def put(self, value: Any, *path: str) -> None:
        """Where Nightloom's own spelling is there already, it stands."""
        group: Any = self.document.values
        for key in path[:-1]:
            group = group.setdefault(key, {}) if isinstance(group, dict) else None
        if isinstance(group, dict):
            group.setdefault(path[-1], value)

    def remove(self, *path: str) -> Any:
        """A group that this empties goes too."""
        if (value := self.get(*path)) is not None:
            group = self.get(*path[:-1])
            del group[path[-1]]
            if not group and len(path) > 1:
                self.remove(*path[:-1])
        return value

    def take(self, kind: type[T], *path: str) -> T | None:
        if (value := self.remove(*path)) is None:
            return None
        try:
            return TypeAdapter(kind).validate_python(value)
        except ValidationError as error:
            raise self.refusal(demand_of(error.errors()[0]), *path) from None

    def ignore(self, *path: str, why: str = "") -> None:
        if self.remove(*path) is not None:
            self.note(*path, why=why)

    def note(self, *path: str, why: str = "") -> None:
        self.ignored.append(".".join(path) + (f" ({why})" if why else ""))

    def refusal(self, demand: str, *path: str) -> BadInput:
        return BadInput(f"{self.document.place(path)}: `{'.'.join(path)}` {demand}.")
