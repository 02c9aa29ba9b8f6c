"""A model's name, such as "deepseek:deepseek-v4-flash", to a LangChain chat model."""

import asyncio
import os
import re
import threading
import warnings
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias
from urllib.parse import urlsplit

from langchain_core.language_models import BaseChatModel
from langchain_core.runnables import Runnable

from troupeflow.models.connections import has_proxy, without_proxy
from troupeflow.models.providers import LOCAL, OLLAMA, OPENAI, PROVIDER_KEY, PROVIDERS, Provider
from troupeflow.state.errors import UsageError
from troupeflow.state.secrets import remember_secret


@dataclass(frozen=True)
class AtTemperature:
    model: "ModelSpec"
    temperature: float


ModelSpec: TypeAlias = Runnable[Any, Any] | str | Sequence[Runnable[Any, Any] | str] | AtTemperature | None

_EXAMPLES = "such as openai:gpt-5-mini, deepseek:deepseek-v4-flash, qwen:qwen-plus, ollama:qwen3 or local"
_WINDOW_VARIABLE = "TROUPEFLOW_CONTEXT_WINDOW"
_OPENAI_NAMES = ("gpt-", "o1", "o3", "o4", "chatgpt")
# A model's own name may hold a colon, as "qwen3:4b", "mistral:latest" and "ft:gpt-4o:team" do.
_NAMES_A_PROVIDER = re.compile(r"(?!ft:)[a-z_ -]*[:：](?!\d|latest|instruct|free|cloud)", re.I)
_NO_KEY = "none"
_THIS_MACHINE = ("localhost", "127.0.0.1", "::1", "0.0.0.0")
_models: dict[tuple[str | None, ...], BaseChatModel] = {}
# A hundred steps that start together must make one model, and start one download.
_building: dict[tuple[str | None, ...], threading.Lock] = {}


def resolve_model(spec: ModelSpec) -> BaseChatModel:
    """The chat model that `spec` means. A name gives the same object while its environment variables stay the same."""
    if isinstance(spec, BaseChatModel):
        return spec
    name = _name_in(spec)
    key = _cache_key(name)
    with _building.setdefault(key, threading.Lock()):
        if key not in _models:
            _models[key] = _build(name)
    return _models[key]


async def aresolve_model(spec: ModelSpec) -> BaseChatModel:
    if isinstance(spec, BaseChatModel):
        return spec
    if model := _models.get(_cache_key(_name_in(spec))):
        return model
    resolved: Future[BaseChatModel] = Future()
    resolved.set_running_or_notify_cancel()

    def resolve() -> None:
        try:
            resolved.set_result(resolve_model(spec))
        except Exception as error:
            resolved.set_exception(error)

    # Not `to_thread`: after Ctrl-C, Python would wait for that thread to finish a download of gigabytes.
    threading.Thread(target=resolve, name="troupeflow-model", daemon=True).start()
    return await asyncio.wrap_future(resolved)


def check_name(spec: object) -> None:
    name = _name_in(spec)
    if _route(name)[0] is None:
        if _NAMES_A_PROVIDER.match(name):
            raise _unknown(name)
        # Not refused, since the program may yet set the address.
        warnings.warn(str(_unknown(name)), stacklevel=1)


def _route(name: str) -> tuple[Provider | str | None, str]:
    """Who serves `name`, and their name for the model. One of LangChain's providers is given as text."""
    provider: Provider | str | None
    provider, model = _split(name)
    prefix, colon, rest = name.partition(":")
    if provider is None and colon and _langchain_has(prefix):
        provider, model = prefix, rest
    if provider is not LOCAL and not model.strip():
        raise UsageError(f"'{name}' names a provider but no model", f"Write {prefix}:MODEL.", fatal=True)
    if provider is None and (name.startswith(_OPENAI_NAMES) or any(map(_setting, OPENAI.url_variables))):
        provider = OPENAI
    return provider, model


def _name_in(spec: object) -> str:
    name = _setting("TROUPEFLOW_MODEL") if spec is None else spec
    if not isinstance(name, str):
        raise UsageError(
            f"the model is a {type(spec).__name__}, not a LangChain chat model or a name",
            f"Pass the chat model itself, with no prompt or parser, a list of models, or a name {_EXAMPLES}.",
            fatal=True,
        )
    if not name.strip():
        raise UsageError("no model is named", f"Pass model= or set TROUPEFLOW_MODEL to a name {_EXAMPLES}.", fatal=True)
    return name.strip()


def _setting(variable: str) -> str:
    # Windows' `set KEY="value"` and Docker's --env-file keep the quotes.
    return os.environ.get(variable, "").strip().strip("\"'")


