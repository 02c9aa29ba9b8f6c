"""Which model, at which address and from which provider, a chat model object stands for."""

import ipaddress
import sys
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import urlsplit

from langchain_core.language_models import BaseChatModel

from troupeflow.models.providers import CLASS_PROVIDERS, COMPATIBLE, PROVIDER_KEY, PROVIDERS, Provider

_FIELDS_OF_SDK = {
    "anthropic": {"anthropic_proxy", "async_client"},
    "litellm": {"custom_llm_provider", "client"},
    "google": {"google_api_key"},
    "tongyi": {"dashscope_api_key", "streaming"},
    "zhipu": {"zhipuai_api_key"},
}
_PATIENCE = 600


@dataclass(frozen=True)
class Endpoint:
    """`url` holds no password or query, so it can be shown. `free` is for a model on the user's own machines.

    `sdk` names the client library inside the model's class, if it is one that we handle. `patience` is for how many
    seconds the server may be silent, unless the model has a time-out of its own.
    """

    model: str
    url: str
    provider: Provider
    free: bool
    sdk: str = ""
    patience: float | None = None


def endpoint_of(model: BaseChatModel) -> Endpoint:
    settings, kind = vars(model), type(model).__name__
    names = (settings.get(key) for key in ("model_name", "model", "model_id", "deployment_name", "name"))
    name = next((name for name in names if name and isinstance(name, str)), kind)
    url = getattr(settings.get("root_async_client"), "base_url", None) or settings.get("base_url")
    url = url or settings.get("anthropic_api_url") or ""
    return _endpoint(name, str(url), kind, (model.metadata or {}).get(PROVIDER_KEY, ""), _sdk_of(model))


def _sdk_of(model: BaseChatModel) -> str:
    # Importing langchain_openai takes a second, and a model of its classes has done so already.
    kind = getattr(sys.modules.get("langchain_openai.chat_models.base"), "BaseChatOpenAI", None)
    if kind is not None and isinstance(model, kind) and model.root_async_client is not None:
        return "openai"
    return next((sdk for sdk, fields in _FIELDS_OF_SDK.items() if vars(model).keys() >= fields), "")


@lru_cache(maxsize=256)
def _endpoint(name: str, url: str, kind: str, named_provider: str, sdk: str) -> Endpoint:
    parts = urlsplit(url)
    host = parts.hostname or ""
    at_host = (known for known in PROVIDERS.values() for domain in known.domains if f".{host}".endswith(f".{domain}"))
    provider = PROVIDERS.get(named_provider) or next(at_host, None) or CLASS_PROVIDERS.get(kind, COMPATIBLE)
    # A local Ollama passes its "cloud" models on to a paid service.
    free = provider.self_hosted and _is_private(host) and not name.endswith(("-cloud", ":cloud"))
    shown = parts._replace(netloc=parts.netloc.rpartition("@")[2], query="", fragment="").geturl().rstrip("/")
    # A model on a CPU can be silent for very long and still be working.
    is_limited = not provider.self_hosted and (sdk == "openai" or named_provider)
    return Endpoint(name, shown, provider, free, sdk, _PATIENCE if is_limited else None)


def _is_private(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".local", ".internal"))
