"""A server's tools and results, in the forms that every provider accepts."""

import base64
import binascii
import hashlib
import io
import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from mcp import types
from pydantic import RootModel

from nightloom.config.tools import McpServer
from nightloom.mcp.connection import Connection, ServerFailure
from nightloom.providers.messages import Image, ToolSpec
from nightloom.records import Json
from nightloom.session.excerpts import head_and_tail
from nightloom.tools.base import Effect, Tool, ToolContext, ToolError, ToolOutput
from nightloom.tools.custom import PORTABLE_NAME
from nightloom.tools.images import load_image

DESCRIPTION_CHARS = 4000
MOST_IMAGES = 8
COMBINERS = ("allOf", "anyOf", "oneOf")
REFUSED_AT_THE_TOP = (*COMBINERS, "not", "enum", "$schema", "title")


@dataclass(frozen=True)
class McpTool(Tool[RootModel[Json]]):
    """The server has the schema, and checks the arguments itself."""

    schema: Json = field(default_factory=dict)

    @cached_property
    def spec(self) -> ToolSpec:
        return ToolSpec(self.name, self.description, self.schema)


def tools_of(
    name: str, server: McpServer, connection: Connection, mask: Callable[[str], str]
) -> list[McpTool]:
    """Sorted, so that the order in which a server lists them never breaks the prompt cache."""

    def adapt(tool: types.Tool) -> McpTool:
        hints = tool.annotations or types.ToolAnnotations()
        may_repeat = bool(hints.read_only_hint or hints.idempotent_hint)

        def run(arguments: RootModel[Json], context: ToolContext) -> ToolOutput:
            seconds = server.call_seconds or context.command_seconds
            try:
                result = connection.call(tool.name, arguments.root, seconds, may_repeat=may_repeat)
            except ServerFailure as failure:
                raise ToolError(f"The MCP server {name} {failure}.") from failure
            return output_of(result)

        return McpTool(
            portable_name(name, tool.name),
            head_and_tail(mask(tool.description or tool.title or tool.name), DESCRIPTION_CHARS),
            RootModel[Json],
            run,
            Effect.NONE if hints.read_only_hint else Effect.ANYTHING,
            json.loads(mask(json.dumps(portable_schema(tool.input_schema)))),
        )

    offered = {tool.name: tool for tool in connection.tools if server.offers(tool.name)}
    return [adapt(offered[key]) for key in sorted(offered)]


def portable_name(server: str, tool: str) -> str:
    """A name that must be altered gets a digest, which keeps it apart from its neighbours."""
    name = f"mcp__{server}__{tool}"
    if PORTABLE_NAME.fullmatch(name):
        return name
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', f'mcp__{server[:20]}__{tool}')[:57]}_{digest}"


def portable_schema(schema: Json) -> Json:
    """Providers want a plain object at the top, so alternatives there become optional fields."""
    forms = [form for key in COMBINERS for form in schema.get(key, ()) if isinstance(form, dict)]
    properties: Json = {}
    for form in (*forms, schema):
        name = form.get("$ref", "").rpartition("/")[2]
        properties |= schema.get("$defs", {}).get(name, form).get("properties") or {}
    kept = {key: value for key, value in schema.items() if key not in REFUSED_AT_THE_TOP}
    return kept | {"type": "object", "properties": properties}


def output_of(result: types.CallToolResult) -> ToolOutput:
    pieces = [_piece_of(block) for block in result.content]
    texts = [piece for piece in pieces if isinstance(piece, str)]
    images = [piece for piece in pieces if isinstance(piece, Image)]
    if not texts and result.structured_content is not None:
        texts.append(json.dumps(result.structured_content, ensure_ascii=False))
    if len(images) > MOST_IMAGES:
        texts.append(f"[Only the first {MOST_IMAGES} of {len(images)} images are shown.]")
    text = "\n".join(texts) or ("(an image)" if images else "(no output)")
    return ToolOutput(text, tuple(images[:MOST_IMAGES]), is_error=bool(result.is_error))


def _piece_of(block: types.ContentBlock) -> str | Image:
    match block:
        case types.TextContent(text=text):
            return text
        case types.EmbeddedResource(resource=types.TextResourceContents(uri=uri, text=text)):
            return f"{uri}\n{text}"
        case types.ResourceLink():
            return f"[A link to {block.name}: {block.uri}]"
        case types.ImageContent(data=data):
            try:
                return load_image(io.BytesIO(base64.b64decode(data))) or "[An unreadable image.]"
            except (binascii.Error, ToolError) as error:
                return f"[An unreadable image: {error}]"
    return f"[Binary content ({block.type}) is left out.]"