def _split(name: str) -> tuple[Provider | None, str]:
    prefix, _, rest = name.replace("：", ":", 1).partition(":")
    provider = PROVIDERS.get(prefix.strip().lower())
    return (provider, rest.strip()) if provider else (None, name)


def _cache_key(name: str) -> tuple[str | None, ...]:
    provider = _split(name)[0]
    prefix = name.partition(":")[0].upper()
    others = () if provider else (f"{prefix}_API_KEY", f"{prefix}_BASE_URL", f"{prefix}_API_BASE")
    provider = provider or OPENAI
    return (name, *map(os.environ.get, (*provider.url_variables, provider.key_variable, _WINDOW_VARIABLE, *others)))


def _build(name: str) -> BaseChatModel:
    (provider, model), window = _route(name), _declared_window()
    if provider is None:
        raise _unknown(name)
    if provider is LOCAL:
        from troupeflow.models.local import embedded_model

        return embedded_model(model, window)
    settings = {"profile": {"max_input_tokens": window}} if window else {}
    if isinstance(provider, str):
        return _from_langchain(provider, model, settings)
    return _compatible(provider, model, settings)


def _compatible(provider: Provider, model: str, settings: dict[str, Any]) -> BaseChatModel:
    own_url = _own_url(provider)
    key = _key(provider, needed=not (provider.self_hosted or own_url))
    from langchain_openai import ChatOpenAI

    url = own_url or provider.url
    settings |= without_proxy() if has_proxy() and urlsplit(url).hostname in _THIS_MACHINE else {}
    # OPENAI_BASE_URL may point anywhere, so there the address alone says who answers.
    if provider is not OPENAI:
        settings["metadata"] = {PROVIDER_KEY: provider.name}
    if provider is not OPENAI or (own_url and own_url != OPENAI.url):
        settings["use_responses_api"] = False
    # The key is always given, or the SDK would send OPENAI_API_KEY to another company.
    chat = ChatOpenAI(model=model, base_url=url, api_key=key, **settings)
    if provider is not OPENAI:
        # The SDK reads these from OpenAI's variables, and takes no "none".
        for client in (chat.root_client, chat.root_async_client):
            client.organization = client.project = None
    return chat


def _own_url(provider: Provider) -> str | None:
    variable = next(filter(_setting, provider.url_variables), None)
    if variable is None:
        return None
    url = _setting(variable).rstrip("/").removesuffix("/chat/completions")
    try:
        if provider.self_hosted and "://" not in url:
            has_port = urlsplit(f"//{url}").port is not None
            url = f"http://{url}" if has_port or provider is not OLLAMA else f"http://{url}:11434"
        parts = urlsplit(url)
        is_address = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_address = False
    if not is_address:
        raise UsageError(
            f"{variable} is '{url}', which is not a web address", f"Write it like {provider.url}.", fatal=True
        )
    return f"{url}/v1" if provider.self_hosted and not parts.path else url


def _key(provider: Provider, *, needed: bool) -> Any:
    variable = provider.key_variable
    key = _setting(variable)
    remember_secret(key)
    if needed and not key:
        raise UsageError(f"{variable} is not set", f"Set it to your {provider.name} key.", fatal=True)
    if not (key.isascii() and key.isprintable()):
        raise UsageError(f"{variable} holds a character that no key has", "Copy the key again.", fatal=True)
    return key or _NO_KEY


def _declared_window() -> int | None:
    tokens = _setting(_WINDOW_VARIABLE)
    if tokens and not (tokens.isdecimal() and int(tokens) >= 256):
        raise UsageError(f"{_WINDOW_VARIABLE} is '{tokens}'", "Give a number of tokens, 256 or more.", fatal=True)
    return int(tokens) if tokens else None


def _unknown(name: str) -> UsageError:
    remedy = f"Write a name {_EXAMPLES}, or set OPENAI_BASE_URL to the server that has this model."
    return UsageError(f"'{name}' does not start with a known provider", remedy, fatal=True)


@cache
def _langchain_has(provider: str) -> bool:
    from langchain.chat_models import init_chat_model

    # Setting a model up may reach the network, and only this error lists the providers.
    try:
        init_chat_model("?", model_provider="?")
    except ValueError as error:
        return provider.replace("-", "_").lower() in re.findall(r"\w+", str(error).rpartition(":")[2])
    return False


def _from_langchain(provider: str, name: str, settings: dict[str, Any]) -> BaseChatModel:
    from langchain.chat_models import init_chat_model

    try:
        model: BaseChatModel = init_chat_model(name, model_provider=provider, **settings)
    except Exception as error:
        raise UsageError(
            f"LangChain could not set up '{provider}:{name}': {' '.join(str(error).split())[:300]}",
            "Install that provider's LangChain package and set its key.",
            fatal=True,
        ) from None
    model.metadata = (model.metadata or {}) | {PROVIDER_KEY: provider}
    return model
