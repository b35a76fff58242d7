"""Moving to a model with a larger window."""

from collections.abc import Iterator
from dataclasses import replace

from nightloom.context.budget import Budget
from nightloom.context.size import size_of
from nightloom.context.window import window_of
from nightloom.errors import BadInput
from nightloom.providers.catalogue import Catalogue
from nightloom.providers.messages import Usage
from nightloom.providers.model import Model

# A promotion is worth its cold cache only if the money lasts for a few turns more.
TURNS_TO_AFFORD = 5
USUAL_REPLY_TOKENS = 1_000


def validate_promotions(catalogue: Catalogue, model: Model) -> list[Model]:
    """The chain of targets. One that could not be followed is refused before any spend."""
    links = list(_chain(catalogue, model))
    for source, target in links:
        where = f"The contextPromotionTarget of {source.name}, {target.name},"
        if target.context_window <= source.context_window:
            raise BadInput(
                f"{where} has a window of {target.context_window:,} tokens, no larger than its "
                f"{source.context_window:,}: name a larger model, or remove the target."
            )
        if not target.has_credentials:
            raise BadInput(f"{where} has no API key: set the key, or remove the target.")
    return [target for _, target in links]


def find_promotion(
    budget: Budget, catalogue: Catalogue, usd_left: float
) -> tuple[Model | None, list[str]]:
    """The first target that is available, and why each before it was passed over."""
    passed_over: list[str] = []
    for _, target in _chain(catalogue, budget.model):
        if (objection := _objection(budget, target, usd_left)) is None:
            return target, passed_over
        passed_over.append(f"{target.name} {objection}")
    return None, passed_over


def _chain(catalogue: Catalogue, model: Model) -> Iterator[tuple[Model, Model]]:
    seen = set()
    while model.promotion_target and model.name not in seen:
        seen.add(model.name)
        target = catalogue.resolve(model.promotion_target)
        yield model, target
        model = target


def _objection(budget: Budget, target: Model, usd_left: float) -> str | None:
    if window_of(budget.log, target).tokens <= window_of(budget.log, budget.model).tokens:
        return "is no larger"
    if not target.has_credentials:
        return "has no API key"
    size = size_of(budget.conversation, budget.preamble, target, is_rough=False)
    if pressure := replace(budget, model=target, size=size).pressure():
        return f"would not do, as {pressure}"
    cost = _cost_of_going_on(target, size.tokens)
    if cost is not None and cost > usd_left:
        return f"would cost about ${cost:.2f} with ${usd_left:.2f} left"
    return None


def _cost_of_going_on(model: Model, tokens: int) -> float | None:
    cold = model.cost(Usage(input=tokens, cache_write=tokens, output=model.max_tokens))
    warm = model.cost(Usage(input=tokens, cache_read=tokens, output=USUAL_REPLY_TOKENS))
    return None if cold is None or warm is None else cold + TURNS_TO_AFFORD * warm
