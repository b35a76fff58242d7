import gzip
import hashlib

import pytest

from nightloom.context import items, vocabulary
from nightloom.context.request import build_request, request_size
from nightloom.context.vocabulary import count_tokens
from nightloom.context.window import window_of
from nightloom.scripted import ScriptedModel, Status, Step, Usage
from nightloom.session.entries.context import Compaction, Overflow
from nightloom.session.entries.lifecycle import Steer
from tests.support.bench import model, picture, source_text

OPENAI_HASH = "446a9538cb6c348e3516120d7c08b09f57c36495e2acfffe59a5bf8b0cfb1a2d"


def estimate(bench):
    return request_size(bench.log, bench.session.preamble, bench.session.model).tokens


def test_the_bundled_vocabulary_is_the_one_that_openai_published():
    assert hashlib.sha256(gzip.decompress(vocabulary.FILE.read_bytes())).hexdigest() == OPENAI_HASH
    assert count_tokens("hello world") == 2


def test_special_tokens_and_endless_words_are_counted_as_text():
    assert count_tokens("<|endoftext|>") > 1
    assert count_tokens(" " * 1_200_000) > 1000


@pytest.mark.parametrize("window", [16_000, 200_000])
def test_the_estimate_is_close_to_what_the_provider_then_bills(bench, window):
    work = bench({"anthropic/a": model(window)})
    work.turns(4, 1000)
    work.turn(1500, images=[picture(560)])
    expected = estimate(work)
    work.turn(10)
    assert expected == pytest.approx(work.requests[-1].tokens, rel=0.05)


def test_the_providers_figure_wins_over_the_local_count(bench):
    work = bench({"anthropic/a": model(200_000)})
    work.turn(10, usage=Usage(uncached=150_000))
    assert 150_000 < estimate(work) < 151_000


def test_a_server_that_silently_cuts_the_prompt_is_not_believed(bench):
    work = bench({"openai/a": model(32_000)})
    work.until(Compaction, usage=Usage(uncached=2048))
    assert not work.provider.rejections


def test_nothing_is_counted_far_from_the_threshold_or_twice_near_it(bench, monkeypatch):
    counted = []
    monkeypatch.setattr(items, "count_tokens", lambda text: counted.append(text) or len(text) // 4)
    work = bench({"anthropic/a": model(32_000)}, fold={"enabled": False})
    work.turns(5, 1000)
    assert not counted
    work.until(Compaction)
    outputs = [text for text in counted if text.startswith("    ")]
    assert outputs
    assert len(outputs) == len(set(outputs))


def test_each_request_reuses_the_message_objects_of_the_last(bench):
    work = bench({"anthropic/a": model(200_000)})
    work.turn(100, images=[picture()])
    before = build_request(work.log, work.session.preamble, work.session.model).messages
    work.turn(100)
    after = build_request(work.log, work.session.preamble, work.session.model).messages
    assert after[: len(before)] == before  # Messages compare by identity.


def test_input_and_longest_reply_never_exceed_the_window_together(bench):
    work = bench({"anthropic/a": model(32_000, maxTokens=32_000)})
    work.until(Compaction)
    assert all(4000 <= each.body["max_tokens"] <= 32_000 - each.tokens for each in work.requests)


def test_compaction_comes_on_the_same_turn_however_cached_tokens_are_reported(bench):
    def first_compaction(name, **served):
        enforced = {"a": ScriptedModel(32_000, **served)}
        work = bench({name: model(32_000)}, enforced=enforced, fold={"enabled": False})
        work.until(Compaction, tokens=2000)
        assert not work.provider.rejections
        return work.session.spend

    separate, included = first_compaction("anthropic/a"), first_compaction("openai/a")
    unreported = first_compaction("openai/a", reports_usage=False)
    assert separate.turns == included.turns
    assert abs(unreported.turns - included.turns) <= 2
    assert unreported.is_estimated
    assert not included.is_estimated


@pytest.mark.parametrize("provider", ["anthropic", "openai", "openai-responses", "gemini"])
def test_a_window_smaller_than_configured_is_learned_from_one_refusal(bench, provider):
    work = bench({f"{provider}/a": model(32_000)}, enforced={"a": ScriptedModel(20_000)})
    work.until(Overflow, tokens=2500)
    work.resume()
    work.turns(20, 2500)
    assert len(work.provider.rejections) == 1
    assert window_of(work.log, work.session.model).usable < 20_000


def test_an_overflow_inside_a_successful_response_shrinks_the_next_request(bench, play):
    def script(request):
        return Step("…", stop="overflow") if request.tokens > 20_000 else work.step

    work = bench({"anthropic/a": model(32_000)}, fold={"enabled": False})
    work.provider = play(script)
    work.turns(40, 1000)
    assert len([request for request in work.requests if request.tokens > 20_000]) == 1


def test_a_request_refused_for_its_bytes_loses_images_and_keeps_its_window(bench):
    work = bench({"anthropic/a": model(200_000)})
    work.turns(6, "a screenshot", images=[picture(300, noise=True)])
    work.turn(10, faults=[Status(413, "Request exceeds the maximum allowed number of bytes.")])
    refused, retried = work.requests[-2:]
    assert retried.images < refused.images
    assert window_of(work.log, work.session.model).usable == 170_000


def test_dense_text_is_counted_before_it_can_overflow(bench):
    work = bench({"anthropic/a": model(32_000)})
    work.turn(source_text(500))
    work.turn("𓀀𓀁𓀂𓀃" * 2500)
    assert estimate(work) > 32_000


def test_a_learned_window_is_forgotten_when_the_user_sets_a_new_one(bench):
    work = bench({"anthropic/a": model(32_000)}, enforced={"a": ScriptedModel(20_000)})
    work.until(Overflow, tokens=2500)
    work.log.append(Steer(settings={"models": {"anthropic/a": {"contextWindow": 200_000}}}))
    work.resume()
    assert window_of(work.log, work.session.model).usable == 170_000
