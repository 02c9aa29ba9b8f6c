"""One call of any LangChain chat model."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from pydantic import BaseModel, SecretStr

from troupeflow.models import endings, window
from troupeflow.models.adjustments import adjustment_after, lasting, messages_for, settings_for, warn_of_unseen_images
from troupeflow.models.caching import is_from_cache
from troupeflow.models.community import invoke_tongyi, invoke_zhipu
from troupeflow.models.connections import CONNECT_SECONDS, client_for_call
from troupeflow.models.endings import CUT_OFF, STREAMED
from troupeflow.models.endpoints import Endpoint, endpoint_of
from troupeflow.models.failures import complaint_in, explain, is_overflow, is_stale_connection, lower_cap, window_in
from troupeflow.models.fallbacks import Binding
from troupeflow.models.google import invoke_google
from troupeflow.models.invoking import ModelCall, invoke
from troupeflow.models.learned import Learned, learned_of
from troupeflow.models.litellm import HIDDEN_ENDING, hidden_by_proxy, invoke_litellm, warn_of_hidden_ending
from troupeflow.models.prices import cost_at, tokens_in
from troupeflow.models.providers import COMPATIBLE, OLLAMA
from troupeflow.models.settings import overridden, with_settings
from troupeflow.models.staggering import wait_for_turn
from troupeflow.models.thinking import (
    CALL_IN_THINKING,
    AnswerTokens,
    answer_in,
    content_without_thinking,
    lone_closing_tag,
    thinking_ends_with_a_call,
)
from troupeflow.models.tool_names import AS_WRITTEN, message_to_send, restore_calls, tool_to_send, tools_called_in
from troupeflow.state.errors import ModelError, TroupeflowError
from troupeflow.state.secrets import remember_secret
from troupeflow.state.turns import with_whole_answers
from troupeflow.state.usage import Usage

# The rest of a window is left for the reply.
_PROMPT_SHARE = 0.75
_BARE = Binding()
_MOST_IDLE_CONNECTIONS = 100
_INVOKERS = {"google": invoke_google, "litellm": invoke_litellm, "tongyi": invoke_tongyi, "zhipu": invoke_zhipu}
_NO_TOOL_CHOICE: dict[str, Any] = {"openai": {"tool_choice": "none"}, "anthropic": {"tool_choice": {"type": "none"}}}


@dataclass
class Reply:
    """`cut_off` says that the reply ran into the limit on output tokens, and `clipped` that the prompt lost text."""

    message: AIMessage
    usage: Usage
    model: str
    cut_off: bool
    clipped: bool


async def call_model(
    model: BaseChatModel,
    messages: Sequence[BaseMessage],
    *,
    tools: Sequence[dict[str, Any]] = (),
    schema: type[BaseModel] | None = None,
    on_token: Callable[[str], None] | None = None,
    on_restart: Callable[[], None] = lambda: None,
    on_bad_ending: Callable[[str, Usage], None] = lambda model, usage: None,
    binding: Binding = _BARE,
) -> Reply:
    """One reply, or a `ModelError`. A temporary error is the caller's to retry.

    `tools` are in OpenAI's format, under any names. `schema` says that the prompt asks for such JSON; the reply is not
    checked against it. `on_token` gets the reply's text as it comes, and `on_restart` hears when it starts again.
    `on_bad_ending` gets the model's name and the usage of a reply that is paid for, but is an error.
    """
    endpoint = endpoint_of(model)
    if endpoint.url:
        await wait_for_turn()
    whole = [message_to_send(message) for message in messages]
    learned = learned_of(model, endpoint)
    call = ModelCall(endpoint, whole, list(map(tool_to_send, tools)), binding, schema, set(learned.adjustments))
    call.messages = _within_declared_window(model, call)
    if answers := call.messages is whole and with_whole_answers(whole, endpoint.model):
        call.messages = answers
    has_tools = bool(tools) or "tool" in [message.type for message in messages]
    stale, discarded = 0, list[Usage]()
    while True:
        on_restart()
        tokens = AnswerTokens(on_token, messages, learned.closing_tag) if on_token else None
        call.on_token = tokens.add if tokens else None
        try:
            message = await _ask(model, call)
        except TroupeflowError:
            raise
        except Exception as error:
            _remember_keys(model)
            failure = explain(error, endpoint)
            adjustment = adjustment_after(error, call, fatal=failure.fatal)
            if call.messages is answers and not (failure.passing or adjustment):  # They may be too long, or expired.
                notice = f"Earlier answers are sent without the results of the provider's tools, since {failure.cause}"
                warnings.warn(notice, stacklevel=1)
                call.messages = whole
            elif failure.fatal and not adjustment:
                raise failure from None  # Never chained: a provider's own message can quote the key.
            elif cap := lower_cap(error, call.max_tokens):
                call.max_tokens = cap
            elif is_overflow(error) and (shorter := _shorter(model, call, whole, window_in(error))):
                call.messages, call.max_tokens = shorter, None
            elif tokens and tokens.started:
                raise failure from None
            elif is_stale_connection(error) and stale < _MOST_IDLE_CONNECTIONS:
                stale += 1  # Calls on other event loops leave these open. Each failure closes one.
            elif adjustment:
                call.adjustments.add(adjustment)
            elif (
                not call.tools and "tool" in complaint_in(error).lower() and (called := tools_called_in(call.messages))
            ):
                # Some gateways take earlier calls only beside their tools.
                options = binding.options | _NO_TOOL_CHOICE.get(endpoint.sdk, {})
                call.tools, call.binding = called, replace(call.binding, options=options)
            else:
                raise failure from None
            continue
        learned.adjustments |= lasting(call)  # Only now is it known that they were the right ones.
        ending = endings.ending_of(message)
        message = endings.with_checked_calls(message, ending, call.tools)
        is_aborted = endpoint.provider is OLLAMA and not message.usage_metadata and not endings.has_calls(message)
        if ending == "untold" and (is_aborted or STREAMED in message.response_metadata):
            fault = _unfinished(message, model, endpoint, learned)
        else:
            fault = endings.bad_ending(message, ending, endpoint.model, has_tools=has_tools)
        if is_from_cache(message) and not call.binding.fresh and (fault or ending in CUT_OFF or _is_empty(message)):
            call.binding = replace(call.binding, fresh=True)
        elif fault:
            on_bad_ending(endpoint.model, sum(discarded, _usage(message, endpoint)))
            raise fault
        elif ending == "out of window" and (shorter := _shorter(model, call, whole, None)):
            call.messages = shorter
            discarded.append(_usage(message, endpoint))
        else:
            break
    warn_of_unseen_images(call)
    # JSON that broke off shows by itself.
    is_trusted = schema or endings.has_calls(message) or model.require_finish_signal is False
    if ending == "normal" and not is_trusted and (remedy := message.response_metadata.get(HIDDEN_ENDING)):
        warn_of_hidden_ending(endpoint.model, remedy)
    if ending == "paused":
        message.response_metadata["finish_state"] = "suspended"
    if ending == "normal" and endpoint.url and STREAMED in message.response_metadata:
        learned.gives_reasons = True
    if closing := lone_closing_tag(message.text, messages):
        learned.closing_tag = closing[0]
    message = _as_received(message, tools, messages)
    if tokens:
        tokens.finish(answer_in(message).text)
    usage = _usage(message, endpoint)
    clipped = _is_dropped_in_silence(call, usage) or call.messages not in (whole, answers)
    return Reply(message, sum(discarded, usage), endpoint.model, ending in CUT_OFF, clipped)


def _as_received(message: AIMessage, tools: Sequence[dict[str, Any]], prompt: Sequence[BaseMessage]) -> AIMessage:
    """The reply as the rest of troupeflow reads it."""
    whole = message
    if (content := content_without_thinking(message.content, prompt)) != message.content:
        kept = {AS_WRITTEN: message.content} if endings.has_calls(message) else {}
        message = message.model_copy(update={"content": content, "additional_kwargs": message.additional_kwargs | kept})
    if endings.has_calls(message):
        return restore_calls(message, tools, prompt)
    if tools and thinking_ends_with_a_call(whole, message.text, prompt):
        return message.model_copy(update={"additional_kwargs": message.additional_kwargs | {CALL_IN_THINKING: True}})
    return message


def _is_empty(message: AIMessage) -> bool:
    return not (message.text.strip() or endings.has_calls(message))


def _unfinished(message: AIMessage, model: BaseChatModel, endpoint: Endpoint, learned: Learned) -> ModelError | None:
    """For a stream with no finish reason. LangChain's own check knows few providers, and is off on our clients."""
    if model.require_finish_signal is False:
        return None
    is_known = endpoint.provider is not COMPATIBLE or endpoint.sdk == "google" or "api.anthropic.com" in endpoint.url
    # Some servers give a reason after a text, but none after a call.
    if model.require_finish_signal or is_known or (learned.gives_reasons and not endings.has_calls(message)):
        return ModelError(f"the reply of model '{endpoint.model}' broke off", "Try again.", passing=True)
    if not type(model).__module__.startswith("langchain_core."):  # Its fake models never give a reason.
        warnings.warn(
            f"A stream of model '{endpoint.model}' ended with no finish_reason, so it may be cut off. "
            "Set require_finish_signal on the model: True retries such a reply, and False accepts it.",
            stacklevel=1,
        )
    return None


