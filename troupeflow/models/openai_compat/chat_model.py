"""Calls a `ChatOpenAI`, or any relative of it, in the way its server needs.

The call is an ordinary `ainvoke` on a copy of the model whose SDK client is wrapped. So all that the model's class and
LangChain do still runs: overrides, callbacks, the cache and the rate limiter.
"""

import warnings
from dataclasses import replace
from functools import cache
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage
from langchain_openai import ChatOpenAI
from langchain_openai.chat_models.base import BaseChatOpenAI
from openai import Timeout

from troupeflow.models.connections import CONNECT_SECONDS, client_for_call
from troupeflow.models.endpoints import Endpoint
from troupeflow.models.invoking import ModelCall, invoke
from troupeflow.models.litellm import hidden_by_proxy
from troupeflow.models.openai_compat.completions import Completions, is_cut_unreported
from troupeflow.models.openai_compat.dialect import Dialect
from troupeflow.models.settings import with_settings
from troupeflow.models.watching import Watched


async def invoke_compatible(model: BaseChatOpenAI, call: ModelCall) -> AIMessage:
    if "extra_body" in (options := dict(call.binding.options)):  # It would replace the one that `_settings` makes.
        model = with_settings(model, extra_body=options.pop("extra_body"))
        call = replace(call, binding=replace(call.binding, options=options))
    if "response_format" in options:
        model = with_settings(model, model_kwargs=model.model_kwargs | options)
        only_tools = {"tools": options["tools"]} if "tools" in options else {}
        call = replace(call, binding=replace(call.binding, options=only_tools))
    client = await _client(model, call.endpoint)
    completions = Completions(
        inner=model.async_client if _is_replaced(model) else client.chat.completions,
        call=call,
        dialect=Dialect(call.endpoint.provider, call.schema, call.adjustments, model.stream_usage is not False),
        # ChatOpenAI itself would only turn them into a dict again.
        needs_sdk_objects=type(model) is not ChatOpenAI,
    )
    events: list[Any] = []  # Of the Responses API, which does not go through `completions`.

    def complete(reply: BaseMessage) -> None:
        completions.extras.add_to(reply)
        told, used = reply.response_metadata, (vars(reply).get("usage_metadata") or {}).get("output_tokens")
        is_full = is_cut_unreported(used, model.max_tokens, call.endpoint.url)
        if told.get("status") == "completed" and (is_full or any(map(_has_incomplete_item, events))):
            told.setdefault("incomplete_details", {"reason": "max_output_tokens"})

    def note_proxy(headers: Any) -> None:
        completions.extras.metadata |= hidden_by_proxy(headers, "responses")

    clients = {"root_async_client": Watched(client, events.append, on_headers=note_proxy), "async_client": completions}
    return await invoke(with_settings(model, **_settings(model), **clients), call, complete)


def _has_incomplete_item(event: Any) -> bool:
    """Only what the model wrote counts. It may well answer after one of the provider's own tools has not finished."""
    kind = getattr(event, "type", None)
    response = event.response if kind == "response.completed" else event
    items = [event.item] if kind == "response.output_item.done" else getattr(response, "output", None) or ()
    return any(item.type in ("message", "function_call") and item.status == "incomplete" for item in items)


def _settings(model: BaseChatOpenAI) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    if _needs_whole_replies(type(model)) or (model.streaming and model.disable_streaming):
        settings |= {"disable_streaming": True, "streaming": False}
    if "stream_chunk_timeout" not in model.model_fields_set:
        settings["stream_chunk_timeout"] = None  # LangChain's two minutes are too few for a model on a CPU.
    if isinstance(response_format := model.model_kwargs.get("response_format"), dict) and not model.use_responses_api:
        # As an argument, it makes the SDK refuse ordinary tools and raise on a cut-off reply.
        settings["model_kwargs"] = {name: it for name, it in model.model_kwargs.items() if name != "response_format"}
        settings["extra_body"] = {"response_format": response_format, **(model.extra_body or {})}
    return settings


@cache
def _needs_whole_replies(kind: type) -> bool:
    """Whether a stream would bypass what a user's subclass does to a reply. Warns if every call would."""
    own = {name for base in kind.__mro__ if not base.__module__.startswith("langchain_") for name in vars(base)}
    if own & {"_generate", "_stream", "invoke"} and not own & {"_agenerate", "_astream", "ainvoke"}:
        warnings.warn(
            f"{kind.__name__} overrides only blocking methods, and troupeflow calls the async ones. "
            "Override _agenerate too.",
            stacklevel=1,
        )
    changes_streams = own & {"_astream", "_convert_chunk_to_generation_chunk"}
    return bool(own & {"_agenerate", "_create_chat_result"}) and not changes_streams


async def _client(model: BaseChatOpenAI, endpoint: Endpoint) -> Any:
    timeout = model.root_async_client.timeout or Timeout(endpoint.patience, connect=CONNECT_SECONDS)
    customized = model.http_socket_options is not None
    return await client_for_call(model.root_async_client, customized=customized, timeout=timeout)


def _is_replaced(model: BaseChatOpenAI) -> bool:
    """Whether the user has replaced or patched the model's `async_client`, as tracing libraries do."""
    return model.async_client is not model.root_async_client.chat.completions or "create" in vars(model.async_client)
