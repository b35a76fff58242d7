"""Settings for MCP servers and Python tools."""

import os
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, PositiveFloat, model_validator

from nightloom.config.section import NonBlank, OneOrMore, Section, anchored, as_list
from nightloom.records import Json
from nightloom.secrets import secrets_among

VARIABLE = re.compile(r"\$\{(?P<name>[A-Za-z_]\w*)(?::-(?P<default>[^}]*))?\}", re.ASCII)
LETTERS_AND_DIGITS = re.compile(r"\b(?=[^\W\d]*\d)(?=\d*[^\W\d])\w{12}")


class McpServer(Section):
    """Text may hold `${VAR}` or `${VAR:-default}`, which is filled in when the server starts."""

    type: Literal["stdio", "http", "streamable-http"] | None = None
    """Follows from `command` or `url`."""
    command: NonBlank | None = None
    """The program of a server that speaks over stdio."""
    args: tuple[str, ...] = ()
    """Its arguments."""
    env: dict[str, str] = Field(default_factory=dict)
    """Its variables, besides PATH, HOME and the like."""
    cwd: NonBlank = "."
    """Where it starts, relative to `folder`."""
    folder: NonBlank | None = None
    """The default is the folder of the file that names the server."""
    url: NonBlank | None = None
    """The address of a server that speaks streamable HTTP."""
    headers: dict[str, str] = Field(default_factory=dict)
    """Sent with each request to `url`."""
    include_tools: OneOrMore = ()
    """Offer only these tools. `*` matches anything."""
    exclude_tools: OneOrMore = ()
    """Do not offer these."""
    start_seconds: PositiveFloat = 60
    """Time to start and list its tools."""
    call_seconds: PositiveFloat | None = None
    """Time for one call. The default is `limits.commandSeconds`."""
    disabled: bool = False
    """Do not start it."""

    @model_validator(mode="after")
    def _require_one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("needs either `command` or `url`")
        if self.type and (self.type == "stdio") != bool(self.command):
            raise ValueError(f"has the type {self.type}, which does not fit: leave `type` out")
        return self

    def offers(self, tool: str) -> bool:
        def is_in(patterns: tuple[str, ...]) -> bool:
            return any(fnmatchcase(tool, pattern) for pattern in patterns)

        return is_in(self.include_tools or ("*",)) and not is_in(self.exclude_tools)

    def expanded(self, variables: Mapping[str, str]) -> Self:
        """Raises `KeyError` with the name of a variable that is missing."""

        def value_of(match: re.Match[str]) -> str:
            if match["default"] is None:
                return variables[match["name"]]
            return variables.get(match["name"]) or match["default"]

        def fill(text: str) -> str:
            return VARIABLE.sub(value_of, text)

        return self.model_copy(
            update={
                "command": self.command and fill(self.command),
                "args": tuple(map(fill, self.args)),
                "env": {name: fill(text) for name, text in self.env.items()},
                "cwd": fill(self.cwd),
                "url": self.url and fill(self.url),
                "headers": {name: fill(text).strip() for name, text in self.headers.items()},
            }
        )

    def secrets_from(self, variables: Mapping[str, str]) -> Iterator[str]:
        """Not every value: masking a region or a folder would hide it in the patch as well."""
        for name, text in self.named_texts():
            for match in VARIABLE.finditer(text):
                value = variables.get(match["name"], "")
                yield from secrets_among({name: value})
                is_token = LETTERS_AND_DIGITS.search(value) and not os.path.lexists(value)
                if is_token or name in self.headers:
                    yield value

    def named_texts(self) -> Iterator[tuple[str, str]]:
        """Each value that is handed to the server, with whatever says what it is."""
        yield from (*self.env.items(), *self.headers.items(), ("url", self.url or ""))
        yield from re.findall(r"[?&]([\w-]+)=([^&]*)", self.url or "")
        for before, argument in pairwise(("", *self.args)):
            if flag := re.fullmatch(r"([\w-]+)(?:=|: )(.*)", argument):
                yield flag[1], flag[2]
            else:
                is_value = before.startswith("-") and "=" not in before and argument[:1] != "-"
                yield before if is_value else "args", argument


def _without_literal_secret(server: McpServer) -> McpServer:
    for name, text in server.named_texts():
        literals = [match["default"] or "" for match in VARIABLE.finditer(text)] or [text]
        if any(secrets_among({name: literal}) for literal in literals):
            raise ValueError(
                f"has a secret in `{name}`, which would be stored with the session: "
                "put it in a variable, and write ${VARIABLE}"
            )
    return server


StorableServer = Annotated[McpServer, AfterValidator(_without_literal_secret)]


def anchor_tools(settings: Json, folder: Path) -> None:
    """Servers and Python tools are looked for beside the file that names them."""
    servers: Any = settings.get("mcpServers")
    for server in servers.values() if isinstance(servers, dict) else ():
        if isinstance(server, dict) and "command" in server:
            _anchor(server, "folder", folder)
    if "toolsFolder" in settings or any(":" in str(t) for t in as_list(settings.get("tools"))):
        _anchor(settings, "toolsFolder", folder)


def _anchor(group: Json, key: str, folder: Path) -> None:
    if isinstance(given := group.get(key, "."), str):
        group[key] = str(anchored(given, folder))