async def _ask(model: Any, call: ModelCall) -> AIMessage:
    sdk, binding = call.endpoint.sdk, call.binding
    told: dict[str, Any] = {}
    if sdk == "anthropic":  # First, since a copy would build a client whose connections close with it.
        from anthropic import Timeout

        async def note_proxy(request: Any, send: Any) -> Any:
            told.update(hidden_by_proxy((response := await send(request)).headers, "messages"))
            return response

        patience = call.endpoint.patience
        limit = {"timeout": Timeout(patience, connect=CONNECT_SECONDS)} if patience else {}
        client = await client_for_call(model._async_client, customized=bool(model.anthropic_proxy), **limit)
        model = with_settings(model, async_client=client.with_middleware(note_proxy))
    if settings := settings_for(call.adjustments, binding.temperature, call.max_tokens):
        model, options = overridden(model, binding.options, settings)
        call = replace(call, binding=replace(binding, options=options))
    if call.adjustments:
        call = replace(call, messages=messages_for(call.adjustments, call.messages))
    if sdk == "openai":
        from troupeflow.models.openai_compat.chat_model import invoke_compatible

        return await invoke_compatible(model, call)
    reply = await (_INVOKERS[sdk](model, call) if sdk in _INVOKERS else invoke(model, call))
    reply.response_metadata |= told
    return reply


