"""Whatever happens to a session, the provider accepts its next request."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nightloom.context.conversation import Conversation
from nightloom.context.items import text_in
from nightloom.scripted import Step, bash
from nightloom.session.entries.context import Fold, ModelSwitch
from nightloom.session.entries.conversation import Prompt, ToolResult
from tests.support.bench import TASK, model, picture

MODELS = {
    "anthropic/small": model(10_000, contextPromotionTarget="gemini/blind"),
    "gemini/blind": model(14_000, vision=False),
    "openai/chat": model(12_000),
    "openai-responses/items": model(9000),
    "anthropic/large": model(24_000),
}
STRATEGIES = st.sampled_from(["snapcompact", "context-full", "handoff"])
OUTPUTS = st.lists(st.sampled_from(["", "ok", 100, 900, 2500]), min_size=1, max_size=4)
TURNS = st.tuples(st.just("turn"), st.tuples(OUTPUTS, st.booleans(), st.booleans()))
EVENTS = st.one_of(
    TURNS,
    st.tuples(st.just("answer"), st.sampled_from(["say", "verdict"])),
    st.tuples(st.just("switch"), st.sampled_from(list(MODELS))),
    st.tuples(st.just("fold"), st.floats(0, 1)),
    st.tuples(st.just("compact"), STRATEGIES),
    st.tuples(st.just("compact in mid turn"), STRATEGIES),
    st.tuples(st.sampled_from(["resume", "recall", "lose a result"]), st.none()),
)


def happen(work, event, detail):
    match event:
        case "turn":
            outputs, thinks, sees = detail
            work.turn(*outputs, reasoning="Hm." * thinks, images=[picture()] * sees)
        case "answer":
            work.ask(Step("Done.", reasoning="Sure."))
            work.log.append(Prompt(text="Not yet.", origin=detail))
        case "switch":
            previous = work.session.model_name
            work.log.append(ModelSwitch(cause="user", previous=previous, to=detail, reason=""))
        case "fold":
            work.log.append(Fold(through=int(detail * len(work.log.entries)), reason=""))
        case "compact":
            work.compact(detail)
        case "compact in mid turn":
            call = work.ask(bash("true", reasoning="Hm.")).parts[-1]
            work.compact(detail)
            work.log.append(ToolResult(call_id=call.id, tool="bash", text="LATE"))
            assert text_in(work.log.view(Conversation).items[-1].bare) == "LATE"
        case "resume":
            before = [text_in(item.bare) for item in work.log.view(Conversation).items]
            work.resume()
            assert [text_in(item.bare) for item in work.log.view(Conversation).items] == before
        case "recall":
            work.session.equip("memory", prompt=f"Memory {len(work.log.entries)}.")
        case "lose a result":
            work.ask(bash("true"))


@pytest.mark.services
@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    events=st.lists(st.tuples(TURNS, EVENTS), min_size=4, max_size=12),
    strategy=STRATEGIES,
    keep=st.integers(1, 4000),
)
def test_no_cut_fold_or_switch_yields_a_rejected_request(bench, events, strategy, keep):
    work = bench(MODELS, compaction={"strategy": strategy, "keepRecentTokens": keep})
    for turn, event in events:
        happen(work, *turn)
        happen(work, *event)
    work.turn("ok")
    assert not work.provider.rejections
    assert all(request.text.count(TASK) == 1 for request in work.requests)
