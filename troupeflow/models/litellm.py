"""LiteLLM calls every ending that it does not know "stop". Only beside a whole reply does it keep the real reason."""

import contextlib
import json
import re
import sys
import warnings
from collections.abc import Mapping
from contextvars import ContextVar
from functools import cache
from typing import Any

from langchain_core.messages import AIMessage

from troupeflow.models.endings import NATIVE_REASON, RAW_CALLS, STREAMED
from troupeflow.models.invoking import ModelCall, invoke
from troupeflow.state.scoped import scoped

# In a reply's metadata: that its reason cannot be trusted. The value is the kind of model whose reason could be.
HIDDEN_ENDING = "troupeflow_hidden_ending"
_WHOLE_REPLIES = "a model object with disable_streaming=True"
# By API: the models whose replies the proxy does not translate, and what to use for the others.
_APIS = {
    "responses": (r"(openai|azure)/|[^/]*$", f"{_WHOLE_REPLIES} and use_responses_api=False"),
    "messages": (
        r"(anthropic|deepseek|minimax)/|((bedrock|vertex_ai|azure_ai).*|[^/]*)claude|$",
        "ChatOpenAI at the proxy's address with disable_streaming=True",
    ),
}
_FIELDS = "provider_specific_fields"
_metadata: ContextVar[dict[str, Any]] = ContextVar("metadata")  # Set only during one of our calls.


async def invoke_litellm(model: Any, call: ModelCall) -> AIMessage:
    """For `ChatLiteLLM`, which drops that reason, and reads arguments that are no JSON object as none at all."""
    if (litellm := sys.modules.get("litellm")) and (keeper := _keeper(litellm.CustomLogger)) not in litellm.callbacks:
        litellm.callbacks.append(keeper)
    options: Any = {"stream": False} if vars(model).get("streaming") and model.disable_streaming is True else {}
    with scoped(_metadata, kept := dict[str, Any]()):
        reply = await invoke(model, call, **options)
    told = reply.response_metadata
    told |= kept  # A subclass may have built a new message.
    if STREAMED in told:
        told.setdefault(HIDDEN_ENDING, _WHOLE_REPLIES)
        return reply
    if reason := native_reason(reply.additional_kwargs):
        told[NATIVE_REASON] = reason
    if not all(it["args"] for it in reply.tool_calls):
        calls = [(it["id"], it["function"]) for it in reply.additional_kwargs.get("tool_calls", ())]
        told[RAW_CALLS] = [{"id": key, "name": it["name"], "args": it["arguments"]} for key, it in calls]
    return reply


@cache
def _keeper(logger: Any) -> Any:
    """A callback, since a wrapped client would need a copy of the model, and a subclass may keep state on itself."""

    class ReasonKeeper(logger):  # type: ignore[misc]
        async def async_post_call_success_deployment_hook(self, request: Any, response: Any, kind: Any) -> None:
            if (kept := _metadata.get(None)) is None:
                return
            headers = getattr(response, "hidden_params", {}).get("additional_headers") or {}
            headers = {name.removeprefix("llm_provider-"): it for name, it in headers.items()}
            if kind == "aresponses":
                kept |= hidden_by_proxy(headers, "responses")
            if kind != "acompletion" or not response["choices"]:
                return
            choice = dict(response["choices"][0])
            reason, message = native_reason(choice), choice["message"]
            # LiteLLM drops the reasons of Anthropic's API that it does not know, and any that its own proxy has kept.
            with contextlib.suppress(AttributeError, LookupError, TypeError, ValueError):
                body = json.loads(request["litellm_logging_obj"].model_call_details["original_response"])
                if "stop_reason" not in body:
                    reason = reason or native_reason(body["choices"][0])
                elif body["stop_reason"] != "tool_use":  # It may have turned that call into the JSON of an answer.
                    reason = reason or body["stop_reason"]
                    kept |= hidden_by_proxy(headers, "messages")
            kept[NATIVE_REASON] = reason
            if reason:  # From here it reaches LangChain's message, and the caches of both.
                message[_FIELDS] = (message.get(_FIELDS) or {}) | {NATIVE_REASON: reason}

    return ReasonKeeper()


def native_reason(choice: Mapping[str, Any]) -> Any:
    """OpenRouter's, or LiteLLM's."""
    return choice.get(NATIVE_REASON) or (choice.get(_FIELDS) or {}).get(NATIVE_REASON)


def hidden_by_proxy(headers: Mapping[str, str], api: str = "") -> dict[str, Any]:
    """The metadata for a stream of chat completions, or for any reply of another `api`."""
    if not api:
        return {HIDDEN_ENDING: _WHOLE_REPLIES} if "x-litellm-call-id" in headers else {}
    passed_on, remedy = _APIS[api]
    return {} if re.match(passed_on, headers.get("x-litellm-model-name", "")) else {HIDDEN_ENDING: remedy}


@cache
def warn_of_hidden_ending(model: str, remedy: str) -> None:
    warnings.warn(
        f"LiteLLM does not pass on how these replies of model '{model}' end, so one that broke off is taken as whole. "
        f"To have that noticed, use {remedy}. To accept it, set require_finish_signal=False on the model.",
        stacklevel=1,
    )
