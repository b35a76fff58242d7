import re

import pytest

from nightloom.providers.messages import Text, ToolCall, Usage
from nightloom.session.entries.context import Compaction, Fold
from nightloom.session.entries.conversation import Attachment, Prompt, Reply, ToolResult
from nightloom.session.entries.lifecycle import Start
from nightloom.session.log import SessionLog
from nightloom.session.views import context_view, display_view, full_view
from nightloom.stopping import StopSignal
from nightloom.store import open_store
from nightloom.tools.base import ToolContext
from nightloom.tools.history import HISTORY
from tests.support.bench import picture

LONG = "".join(f"line {number} é\r\n" for number in range(2000))


@pytest.fixture
def log():
    log = SessionLog(open_store(), "s")
    log.append(Start(session="s", repo="/repo", model="anthropic/a", job={}))
    log.append(Prompt(text="The task.", origin="task"))
    yield log
    log.close()


def add_turn(log, text, tool="bash", **result):
    call = ToolCall(id=f"c{len(log.entries)}", name=tool, arguments={"command": "make größe"})
    log.append(Reply(parts=(Text(text="Go."), call), stop="tool_calls", model="m", usage=Usage()))
    return log.append(ToolResult(call_id=call.id, tool=tool, text=text, **result))


def history(log, vision=True, **arguments):
    context = ToolContext(None, None, log, StopSignal(), vision, 10, output_chars=3000)
    return HISTORY.call(arguments, context)


def test_pages_of_a_cut_result_join_up_to_the_exact_output(log):
    result = add_turn(log, "head … tail", whole=log.put_blob(LONG.encode()))
    pages = int(re.search(r"page 1 of (\d+)", history(log, id=result.id).text)[1])
    texts = [history(log, id=result.id, page=page + 1).text for page in range(pages)]
    assert "".join(text.rpartition("\n[page")[0] for text in texts) == LONG
    assert max(map(len, texts)) <= 3000
    assert history(log, id=result.id, page=pages + 1).is_error


def test_a_search_reaches_attachments_and_names_the_page(log):
    entry = Attachment(name="ci.log", whole=log.put_blob(LONG.encode()), lines=2000, excerpt="")
    number = log.append(entry).id
    found = re.fullmatch(
        rf"id={number} page=(\d+) attachment: line 1500 é\r", history(log, query="LINE 1500 É").text
    )
    assert "line 1500" in history(log, id=number, page=int(found[1])).text


def test_a_query_is_plain_text_and_finds_calls_too(log):
    add_turn(log, "f(x) = [1]*")
    assert "f(x) = [1]*" in history(log, query="[1]*").text
    assert "id=3 " in history(log, query="größe").text
    assert history(log, query=".*").text == "No matches."


def test_one_noisy_entry_does_not_crowd_out_the_others(log):
    add_turn(log, "the old line")
    noisy = add_turn(log, LONG)
    add_turn(log, "line from an earlier search", tool="history")
    text = history(log, query="line").text
    assert "the old line" in text
    assert f"id={noisy.id} has more" in text
    assert "earlier search" not in text
    first, second = (history(log, query="line", id=noisy.id, page=page).text for page in (1, 2))
    assert "page 2 of this search" in first
    assert "line 0 " in first
    assert "line 0 " not in second


def test_images_come_back_only_to_a_model_that_sees(log):
    result = add_turn(log, "A chart.", images=(log.put_image(picture()),))
    assert history(log, id=result.id).images[0].data == picture().data
    assert not history(log, id=result.id, vision=False).images


@pytest.mark.parametrize("arguments", [{}, {"id": 0}, {"id": -1}, {"id": 1}, {"id": 99}])
def test_what_is_not_a_message_is_an_error_for_the_model(log, arguments):
    assert history(log, **arguments).is_error


def test_the_three_views_order_a_compacted_session_differently(log):
    sizes = {"method": "context-full", "reason": "", "tokens_before": 2, "tokens_after": 1}
    add_turn(log, "old")  # 3, 4
    log.append(Compaction(first_kept=3, summary="Superseded.", **sizes))  # 5
    add_turn(log, LONG)  # 6, 7
    log.append(Fold(through=7, reason=""))  # 8
    log.append(Compaction(first_kept=6, summary="Latest.", **sizes))  # 9
    add_turn(log, LONG)  # 10, 11

    context, display = context_view(log.entries), display_view(log.entries)
    assert [entry.id for entry in context] == [9, 2, 6, 7, 10, 11]
    assert [entry.id for entry in display] == [6, 7, 9, 10, 11]
    assert full_view(log.entries) == log.entries
    assert context[3].text == "[folded, 2000 lines: history id=7]"
    assert context[5].text == display[1].text == LONG
