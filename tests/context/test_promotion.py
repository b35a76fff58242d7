from itertools import pairwise

import pytest

from nightloom.scripted import Status, bash, say
from nightloom.session.entries.context import Compaction, ModelSwitch
from tests.support.bench import model

DEAR = {"input": 3000, "output": 15_000}


def chain(**windows):
    names = [name.replace("_", "/") for name in windows]
    models = {name: model(window) for name, window in zip(names, windows.values(), strict=True)}
    for name, target in pairwise(names):
        models[name]["contextPromotionTarget"] = target
    return models


def test_the_chain_is_climbed_across_providers_before_anything_is_compacted(bench):
    work = bench(chain(anthropic_a=8000, openai_b=16_000, gemini_c=24_000), fold={"enabled": False})
    (compaction,) = work.until(Compaction)
    switches = work.log.every(ModelSwitch)
    assert [switch.to for switch in switches] == ["openai/b", "gemini/c"]
    assert all("tokens where" in switch.reason and switch.id < compaction.id for switch in switches)
    assert not work.provider.rejections


def test_a_target_that_would_not_hold_the_context_is_passed_over(bench):
    work = bench(chain(anthropic_a=8000, anthropic_b=9000, anthropic_c=64_000))
    work.turns(2, 12_000)
    (switch,) = work.log.every(ModelSwitch)
    assert switch.to == "anthropic/c"
    assert "anthropic/b would not do" in switch.reason


def test_signed_thinking_goes_back_only_to_its_model_across_resumes(bench):
    work = bench(chain(anthropic_a=12_000, anthropic_b=64_000))
    work.turn(100, reasoning="First thought.")
    work.turn(100, reasoning="Second thought.")
    work.resume()
    work.turn(100)
    thoughts = work.requests[-1].texts("reasoning", "assistant")
    assert thoughts == ["First thought.", "Second thought."]

    work.until(ModelSwitch, reasoning="More.")
    assert work.requests[-1].model == "b"
    assert not work.requests[-1].texts("reasoning", "assistant")
    work.resume()
    work.turn(100)
    assert work.requests[-1].model == "b"
    assert work.requests[-1].texts("reasoning", "assistant") == ["More."]
    assert not work.provider.rejections


def test_a_changed_system_prompt_voids_earlier_thinking(bench):
    work = bench({"anthropic/a": model(64_000)})
    work.turn(100, reasoning="A thought.")
    work.session.equip("memory", prompt="Something recalled.")
    work.turn(100)
    assert not work.requests[-1].texts("reasoning", "assistant")


def test_a_target_that_the_budget_cannot_cover_gives_way_to_compaction(bench):
    models = chain(anthropic_a=16_000, anthropic_b=64_000)
    models["anthropic/b"]["price"] = DEAR
    work = bench(models, limits={"usd": 5})
    (compaction,) = work.until(Compaction)
    assert not work.log.every(ModelSwitch)
    assert "anthropic/b would cost" in compaction.reason


def test_promotion_can_be_switched_off(bench):
    work = bench(chain(anthropic_a=16_000, anthropic_b=64_000), contextPromotion={"enabled": False})
    work.until(Compaction)
    assert not work.log.every(ModelSwitch)


@pytest.mark.parametrize(
    ("windows", "complaint"),
    [
        ({"anthropic_a": 16_000, "anthropic_b": 16_000}, "no larger"),
        ({"anthropic_a": 16_000, "keyless_b": 64_000}, "API key"),
    ],
)
def test_a_target_that_could_never_be_used_is_refused_before_any_spend(run, windows, complaint):
    keyless = {"api": "openai", "baseUrl": "http://127.0.0.1:9/v1", "apiKeyEnv": "UNSET_KEY"}
    settings = {"models": chain(**windows), "providers": {"keyless": keyless}}
    done = run([say("Done.")], model="anthropic/a", **settings)
    assert (done.code, done.requests) == (2, [])
    assert complaint in done.json["message"]


@pytest.mark.services
def test_throttling_that_speaks_of_tokens_is_waited_out_and_shrinks_nothing(run):
    throttled = Status(429, "Too many tokens, please wait.", {"retry-after": "1"})
    script = [bash("echo 2 > app.py"), say("Done.", faults=[throttled, throttled])]
    done = run(script, model="anthropic/a", models=chain(anthropic_a=32_000, anthropic_b=64_000))
    assert done.outcome == "unverified"
    assert done.json["promotions"] == done.json["compactions"] == []
    assert done.requests[-1].arrived - done.requests[1].arrived >= 2