def _declared_window(model: BaseChatModel) -> int | None:
    """A window from LangChain's tables is a hosted model's, whose own count is better than our estimate."""
    tokens = (model.profile or {}).get("max_input_tokens")
    return None if not tokens or tokens == (model._resolve_model_profile() or {}).get("max_input_tokens") else tokens


def _within_declared_window(model: BaseChatModel, call: ModelCall) -> list[BaseMessage]:
    """For servers such as Ollama, which drop the start of a long prompt without a word."""
    messages, name = call.messages, call.endpoint.model
    if not (declared := _declared_window(model)):
        return messages
    # JSON's punctuation comes in runs that are one token each.
    for_tools = window.tokens_in(str(call.tools)) // 2
    limit = int(declared * _PROMPT_SHARE) - for_tools
    if window.size(messages) <= limit:
        return messages
    if not (shorter := window.fit(messages, limit, declared - for_tools, name, task_too=True)):
        raise ModelError(
            f"the instructions and tools do not fit the {declared} tokens declared for model '{name}'",
            "Shorten them, or use a larger context window.",
        )
    return shorter


def _is_dropped_in_silence(call: ModelCall, usage: Usage) -> bool:
    """Warns if so. Ollama's count has the cached tokens too, which is not true of every gateway's."""
    is_ollama = call.endpoint.provider is OLLAMA or ":11434" in call.endpoint.url
    if not (is_ollama and window.was_read_in_part(call.messages, usage.input_tokens or None)):
        return False
    warnings.warn(
        f"Model '{call.endpoint.model}' read only {usage.input_tokens:,} tokens of a longer prompt, so its answer may "
        "be wrong. Raise OLLAMA_CONTEXT_LENGTH on the server, and set TROUPEFLOW_CONTEXT_WINDOW to the same.",
        stacklevel=1,
    )
    return True


def _shorter(
    model: BaseChatModel, refused: ModelCall, whole: list[BaseMessage], told: int | None
) -> list[BaseMessage] | None:
    """`told` is the context window, if the server gave it."""
    size = window.size(refused.messages)
    limit = int(min(size, told) * _PROMPT_SHARE) if told else size // 2
    return window.fit(whole, limit, size - 1, refused.endpoint.model, task_too=bool(_declared_window(model)))


def _remember_keys(model: BaseChatModel) -> None:
    for name, setting in vars(model).items():
        if isinstance(setting, SecretStr):
            remember_secret(setting.get_secret_value())
        elif isinstance(setting, str) and name.endswith("api_key"):
            remember_secret(setting)


def _usage(message: AIMessage, endpoint: Endpoint) -> Usage:
    if is_from_cache(message):
        return Usage(calls=1)
    read, written, details = tokens_in(message)
    cost = cost_at(endpoint, read, written, details, message.response_metadata)
    return Usage(input_tokens=read, output_tokens=written, calls=1, cost=cost)
