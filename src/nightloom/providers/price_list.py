"""Windows and prices from genai-prices, which is imported only when asked."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from nightloom.providers.model import Price

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice, Provider

_RATES = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")


@dataclass(frozen=True)
class Listing:
    context_window: int | None = None
    price: Price | None = None
    long_context_prices: tuple[tuple[int, Price], ...] = ()


def find_listing(price_list: str | None, model_id: str) -> Listing | None:
    if price_list is None:
        return None
    providers = _providers()
    info = providers[price_list].find_model(
        model_id.lower(), all_providers=list(providers.values())
    )
    if info is None:
        return None
    rates = info.get_prices(datetime.now(UTC))
    starts = {tier.start for name in _RATES for tier in getattr(getattr(rates, name), "tiers", ())}
    tiers = tuple((n, price) for n in sorted(starts) if (price := _price_above(rates, n)))
    return Listing(info.context_window, _price_above(rates, -1), tiers)


def listed_ids(price_list: str | None) -> list[str]:
    return [model.id for model in _providers()[price_list].models] if price_list else []


def _providers() -> dict[str, "Provider"]:
    from genai_prices.data import providers

    return {provider.id: provider for provider in providers}


def _price_above(rates: "ModelPrice", input_tokens: int) -> Price | None:
    from genai_prices.types import TieredPrices

    def rate(name: str) -> float | None:
        value = getattr(rates, name)
        if isinstance(value, TieredPrices):
            passed = [tier.price for tier in value.tiers if tier.start <= input_tokens]
            value = passed[-1] if passed else value.base
        return None if value is None else float(value)

    fresh, output, cache_read, cache_write = map(rate, _RATES)
    if fresh is None or output is None:
        return None
    return Price(fresh, output, cache_read or fresh, cache_write or fresh)
