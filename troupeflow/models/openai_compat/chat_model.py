"""Calls a `ChatOpenAI`, or any relative of it, in the way its server needs.

The model's own class still writes the request and reads the reply, and LangChain still runs its callbacks, cache and
rate limiter. Only the exchange in between is ours.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

from langchain_core.callbacks import AsyncCallbackManager, AsyncCallbackManagerForLLMRun
from langchain_core.exceptions import IncompleteStreamError
from langchain_core.globals import get_llm_cache
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.runnables.config import var_child_runnable_config
from langchain_openai.chat_models.base import BaseChatOpenAI
from openai import APIStatusError, AsyncOpenAI, Timeout
from pydantic import BaseModel, SecretStr

from troupeflow.models.connections import client_for_call
from troupeflow.models.endpoints import Endpoint
from troupeflow.models.failures import complaint_in, is_about_the_request
from troupeflow.models.invoking import invoke
from troupeflow.models.openai_compat.dialect import Body, Dialect
from troupeflow.models.openai_compat.posting import post
from troupeflow.models.openai_compat.replies import REASONING_FIELD_KEY, add_calls, add_reasoning
from troupeflow.models.providers import OPENAI

_CONNECT_SECONDS = 10
_REPLY_SECONDS = 600
_adjustments: dict[tuple[str, str], set[str]] = {}


@dataclass
class _Call:
    endpoint: Endpoint
    schema: type[BaseModel] | None
    on_token: Callable[[str], None] | None
    may_stream: bool
    fixed_client: AsyncOpenAI | None


async def invoke_compatible(
    model: BaseChatOpenAI,
    endpoint: Endpoint,
    messages: list[BaseMessage],
    tools: Sequence[dict[str, Any]],
    schema: type[BaseModel] | None,
    on_token: Callable[[str], None] | None,
) -> AIMessage:
    arguments: dict[str, Any] = {"tools": list(tools)} if tools else {}
    async with client_for_call(model.root_async_client, shared=model.http_async_client is not None) as client:
        watched = _is_watched(model)
        if watched:
            # LangChain works this out once for each object, and the copy would do so on every call.
            _ = model._serialized
        copy = model.model_copy(update={"root_async_client": client})
        if model._use_responses_api(arguments | model.model_kwargs):
            return await invoke(copy, messages, tools, on_token)
        object.__setattr__(copy, "__class__", _with_exchange(type(model)))
        call = _Call(endpoint, schema, on_token, not model._streaming_disabled(**arguments), _fixed_client(model))
        # The exchange streams by itself. The call is no argument, since those go to callbacks and into the cache's key.
        vars(copy).update(disable_streaming=True, _call=call)
        if watched:
            return await copy.ainvoke(messages, **arguments)
        generation = (await copy._agenerate(messages, **arguments)).generations[0]
    generation.message.response_metadata |= generation.generation_info or {}
    return cast(AIMessage, generation.message)


def _is_watched(model: BaseChatOpenAI) -> bool:
    """Whether `ainvoke` has anything to do beyond the exchange. If not, it is a fifth of a call's CPU for nothing."""
    if model.rate_limiter or model.callbacks or model.cache not in (None, False) or get_llm_cache() is not None:
        return True
    if not type(model).__module__.startswith("langchain_"):
        return True
    callbacks = (var_child_runnable_config.get() or {}).get("callbacks")
    return bool(AsyncCallbackManager.configure(callbacks, verbose=model.verbose).handlers)


@cache
def _with_exchange(kind: type[BaseChatOpenAI]) -> type[BaseChatOpenAI]:
    """`kind` with the exchange beneath it, so that whatever a subclass overrides still runs."""
    bases = (_Exchange,) if kind is BaseChatOpenAI else (kind, _Exchange)
    return type(kind.__name__, bases, {"__module__": kind.__module__, "model_config": {"defer_build": True}})


