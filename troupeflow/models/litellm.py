"""LiteLLM calls every ending that it does not know "stop". Only beside a whole reply does it keep the real reason."""

import warnings
from collections.abc import Mapping
from functools import cache
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from troupeflow.models.endings import NATIVE_REASON, RAW_CALLS, STREAMED
from troupeflow.models.invoking import ModelCall, invoke
from troupeflow.models.settings import with_settings
from troupeflow.models.watching import Watched

# In a reply's metadata: that its reason cannot be trusted. The value is the kind of model whose reason could be.
HIDDEN_ENDING = "troupeflow_hidden_ending"
_WHOLE_REPLIES = "a model object with disable_streaming=True"


async def invoke_litellm(model: Any, call: ModelCall) -> AIMessage:
    """For `ChatLiteLLM`, which drops that reason, and reads arguments that are no JSON object as none at all."""
    responses: list[Any] = []

    def complete(reply: BaseMessage) -> None:
        told = reply.response_metadata
        if STREAMED in told:
            told[HIDDEN_ENDING] = _WHOLE_REPLIES
        elif responses:
            if reason := native_reason(dict(responses[-1]["choices"][0])):
                told[NATIVE_REASON] = reason
            if not all(call["args"] for call in vars(reply)["tool_calls"]):
                calls = [(it["id"], it["function"]) for it in reply.additional_kwargs.get("tool_calls", ())]
                told[RAW_CALLS] = [{"id": key, "name": it["name"], "args": it["arguments"]} for key, it in calls]
        if "litellm_proxy" in (model.custom_llm_provider, call.endpoint.model.partition("/")[0]):
            told[HIDDEN_ENDING] = "ChatOpenAI at the proxy's address with disable_streaming=True"

    client = "router" if "router" in vars(model) else "client"
    settings: dict[str, Any] = {client: Watched(getattr(model, client), responses.append)}
    settings |= {"streaming": False} if model.disable_streaming is True else {}
    return await invoke(with_settings(model, **settings), call, complete=complete)


def native_reason(choice: Mapping[str, Any]) -> Any:
    """OpenRouter's, or LiteLLM's."""
    return choice.get(NATIVE_REASON) or (choice.get("provider_specific_fields") or {}).get(NATIVE_REASON)


def hidden_by_proxy(headers: Mapping[str, str], *, responses_api: bool = False) -> dict[str, Any]:
    """The metadata for a stream, or for any reply of the Responses API, which the proxy translates for most models."""
    if not responses_api:
        return {HIDDEN_ENDING: _WHOLE_REPLIES} if "x-litellm-call-id" in headers else {}
    provider, is_named, _ = headers.get("x-litellm-model-name", "").partition("/")
    is_translated = is_named and provider not in ("openai", "azure")
    return {HIDDEN_ENDING: f"{_WHOLE_REPLIES} and use_responses_api=False"} if is_translated else {}


@cache
def warn_of_hidden_ending(model: str, remedy: str) -> None:
    warnings.warn(
        f"LiteLLM does not pass on how these replies of model '{model}' end, so one that broke off is taken as whole. "
        f"To have that noticed, use {remedy}. To accept it, set require_finish_signal=False on the model.",
        stacklevel=1,
    )
