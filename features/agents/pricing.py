"""What tokens cost: by the agent's own `price`, or else by genai-prices."""

from contextlib import suppress
from decimal import Decimal

from genai_prices import Usage, calc_price
from genai_prices.types import AbstractUsage

from .spec import Price

_MILLION = 10**6


def at_price(price: Price, input: int, output: int, cache_read: int = 0, cache_write: int = 0) -> Decimal:
    """`input` counts the cached tokens too."""
    parts = (
        (max(input - cache_read - cache_write, 0), price.input_per_m_tok),
        (output, price.output_per_m_tok),
        (cache_read, price.cache_read_per_m_tok),
        (cache_write, price.cache_write_per_m_tok),
    )
    total = sum(count * Decimal(str(price.input_per_m_tok if rate is None else rate)) for count, rate in parts)
    return Decimal(total) / _MILLION


def at_list_price(usage: AbstractUsage, model: str, provider: str, url: str | None) -> Decimal | None:
    """The address comes first, since many services speak one provider's protocol at prices of their own."""
    if url:
        with suppress(LookupError, ValueError):
            return calc_price(usage, model, provider_api_url=url).total_price
    with suppress(LookupError, ValueError):
        return calc_price(usage, model, provider_id=provider).total_price
    return None


def has_list_price(model: str, provider: str, url: str | None) -> bool:
    return at_list_price(Usage(input_tokens=1, output_tokens=1), model, provider, url) is not None
