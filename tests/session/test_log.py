import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nightloom.errors import BadInput, LostSession, StoreError
from nightloom.providers.messages import Reasoning, Text, ToolCall, Usage
from nightloom.session.entries.base import Checkpoint
from nightloom.session.entries.conversation import Prompt, Reply, ToolResult
from nightloom.session.entries.lifecycle import Claim, Start
from nightloom.session.keys import BUNDLE_SIZE
from nightloom.session.log import SessionLog
from nightloom.session.progress import Progress
from nightloom.session.spend import Spend
from nightloom.store import open_store
from nightloom.store.folder import FolderStore


def started(store, name="s", **options):
    log = SessionLog(store, name, **options)
    log.append(Start(session=name, repo="/r", model="m", job={"task": ["t"]}))
    return log


def prompt(text="hello"):
    return Prompt(text=text, origin="notice")


any_text = st.text(st.characters(codec=None), max_size=20)
any_json = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | any_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(any_text, inner, max_size=3),
    max_leaves=6,
)
parts = st.builds(Text, text=any_text, native=st.none()) | st.builds(
    ToolCall,
    id=st.sampled_from("abc"),
    name=st.just("bash"),
    arguments=st.dictionaries(st.text(max_size=5), any_json, max_size=3),
    native=st.none(),
)
entries = st.one_of(
    any_text.map(prompt),
    st.builds(
        Reply,
        model=st.just("m"),
        stop=st.just("stop"),
        usage=st.builds(Usage, input=st.integers(0, 10**6)),
        cost_usd=st.none() | st.floats(0, 5),
        parts=st.lists(parts, max_size=3).map(tuple),
    ),
    st.builds(ToolResult, call_id=st.sampled_from("abc"), tool=st.just("bash"), text=any_text),
    st.builds(Claim, writer=st.just("w"), host=st.just("h")),
)


@given(st.lists(entries, max_size=8))
def test_replaying_a_log_gives_what_its_writer_saw(tmp_path_factory, appended):
    store = FolderStore(tmp_path_factory.mktemp("store"))
    log = started(store)
    for entry in appended:
        log.append(entry)
        log.view(Spend), log.view(Progress)
    replayed = SessionLog.load(store, "s")
    assert replayed.entries == log.entries
    for projection in (Spend, Progress):
        assert vars(replayed.view(projection)) == vars(log.view(projection))


def test_a_long_log_loads_whole_even_if_a_bundle_was_never_written(store):
    log = started(store)
    for number in range(2 * BUNDLE_SIZE + 5):
        log.append(prompt(f"line\u2028{number}\n"))
    assert SessionLog.load(store, "s").entries == log.entries
    store.delete([log.keys.bundle(BUNDLE_SIZE)])
    assert SessionLog.load(store, "s").entries == log.entries


def test_the_writer_that_loses_an_append_never_appends_again(store):
    first = started(store)
    second = SessionLog.load(store, "s")
    second.append(Claim(writer="second", host="h"))
    with pytest.raises(LostSession):
        first.require_ownership()
    for _ in range(2):
        with pytest.raises(LostSession):
            first.append(prompt())
    assert SessionLog.load(store, "s").entries == second.entries


def test_a_write_whose_reply_was_lost_counts_once(tmp_path):
    class RetriesAfterALostReply(FolderStore):
        def create(self, key, data):
            super().create(key, data)
            return super().create(key, data)

    log = started(RetriesAfterALostReply(tmp_path))
    log.append(prompt())
    assert len(SessionLog.load(log.store, "s").entries) == 2


def test_nothing_is_stored_after_an_entry_that_could_not_be():
    def fail(entry):
        raise StoreError("down")

    log = started(open_store())
    log.append_behind(ToolResult(call_id="a", tool="bash", text="x"), fail)
    with pytest.raises(StoreError):
        log.append(prompt())
    assert len(SessionLog.load(log.store, "s").entries) == 1


def test_text_is_masked_but_signatures_and_packs_are_not():
    log = started(open_store(), mask=lambda text: text.replace("hunter2", "***"))
    call = ToolCall(id="a", name="bash", arguments={"native": ["hunter2"]})
    signed = Reasoning(native={"signature": "hunter2"})
    reply = log.append(Reply(model="m", usage=Usage(), parts=(signed, call), stop="tool_calls"))
    checkpoint = Checkpoint(tree="t", pack="hunter2")
    result = log.append(ToolResult(call_id="a", tool="bash", text="hunter2", checkpoint=checkpoint))
    assert reply.parts[1].arguments == {"native": ["***"]}
    assert (reply.parts[0], result.text, result.checkpoint) == (signed, "***", checkpoint)


@pytest.mark.parametrize(
    ("number", "damage", "message"),
    [
        (2, lambda data: data[:30], "00000002.json is corrupt"),
        (3, lambda data: b"", "00000003.json is corrupt"),
        (2, lambda data: None, "Entry 2 is missing"),
        (2, lambda data: data.replace(b'"id":2', b'"id":7'), "does not hold entry 2"),
        (2, lambda data: data.replace(b'"prompt"', b'"hologram"'), "'hologram': upgrade"),
        (1, lambda data: json.dumps({"format": 99}).encode(), "format 99.*upgrade"),
    ],
)
def test_an_entry_that_cannot_be_read_is_named(number, damage, message):
    log = started(open_store())
    log.append(prompt()), log.append(prompt())
    key = log.keys.entry(number)
    damaged = damage(log.store.read(key))
    log.store.delete([key]) if damaged is None else log.store.write(key, damaged)
    with pytest.raises(StoreError, match=message):
        SessionLog.load(log.store, "s")


def test_a_swapped_blob_is_named():
    log = started(open_store())
    ours, other = log.put_blob(b"ours"), log.put_blob(b"other")
    log.store.write(log.keys.blob(ours), log.store.read(log.keys.blob(other)))
    with pytest.raises(StoreError, match=f"{ours}.gz is corrupt"):
        log.blob(ours)


@pytest.mark.parametrize("name", ["../up", "a/b", "", "-x", "a b", "x.lock", "a..b"])
def test_a_session_name_cannot_leave_its_folder(name):
    with pytest.raises(BadInput, match="cannot name a session"):
        SessionLog(open_store(), name)
