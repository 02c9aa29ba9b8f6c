"""Calls a chat model through LangChain's own interface, whatever its provider."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.messages.tool import invalid_tool_call
from langchain_core.outputs import ChatGenerationChunk, GenerationChunk
from langchain_core.runnables.config import ensure_config, merge_configs

from troupeflow.models.fallbacks import Binding
from troupeflow.state.errors import ModelError

_CUT_OFF = ("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded")


class _Tokens(BaseCallbackHandler):
    """LangChain streams a reply, if the model can and may, for a handler that has the two `tap` methods."""

    run_inline = True
    raise_error = True

    def __init__(self, on_token: Callable[[str], None]) -> None:
        self._on_token = on_token

    def on_llm_new_token(
        self, token: Any, *, chunk: GenerationChunk | ChatGenerationChunk | None = None, **_: Any
    ) -> None:
        self._on_token(str(chunk.text if chunk else token))

    def tap_output_aiter(self, run_id: Any, output: Any) -> Any:
        return output

    tap_output_iter = tap_output_aiter


async def invoke(
    model: BaseChatModel,
    messages: list[BaseMessage],
    tools: Sequence[dict[str, Any]],
    on_token: Callable[[str], None] | None,
    binding: Binding,
) -> AIMessage:
    options, config = dict(binding.options), binding.config
    if tools:
        ours = {tool["function"]["name"] for tool in tools}
        tools = [*tools, *(it for it in options.pop("tools", ()) if it.get("function", it).get("name") not in ours)]
    try:
        bound = model.bind_tools(tools) if tools else model
    except NotImplementedError:
        raise ModelError(f"{type(model).__name__} cannot call tools", "Use a model that can.", fatal=True) from None
    if on_token or config:
        # Not `astream`, which passes the cache by.
        config = merge_configs(ensure_config(), config, {"callbacks": [_Tokens(on_token)]} if on_token else None)
    return await bound.ainvoke(messages, config, **options)


def without_cut_off_call(reply: AIMessage) -> AIMessage:
    """LangChain completes half-written arguments, and the tool must not run on those."""
    if not (reply.tool_calls and is_cut_off(reply)):
        return reply
    *whole, last = reply.tool_calls
    cut = invalid_tool_call(
        name=last["name"], args=json.dumps(last["args"]), id=last["id"], error="the arguments are cut off"
    )
    return reply.model_copy(update={"tool_calls": whole, "invalid_tool_calls": [*reply.invalid_tool_calls, cut]})


def finish_reasons(reply: AIMessage) -> list[str]:
    """Why the reply ended, under each name that LangChain's integrations give that."""
    told = reply.response_metadata
    reasons = [told.get(key) for key in ("normalized_finish_reason", "finish_reason", "stop_reason", "done_reason")]
    reasons.append((told.get("incomplete_details") or {}).get("reason"))
    return [str(reason).lower() for reason in reasons if reason]


def is_cut_off(reply: AIMessage) -> bool:
    return any(reason in _CUT_OFF for reason in finish_reasons(reply))
