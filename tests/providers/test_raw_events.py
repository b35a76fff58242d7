import json
import re
import tracemalloc

import pytest

from nightloom.providers.raw_events import MOST_CHARS, MOST_EVENT_CHARS
from tests.providers.helpers import chunk

SECRET = "QZJ7XQ9ZJQ3XZ8QJ5XZQ"


def mask(text):
    return text.replace(SECRET, "[masked]")


def record(buffer, value):
    buffer.record((f"data: {json.dumps(value)}",))


def values_in(export):
    return [json.loads(line[6:]) for line in export.split("\n") if line.startswith("data: ")]


def test_the_oldest_events_go_first_and_are_counted(raw_events):
    assert raw_events.export(mask) == ""
    for n in range(1000, 4000):
        record(raw_events, n)
    export = raw_events.export(mask)
    assert export.startswith(": nightloom-debug-dropped records=2000 chars=20000\n")
    assert values_in(export) == list(range(3000, 4000))


def test_an_oversized_event_first_loses_its_schemas_and_stays_json(raw_events):
    function = {"name": "bash", "description": "d" * 40_000, "parameters": {"x": "y" * 40_000}}
    record(raw_events, {"response": {"tools": [{"function": function}], "id": "r1"}})
    export = raw_events.export(mask)
    kept = values_in(export)[0]["response"]["tools"][0]["function"]
    assert (kept["name"], kept["description"]) == ("bash", "d" * 200 + "… (+39800 chars)")
    assert "truncated originalChars=80" in export
    assert "elided" not in export


@pytest.mark.parametrize("size", [100_000, 3_000_000])
def test_a_huge_event_keeps_head_and_tail_and_gives_the_sizes(raw_events, size):
    raw_events.record(("HEAD" + "~" * (size - 8) + "TAIL",))
    export = raw_events.export(mask)
    assert len(export) <= MOST_EVENT_CHARS
    assert re.search(rf"HEAD.*TAIL\n: nightloom-debug-truncated originalChars={size}", export, re.S)
    assert int(re.search(r"elided chars=(\d+)", export)[1]) + export.count("~") + 8 == size


@pytest.mark.parametrize("repeats", [20_000, 60_000])
def test_no_cut_leaves_part_of_a_secret(raw_events, repeats):
    raw_events.record(("data: " + f"{SECRET} " * repeats + "end",))
    export = raw_events.export(mask)
    assert "[masked]" in export
    assert not re.search("[QZJX]", export)


def test_a_secret_split_across_deltas_is_masked_even_if_its_start_is_dropped(raw_events):
    for piece in ("key ", SECRET[:7], SECRET[7:13], SECRET[13:]):
        record(raw_events, chunk(content=piece))
    deltas = [value["choices"][0]["delta"] for value in values_in(raw_events.export(mask))]
    assert "".join(delta["content"] for delta in deltas) == "key [masked]"
    for _ in range(998):
        raw_events.record((": ping",))
    assert not re.search("[QZJX]", raw_events.export(mask))


def test_memory_and_the_export_stay_bounded(raw_events):
    tracemalloc.start()
    for size in [900_000, 5_000_000] * 20:
        raw_events.record(("x" * size,))
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 12_000_000
    assert len(raw_events.export(mask)) <= MOST_CHARS