class _Exchange(BaseChatOpenAI, defer_build=True):
    async def _agenerate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        call: _Call = vars(self)["_call"]
        request = self._get_request_payload(messages, stop=stop, **kwargs)
        request |= request.pop("extra_body", None) or {}
        if call.endpoint.provider is not OPENAI:
            _send_reasoning_back(messages, request["messages"])
        known = _adjustments.setdefault((call.endpoint.url, self.model_name), set())
        dialect = Dialect(call.endpoint.provider, call.schema, set(known))
        listeners = run_manager and self._has_stream_listener(run_manager)
        stream = call.may_stream and bool(call.on_token or self.streaming or listeners)
        options = _options(self, call.endpoint, request, stream=stream)

        async def on_text(text: str) -> None:
            if call.on_token:
                call.on_token(text)
            if run_manager:
                chunk = AIMessageChunk(content=text, id=f"lc_run--{run_manager.run_id}-0")
                await run_manager.on_llm_new_token(text, chunk=ChatGenerationChunk(message=chunk))

        while True:
            body = dialect.fit(request, stream=stream)
            try:
                completion = await post(self.root_async_client, body, options, on_text, call.fixed_client)
                break
            except APIStatusError as refusal:
                if not is_about_the_request(refusal, call.endpoint):
                    raise
                if not dialect.learn(request, body, refusal.status_code, complaint_in(refusal)):
                    raise
        choice = completion["choices"][0]
        if body["stream"] and not choice["finish_reason"] and self.require_finish_signal is not False:
            raise IncompleteStreamError
        result = self._result(completion)
        if not result.generations[0].text.strip() and choice.get("finish_reason") == "stop":
            dialect.note_blank_reply(request)
        # Only now is it known that the adjustments were the right ones.
        known |= dialect.adjustments
        return result

    def _has_stream_listener(self, run_manager: AsyncCallbackManagerForLLMRun) -> bool:
        """As under `astream_events`, or LangGraph's `stream_mode="messages"`."""
        return any(hasattr(handler, "tap_output_aiter") for handler in run_manager.handlers)

    def _result(self, completion: Body) -> ChatResult:
        choice = completion["choices"][0]
        raw = choice["message"]
        usage = completion.get("usage") or {}
        # LangChain would turn a missing count into 0, and some gateways send zeros for "not counted".
        counted = usage.get("prompt_tokens") and usage.get("completion_tokens") is not None
        plain = choice | {"message": raw | {"role": "assistant", "tool_calls": None}}
        result = self._create_chat_result(completion | {"choices": [plain], "usage": usage if counted else None})
        message = cast(AIMessage, result.generations[0].message)
        add_calls(message, raw.get("tool_calls") or [], cut_off=choice.get("finish_reason") == "length")
        add_reasoning(message, raw)
        if message.usage_metadata and (cached := usage.get("prompt_cache_hit_tokens")):
            message.usage_metadata["input_token_details"]["cache_read"] = cached
        return result


def _fixed_client(model: BaseChatOpenAI) -> AsyncOpenAI | None:
    """The model's client, unless a key function or an HTTP client of the user's could change each request."""
    client, key = model.root_async_client, model.openai_api_key
    one_key = isinstance(key, SecretStr) and key.get_secret_value() == client.api_key
    return client if one_key and type(client) is AsyncOpenAI and model.http_async_client is None else None


def _send_reasoning_back(messages: list[BaseMessage], sent: list[Body]) -> None:
    replies = (message for message in messages if isinstance(message, AIMessage))
    for reply, turn in zip(replies, (turn for turn in sent if turn["role"] == "assistant"), strict=False):
        if reasoning := reply.additional_kwargs.get("reasoning_content"):
            turn[reply.additional_kwargs.get(REASONING_FIELD_KEY, "reasoning_content")] = reasoning


def _options(model: BaseChatOpenAI, endpoint: Endpoint, request: Body, *, stream: bool) -> Any:
    """Takes what is meant for the SDK, and not for the server, out of `request`."""
    options: dict[str, Any] = {"security": {"bearer_auth": True}}
    if stream and "stream_chunk_timeout" in model.model_fields_set and model.stream_chunk_timeout:
        options["timeout"] = Timeout(model.stream_chunk_timeout, connect=_CONNECT_SECONDS)
    elif model.root_async_client.timeout is None:
        # A model on a CPU can be silent for very long and still be working.
        seconds = None if endpoint.provider.self_hosted else _REPLY_SECONDS
        options["timeout"] = Timeout(seconds, connect=_CONNECT_SECONDS)
    for name, option in (("extra_headers", "headers"), ("extra_query", "params"), ("timeout", "timeout")):
        if (value := request.pop(name, None)) is not None:
            options[option] = value
    return options
