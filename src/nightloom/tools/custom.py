"""Tools that a job names: built-in extras, and Python functions."""

import asyncio
import importlib
import inspect
import pkgutil
import re
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, create_model
from pydantic.fields import FieldInfo
from pydantic_core import to_json

from nightloom.errors import BadInput
from nightloom.tools.base import Tool, ToolContext, ToolError, ToolOutput
from nightloom.tools.waiting import wait_for_any

PORTABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")
"""What all four provider APIs accept."""
EXTRAS = {"render_mermaid": "nightloom.tools.mermaid:RENDER_MERMAID"}


def load_tool(reference: str, folder: Path | None = None) -> Tool[Any]:
    path = EXTRAS.get(reference, reference)
    if not re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", path):
        raise BadInput(
            f"There is no tool `{reference}`: under `tools`, write {', '.join(EXTRAS)} "
            "or a Python function as package.module:name."
        )
    if reference == "render_mermaid":
        require_extra("mermaid", "termaid")
    try:
        with _also_searching(folder), _PRINTS.on_stderr():
            found = pkgutil.resolve_name(path)
        tool = found if isinstance(found, Tool) else tool_from(found)
        if not PORTABLE_NAME.fullmatch(tool.spec.name):
            raise ValueError("a name is up to 64 ASCII letters, digits and underscores")
    except (Exception, SystemExit) as error:
        raise BadInput(
            f"The tool `{reference}` cannot be loaded ({_described(error).splitlines()[0]}): "
            "mend it, or take it out of `tools`."
        ) from error
    return tool


def require_extra(extra: str, module: str) -> None:
    if not find_spec(module):
        raise BadInput(
            f"The job's tools need Nightloom's `{extra}` extra: "
            "run `uv tool install --reinstall '.[mcp,mermaid]'` in its checkout."
        )


def tool_from(function: Callable[..., Any]) -> Tool[Any]:
    """The signature is the schema. A parameter of the type `ToolContext` is filled in here."""
    if not inspect.isroutine(function):
        raise TypeError("it is not a function")
    if not (description := inspect.getdoc(function)):
        raise ValueError("it needs a docstring, which tells the model what it does")
    parameters = inspect.signature(function, eval_str=True).parameters.values()
    wants_context = [each.name for each in parameters if each.annotation is ToolContext]
    # Fields are numbered because a parameter's own name may be one that pydantic reserves.
    asked = {f"p{n}": each for n, each in enumerate(parameters) if each.name not in wants_context}
    fields: dict[str, Any] = {key: _field(each) for key, each in asked.items()}
    arguments = create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)

    def run(given: BaseModel, context: ToolContext) -> ToolOutput:
        values = {each.name: getattr(given, key) for key, each in asked.items()}
        return _run(partial(function, **values, **dict.fromkeys(wants_context, context)), context)

    return Tool(function.__name__, description, arguments, run)


def _field(parameter: inspect.Parameter) -> tuple[Any, Any]:
    if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
        raise TypeError(f"`{parameter.name}` must be an ordinary, named parameter")
    if parameter.annotation is parameter.empty:
        raise TypeError(f"`{parameter.name}` needs a type")
    if isinstance(parameter.default, FieldInfo):
        return Annotated[parameter.annotation, parameter.default], Field(alias=parameter.name)
    default = ... if parameter.default is parameter.empty else parameter.default
    return parameter.annotation, Field(default, alias=parameter.name)


def _run(call: Callable[[], Any], context: ToolContext) -> ToolOutput:
    """In a thread, which cannot be killed but can be left behind."""
    output: Future[ToolOutput] = Future()
    with _PRINTS.on_stderr():
        threading.Thread(target=lambda: output.set_result(_output_of(call)), daemon=True).start()
        if not wait_for_any([output], context.command_seconds, context.stop):
            raise ToolError(f"No answer after {context.command_seconds:g} s. It may still finish.")
    return output.result()


def _output_of(call: Callable[[], Any]) -> ToolOutput:
    try:
        value = call()
        value = asyncio.run(value) if inspect.iscoroutine(value) else value
        if isinstance(value, ToolOutput):
            return value
        if value is None or isinstance(value, str):
            return ToolOutput(value or "(no output)")
        return ToolOutput(to_json(value, fallback=str).decode())
    except BaseException as error:
        return ToolOutput(_described(error), is_error=True)


def _described(error: BaseException) -> str:
    return str(error) if isinstance(error, ToolError) else f"{type(error).__name__}: {error}"


@contextmanager
def _also_searching(folder: Path | None) -> Iterator[None]:
    """Last, and only for now, so that a file there never stands in for another module."""
    added = [str(folder)] if folder else []
    sys.path += added
    importlib.invalidate_caches()
    try:
        yield
    finally:
        for entry in added:
            sys.path.remove(entry)


class _Prints:
    """Keeps a tool's `print` out of the JSON on stdout, though sessions overlap in threads."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._replaced: list[Any] = []

    @contextmanager
    def on_stderr(self) -> Iterator[None]:
        with self._lock:
            self._replaced.append(sys.stdout)
            sys.stdout = sys.stderr
        try:
            yield
        finally:
            with self._lock:
                sys.stdout = self._replaced.pop()


_PRINTS = _Prints()
