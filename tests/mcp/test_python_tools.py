import re
import sys
from pathlib import Path

import pytest

from nightloom.scripted import call, say
from nightloom.session.entries.conversation import ToolResult

HOUSE = '''
from __future__ import annotations
import sys, time
from typing import Annotated, Literal
from pydantic import Field
from nightloom.tools.base import ToolContext

print("loading")

def rate(
    json: Annotated[str, Field(description="A country.")],
    kind: Literal["a", "b"] = "a",
    year: int = Field(2020, description="The year."),
):
    """Look up a rate."""
    print("looking")
    return {"rate": {"de": 19}[json], "kind": kind, "year": year}

async def stamp(context: ToolContext) -> None:
    """Leave a file."""
    (context.workspace / "stamp.txt").write_text("here")

def leave():
    """Exit."""
    sys.exit(5)

def hang():
    """Take too long."""
    time.sleep(5)

def undocumented(x: int): ...

def untyped(x):
    """No type."""

def bash(x: int):
    """A name that is taken."""

def größe():
    """A name that providers refuse."""
'''


@pytest.fixture(autouse=True)
def house(tmp_path):
    (tmp_path / "house.py").write_text(HOUSE)
    yield
    sys.modules.pop("house", None)


def test_functions_beside_the_job_become_tools_and_their_faults_are_results(run):
    script = [
        call("rate", json="de"),
        call("rate", json="xx"),
        call("rate", json="de", kind="c"),
        call("leave"),
        call("hang"),
        call("stamp"),
        call("render_mermaid", source="graph LR\nPlan --> Patch"),
        say("Done."),
    ]
    tools = ["house:rate", "house:stamp", "house:leave", "house:hang", "render_mermaid"]
    done = run(script, tools=tools, limits={"commandSeconds": 0.5})

    good, raised, wrong, left, hung, _, drawn = done.log.every(ToolResult)
    assert good.text == '{"rate":19,"kind":"a","year":2020}'
    assert (raised.text, raised.is_error) == ("KeyError: 'xx'", True)
    assert "Bad arguments: kind" in wrong.text and left.text == "SystemExit: 5"
    assert "No answer after 0.5 s" in hung.text
    assert "Plan" in drawn.text and not drawn.is_error
    assert done.json["filesChanged"] == ["stamp.txt"]
    spec = next(tool for tool in done.requests[0].body["tools"] if tool["name"] == "rate")
    assert spec["description"] == "Look up a rate."
    assert spec["input_schema"]["required"] == ["json"]
    assert spec["input_schema"]["properties"]["json"]["description"] == "A country."


@pytest.mark.parametrize(
    ("tool", "words"),
    [
        ("mermaid", "render_mermaid"),
        ("nowhere:rate", "No module named 'nowhere'"),
        ("house:nothing", "no attribute 'nothing'"),
        ("house:time", "not a function"),
        ("house:undocumented", "needs a docstring"),
        ("house:untyped", "`x` needs a type"),
        ("house:bash", "Two tools have the name bash"),
        ("house:größe", "ASCII"),
    ],
)
@pytest.mark.services
def test_a_bad_tool_is_reported_before_any_spend(run, tool, words):
    done = run([say("Done.")], tools=tool)

    assert (done.code, done.requests) == (2, []) and words in done.json["message"]


def test_the_examples_in_the_manual_run(prefect_api, cli, play, repo, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/tools.md").read_text()
    # uv would fetch the SDK, which this Python has already.
    page = page.replace("command: uv", "command: python")
    page = page.replace("run, --no-project, --with, mcp, ", "")
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", page, re.DOTALL):
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    monkeypatch.setenv("TICKETS_TOKEN", "q7Zp4LmX92vbTk")
    play([call("mcp__tickets__ticket", number=7), call("count_lines", path="app.py"), say("Done.")])
    done = cli("run", "--job", tmp_path / "job.yml", "--repo", repo, "--json")

    texts = [result.text for result in done.log.every(ToolResult)]
    assert texts == ["The rate should be 2.", "1"]
