import pytest

from nightloom.scripted import call
from nightloom.session.entries.context import Fold
from nightloom.tools.mermaid import RENDER_MERMAID
from nightloom.wording import diagrams
from tests.reports import stored

FLOW = "graph LR\n  plan --> patch\n"
NODES = [f"n{number}" for number in range(60)]
DENSE = f"graph TD\n{' & '.join(NODES[:30])} --> {' & '.join(NODES[30:])}\n"


def shown(cli, source):
    stored.reply(stored.begin(), f"Before.\n\n```mermaid\n{source}```\n\nAfter.")
    return cli("show", "s").out


def test_a_diagram_is_drawn_in_the_terminal_and_on_the_page_but_not_in_the_context(cli):
    for text in (shown(cli, FLOW), cli("report", "s", "-o", "-").out):
        assert "│  plan  ├───►│  patch  │" in text
        assert "graph LR" not in text
        assert text.index("Before.") < text.index("plan") < text.index("After.")
    assert FLOW in cli("show", "s", "--view", "context").out


@pytest.mark.parametrize(
    "source",
    ["nonsense\n", "sequenceDiagram\nA->>B: hi\nnot a line\n", FLOW * 1000, DENSE],
    ids=["unknown", "half read", "huge", "dense"],
)
def test_a_diagram_that_cannot_be_drawn_shows_its_source(cli, monkeypatch, source):
    monkeypatch.setattr(diagrams, "DIAGRAM_SECONDS", 1)
    assert "```mermaid" in shown(cli, source)


def test_without_the_extra_the_source_is_shown_and_the_tool_says_why(cli, monkeypatch):
    assert "►" in RENDER_MERMAID.call({"source": FLOW}, None).text
    monkeypatch.setattr(diagrams, "find_spec", lambda name: None)
    assert "plan --> patch" in shown(cli, FLOW)
    refusal = RENDER_MERMAID.call({"source": FLOW}, None)
    assert refusal.is_error and "`mermaid` extra" in refusal.text


def test_terminal_codes_are_not_passed_on(cli):
    stored.turn(stored.begin(task="\x1b]0;title\x07Go."), "\x1b[2Jcleared")
    for view in ("display", "context", "full"):
        text = cli("show", "s", "--view", view).out
        assert "cleared" in text and "\x1b" not in text


def test_folded_output_is_a_stub_only_in_the_context(cli):
    log = stored.begin()
    result = stored.turn(log, "long output\n" * 500)
    log.append(Fold(through=result.id, reason="it pays"))
    assert "long output" in cli("show", "s").out
    assert f"history id={result.id}]" in cli("show", "s", "--view", "context").out


def test_the_context_view_has_every_text_of_the_last_request_in_order(run, cli, outgrowing):
    provider, settings = outgrowing(call("read", path="app.py"))
    done = run(provider, **settings)
    text, position = cli("show", done.session, "--view", "context").out, 0
    blocks = done.requests[-1].blocks
    for block in blocks:
        if block.kind in ("text", "result") and block.role != "system":
            position = text.index(block.text.strip(), position)
    assert position > 0
    assert text.count("[image, ") == sum(block.kind == "image" for block in blocks) > 0
