"""What a call cost, from the prices that ship with `genai-prices` or the user's own."""

import math
import time
import warnings
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeGuard

from langchain_core.messages import AIMessage

from troupeflow.models.endpoints import Endpoint
from troupeflow.models.providers import COMPATIBLE, DASHSCOPE, PROVIDERS
from troupeflow.state.errors import UsageError
from troupeflow.state.usage import Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

# The fields of OpenRouter's `usage`, which its LangChain package puts in a reply's metadata.
CHARGE_FIELDS = ("cost", "cost_details", "is_byok")
_own_prices: dict[str, tuple[float, float]] = {}


def set_price(model: str, *, input: float, output: float) -> None:
    """Price `model`, named with or without its provider, in US dollars per million tokens."""
    for side, price in (("input", input), ("output", output)):
        if not _is_amount(price):
            raise UsageError(
                f"set_price({side}={price!r}) is not a price", "Give dollars per million tokens, 0 or more."
            )
    if not isinstance(model, str):
        raise UsageError(f"set_price got a {type(model).__name__}", "Give the model's name, such as 'qwen-plus'.")
    # Whether the part before a colon is a provider or, as in "qwen3:4b", the model's own, only the model can tell.
    for name in (model, model.partition(":")[2] or model):
        _own_prices[name] = (input, output)


def tokens_in(reply: AIMessage) -> tuple[int | None, int | None, Mapping[str, Any] | None]:
    """Those read and those written, and LangChain's details of those read."""
    if (told := reply.usage_metadata) and "input_tokens" in told:  # A cache may give only a cost.
        read = told["input_tokens"]
        written = max(told["output_tokens"], told["total_tokens"] - read)  # Gemini counts thinking only in the total.
        return read, written, told.get("input_token_details")
    # The classes of `langchain-community` leave the counts as their server sent them.
    if isinstance(sent := reply.response_metadata.get("token_usage"), dict) and sent.get("total_tokens"):
        prompt = sent.get("prompt_tokens", sent.get("input_tokens"))
        cached = (sent.get("prompt_tokens_details") or {}).get("cached_tokens")
        return prompt, sent.get("completion_tokens", sent.get("output_tokens")), {"cache_read": cached}
    return None, None, None


def cost_of(
    model: str, usage: Usage, details: Mapping[str, Any] | None = None, metadata: Mapping[str, Any] | None = None
) -> float | None:
    """Dollars, or `None` if the price or the tokens are unknown. The reply's `metadata` may say what was charged."""
    prefix, _, name = model.partition(":")
    name = name if name and model not in _own_prices else model
    endpoint = Endpoint(name, "", PROVIDERS.get(prefix, COMPATIBLE), free=prefix == "local")
    told = dict(metadata or {})
    told |= sent if isinstance(sent := told.get("token_usage"), dict) else {}  # `ChatOpenAI` keeps the `usage` there.
    return cost_at(endpoint, usage.input_tokens, usage.output_tokens, details, told | {"model_name": None})


def cost_at(
    endpoint: Endpoint,
    read: int | None,
    written: int | None,
    details: Mapping[str, Any] | None = None,
    metadata: Mapping[str, Any] | None = None,
) -> float | None:
    """`details` are LangChain's, of the tokens `read`. In the reply's `metadata`, a router names the model it used."""
    told: Any = (metadata or {}).get("model_name")
    own = _own_prices.get(endpoint.model) or _own_prices.get(told)
    if own is None and metadata and (charged := _charged(metadata, endpoint.url)) is not None:
        return charged
    if own is None and endpoint.free:
        return 0.0
    if read is None or written is None:
        return None
    if own:
        return (read * own[0] + written * own[1]) / 1e6
    # These serve other companies' models, but not at those companies' prices.
    if endpoint.provider.self_hosted or endpoint.provider is DASHSCOPE:
        return None
    minute = int(time.time() // 60)
    price = (told and _listed_price(told, endpoint.url, minute)) or _listed_price(endpoint.model, endpoint.url, minute)
    # LangChain counts tokens under the name of OpenAI's service tier, and puts it before the other names.
    for tier in {"flex", "priority"}.intersection(details) if price and details else ():
        warnings.warn(
            f"Model '{endpoint.model}' answered at the {tier} tier, whose price is unknown, so costs and budgets use "
            "the standard price. Give the tier's price with set_price.",
            stacklevel=1,
        )
    counts = {name.removeprefix("flex_").removeprefix("priority_"): n for name, n in (details or {}).items() if n}
    return _total(price, read, written, Counter(counts)) if price else None


def _charged(told: Mapping[str, Any], url: str) -> float | None:
    """What OpenRouter says a call cost. Another server's `cost` may be in any currency."""
    is_openrouter = "//openrouter.ai/" in url or told.get("model_provider") == "openrouter"
    cost, details = told.get("cost"), told.get("cost_details")
    if not (_is_amount(cost) and (is_openrouter or "is_byok" in told or "cost_details" in told)):
        return None
    upstream = details.get("upstream_inference_cost") if isinstance(details, dict) else None
    # With the user's own key for the provider, `cost` is only a small fee. Otherwise it holds the provider's charge.
    if told.get("is_byok", _is_amount(upstream) and upstream > 2 * cost):
        return cost + upstream if _is_amount(upstream) else None
    return cost


def _is_amount(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 <= value < math.inf


@lru_cache(maxsize=256)
def _listed_price(model: str, url: str, minute: int) -> "ModelPrice | None":
    """Kept for a minute only, since some prices depend on the time of day."""
    from genai_prices import Usage, calc_price

    # A gateway that is not listed is taken to charge what the model's maker does.
    for address in (url or None, None):
        try:
            return calc_price(Usage(), model, provider_api_url=address).model_price
        except LookupError:
            continue
    return None


def _total(price: "ModelPrice", read: int, written: int, details: Counter[str]) -> float:
    cached, for_an_hour = min(details["cache_read"], read), details["ephemeral_1h_input_tokens"]
    stored = min(details["cache_creation"] or details["ephemeral_5m_input_tokens"] + for_an_hour, read - cached)
    rates = vars(price)
    reading, writing = rates.get("input_mtok"), rates.get("output_mtok")
    rereading = rates.get("cache_read_mtok", reading)
    flat = isinstance(reading, Decimal) and isinstance(writing, Decimal) and isinstance(rereading, Decimal)
    # The library's general sum would be a tenth of a call's CPU.
    if flat and not stored and not rates.get("requests_kcount"):
        return float(((read - cached) * reading + cached * rereading + written * writing) / 1_000_000)  # type: ignore[operator]
    from genai_prices import Usage

    cache = {"cache_read_tokens": cached, "cache_write_tokens": stored, "cache_write_1h_tokens": for_an_hour}
    return float(price.calc_price(Usage(input_tokens=read, output_tokens=written, **cache))["total_price"])
