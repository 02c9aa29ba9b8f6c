"""Calls `ChatTongyi` or `ChatZhipuAI` of `langchain-community`, which lose parts of a tool round."""

import warnings
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, convert_to_openai_messages

from troupeflow.models.invoking import ModelCall, invoke


async def invoke_tongyi(model: Any, call: ModelCall) -> AIMessage:
    # With tools, it would take each piece for all the text so far, and drop one that repeats the piece before it.
    options: Any = {"incremental_output": True} if model.streaming or call.binding.options.get("stream") else {}
    return await invoke(model, replace(call, messages=list(map(_with_raw_calls, call.messages))), **options)


def _with_raw_calls(message: BaseMessage) -> BaseMessage:
    """It sends only these. Its own may be malformed, which DashScope refuses, and another model's reply has none."""
    if not (isinstance(message, AIMessage) and message.tool_calls):
        return message
    raw = convert_to_openai_messages(AIMessage("", tool_calls=message.tool_calls))["tool_calls"]
    return message.model_copy(update={"additional_kwargs": {"tool_calls": raw}})


async def invoke_zhipu(model: Any, call: ModelCall) -> AIMessage:
    if [message.type for message in call.messages].count("tool") > 1:
        warnings.warn(
            "ChatZhipuAI sends the results of tools without their calls, so the model may mix them up. "
            "Use ChatOpenAI with Zhipu's address as its base_url.",
            stacklevel=1,
        )
    return await invoke(model, call)
