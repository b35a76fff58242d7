from itertools import pairwise

import pytest

from nightloom.context.folding import turns_kept
from nightloom.session.entries.context import Compaction, Fold, ModelSwitch
from nightloom.session.entries.conversation import ToolResult
from tests.support.bench import PRICE, model, source_text

LARGE = {"anthropic/a": model(1_000_000)}


def bills_by_turn(work):
    total = 0
    return [total := total + charge.cost_units for charge in work.provider.charges]


def extends(earlier, later):
    return earlier.blocks[-1].prefix in {block.prefix for block in later.blocks}


@pytest.mark.services
@pytest.mark.parametrize(("provider", "write"), [("anthropic", 3.75), ("openai", 3)])
def test_folding_lowers_the_bill_and_never_costs_much_wherever_the_job_ends(bench, provider, write):
    models = {f"{provider}/a": model(1_000_000, price=PRICE | {"cacheWrite": write})}
    folding = bench(models)
    folding.turns(100, 2000)
    plain = bench(models, fold={"enabled": False})
    plain.turns(100, 2000)
    ratios = [a / b for a, b in zip(bills_by_turn(folding), bills_by_turn(plain), strict=True)]
    assert max(ratios) <= 1.05
    assert ratios[-1] < 0.7
    breaks = sum(not extends(*pair) for pair in pairwise(folding.requests))
    assert breaks == len(folding.log.every(Fold)) <= 5
    whole = [sum(len(text) > 200 for text in each.texts("result")) for each in folding.requests]
    assert min(whole[10:]) == 10


def test_a_fold_reads_the_cache_up_to_the_edge_of_the_one_before(bench):
    work = bench(LARGE)
    work.until(Fold, 2, tokens=1000)
    first_fold, second_fold = (
        charge.cache_read
        for pair, charge in zip(pairwise(work.requests), work.provider.charges[1:], strict=True)
        if not extends(*pair)
    )
    assert second_fold > first_fold + 500


def test_a_stub_names_its_entry_and_short_output_is_left_alone(bench):
    work = bench(LARGE)
    work.turn("ok", 1000)
    work.until(Fold)
    long = work.log.every(ToolResult)[1]
    stub = f"[folded, {len(long.text.splitlines())} lines: history id={long.id}]"
    assert work.requests[-1].texts("result")[:2] == ["ok", stub]


@pytest.mark.services
def test_folding_comes_sooner_where_the_cache_saves_less(bench):
    def first_fold(cache_read):
        work = bench({"openai/a": model(1_000_000, price=PRICE | {"cacheRead": cache_read})})
        work.until(Fold)
        return work.session.spend.turns

    assert first_fold(3) < first_fold(1.5) < first_fold(0.3)


@pytest.mark.services
@pytest.mark.parametrize("tool", ["history", "read"])
def test_more_turns_are_kept_while_the_model_fetches_back_what_was_folded(bench, tool):
    work = bench(LARGE)
    texts = [source_text(500, seed) for seed in range(3)]
    work.turn(*texts, tool="read", arguments={"path": "a.py"})
    work.until(Fold)
    assert turns_kept(work.log, work.session.job.fold) == 10
    for result in work.log.every(ToolResult)[:3]:
        work.turn(result.text, tool=tool, arguments={"id": result.id})
    assert turns_kept(work.log, work.session.job.fold) == 20
    work.until(Fold, 2)
    assert sum(len(text) > 200 for text in work.requests[-1].texts("result")) == 20


def test_at_the_threshold_a_promotion_comes_before_any_fold(bench):
    small = model(32_000, contextPromotionTarget="anthropic/large")
    work = bench({"anthropic/small": small, "anthropic/large": model(64_000)})
    work.until(ModelSwitch, tokens=1500)
    assert not work.log.every(Fold)
    assert not work.log.every(Compaction)


def test_a_run_of_small_edits_does_not_push_out_what_was_read(bench):
    work = bench({"openai/a": model(1_000_000, price=PRICE | {"cacheRead": 3})})
    work.turns(11, 5000)
    work.turns(30, "Edited.")
    assert sum(len(text) > 200 for text in work.requests[-1].texts("result")) == 8


@pytest.mark.parametrize(("provider", "thoughts"), [("anthropic", 1), ("openai-responses", 11)])
def test_recent_reasoning_outlives_a_fold_where_the_provider_allows(bench, provider, thoughts):
    work = bench({f"{provider}/a": model(1_000_000)})
    work.until(Fold, tokens=2000, reasoning="Hm.")
    kept = [block for block in work.requests[-1].blocks if block.kind == "reasoning"]
    assert len(kept) == thoughts
    assert not work.provider.rejections
