"""One call of any LangChain chat model."""

import re
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from pydantic import BaseModel, SecretStr

from troupeflow.models import window
from troupeflow.models.connections import client_for_call
from troupeflow.models.endings import bad_ending, is_cut_off, is_paused, without_cut_off_call
from troupeflow.models.endpoints import Endpoint, endpoint_of, is_openai_compatible
from troupeflow.models.failures import complaint_in, explain, is_overflow, is_stale_connection, window_in
from troupeflow.models.fallbacks import Binding
from troupeflow.models.invoking import invoke
from troupeflow.models.prices import cost_at
from troupeflow.models.settings import with_settings
from troupeflow.models.thinking import AnswerTokens, answer_in, content_without_thinking, thinks_untagged
from troupeflow.models.tool_names import message_to_send, restore_calls, tool_to_send, tools_called_in
from troupeflow.state.errors import ModelError, TroupeflowError
from troupeflow.state.secrets import remember_secret
from troupeflow.state.usage import Usage

# The rest of a window is left for the reply.
_PROMPT_SHARE = 0.75
_BARE = Binding()
# Models seen to think without an opening tag, which the start of a stream cannot show.
_think_untagged: set[Endpoint] = set()
_MOST_IDLE_CONNECTIONS = 100
_UNSUPPORTED = re.compile("unsupported|not support|deprecated|only the default", re.I)
_NO_STREAM = re.compile(r"verified to stream|stream\w*\W+(is |mode )*(not |un)support|not support\W+stream", re.I)
# The settings that each model's refusals have called for.
_settings: dict[Endpoint, dict[str, Any]] = {}


@dataclass
class Reply:
    """`cut_off` says that the reply ran into the limit on output tokens."""

    message: AIMessage
    usage: Usage
    model: str
    cut_off: bool


async def call_model(
    model: BaseChatModel,
    messages: Sequence[BaseMessage],
    *,
    tools: Sequence[dict[str, Any]] = (),
    schema: type[BaseModel] | None = None,
    on_token: Callable[[str], None] | None = None,
    binding: Binding = _BARE,
) -> Reply:
    """One reply, or a `ModelError`. A temporary error is the caller's to retry.

    `tools` are in OpenAI's format, under any names. `schema` says that the prompt asks for such JSON; the reply is not
    checked against it. `on_token` gets the reply's text as it comes.
    """
    endpoint = endpoint_of(model)
    offered = [tool_to_send(tool) for tool in tools]
    whole = [message_to_send(message) for message in messages]
    prompt = _within_declared_window(model, endpoint, whole, offered)
    tokens = AnswerTokens(on_token, thinking=endpoint in _think_untagged) if on_token else None
    listener, stale = tokens.add if tokens else None, 0
    while True:
        sent_with = _settings.get(endpoint, {})
        try:
            message = await _ask(model, endpoint, prompt, offered, schema, listener, binding)
        except TroupeflowError:
            raise
        except Exception as error:
            _remember_keys(model)
            failure, complaint = explain(error, endpoint), complaint_in(error)
            # Never chained: a provider's own message can quote the key.
            if failure.fatal or (tokens and tokens.started):
                raise failure from None
            if shorter := _after_overflow(error, model, whole, prompt):
                _warn_of_clipping(endpoint)
                prompt = shorter
            elif is_stale_connection(error) and stale < _MOST_IDLE_CONNECTIONS:
                stale += 1  # Calls on other event loops leave these open. Each failure closes one.
            elif not offered and "tool" in complaint.lower() and (offered := tools_called_in(prompt)):
                # Some gateways take earlier calls only beside their tools.
                binding = replace(binding, options=binding.options | _no_tool_choice(model))
            elif not (changes := _settings_against(complaint)).keys() <= sent_with.keys():
                _settings[endpoint] = _settings.get(endpoint, {}) | changes
            else:
                raise failure from None
            continue
        if not (ending := bad_ending(message, endpoint.model)):
            break
        if not _is_from_cache(message) or model.cache is False:
            raise ending
        model = with_settings(model, cache=False)
    if is_paused(message):
        message.response_metadata["finish_state"] = "suspended"
    if thinks_untagged(message.text):
        _think_untagged.add(endpoint)
    changes = restore_calls(message, tools, messages) if message.tool_calls or message.invalid_tool_calls else {}
    if (content := content_without_thinking(message.content)) != message.content or changes:
        message = message.model_copy(update=changes | {"content": content})
    if tokens:
        tokens.finish(answer_in(message).text)
    return Reply(message, _usage(message, endpoint), endpoint.model, is_cut_off(message))


async def _ask(
    model: Any,
    endpoint: Endpoint,
    prompt: list[BaseMessage],
    tools: list[dict[str, Any]],
    schema: type[BaseModel] | None,
    on_token: Callable[[str], None] | None,
    binding: Binding,
) -> AIMessage:
    if settings := _settings.get(endpoint):
        model = with_settings(model, **{name: it for name, it in settings.items() if name in vars(model)})
        binding = replace(binding, options={name: it for name, it in binding.options.items() if name not in settings})
    if is_openai_compatible(model):
        from troupeflow.models.openai_compat.chat_model import invoke_compatible

        return await invoke_compatible(model, endpoint, prompt, tools, schema, on_token, binding)
    if "google_api_key" in vars(model):
        binding = replace(binding, options=binding.options | {"max_retries": 1})  # Google counts the first try too.
    if _is_anthropic(model):
        client = await client_for_call(model._async_client, customized=bool(model.anthropic_proxy))
        model = with_settings(model, async_client=client)
    return without_cut_off_call(await invoke(model, prompt, tools, on_token, binding))


def _is_anthropic(model: BaseChatModel) -> bool:
    return vars(model).keys() >= {"anthropic_proxy", "async_client"}


def _no_tool_choice(model: BaseChatModel) -> dict[str, Any]:
    if _is_anthropic(model):
        return {"tool_choice": {"type": "none"}}
    return {"tool_choice": "none"} if is_openai_compatible(model) else {}


def _settings_against(complaint: str) -> dict[str, Any]:
    refused = [name for name in ("temperature", "top_p") if name in complaint and _UNSUPPORTED.search(complaint)]
    plain = {"disable_streaming": True, "streaming": False} if _NO_STREAM.search(complaint) else {}
    return dict.fromkeys(refused) | plain


def _declared_window(model: BaseChatModel) -> int | None:
    """A window from LangChain's tables is a hosted model's, whose own count is better than our estimate."""
    tokens = (model.profile or {}).get("max_input_tokens")
    return None if not tokens or tokens == (model._resolve_model_profile() or {}).get("max_input_tokens") else tokens


def _within_declared_window(
    model: BaseChatModel, endpoint: Endpoint, messages: list[BaseMessage], tools: list[dict[str, Any]]
) -> list[BaseMessage]:
    """For servers such as Ollama, which drop the start of a long prompt without a word."""
    if not (declared := _declared_window(model)):
        return messages
    # JSON's punctuation comes in runs that are one token each.
    for_tools = window.tokens_in(str(tools)) // 2
    limit = int(declared * _PROMPT_SHARE) - for_tools
    if window.size(messages) <= limit:
        return messages
    shorter = window.shorten(messages, limit)
    if window.size(shorter) + for_tools > declared:
        shorter = window.shorten_task_too(messages, limit)
    if window.size(shorter) + for_tools > declared:
        raise ModelError(
            f"the instructions and tools do not fit the {declared} tokens declared for model '{endpoint.model}'",
            "Shorten them, or use a larger context window.",
        )
    if shorter != messages:
        _warn_of_clipping(endpoint)
    return shorter


def _after_overflow(
    error: Exception, model: BaseChatModel, whole: list[BaseMessage], refused: list[BaseMessage]
) -> list[BaseMessage] | None:
    if not is_overflow(error):
        return None
    size, told = window.size(refused), window_in(error)
    limit = int(min(size, told) * _PROMPT_SHARE) if told else size // 2
    shorter = window.shorten(whole, limit)
    if window.size(shorter) >= size and _declared_window(model):
        shorter = window.shorten_task_too(whole, limit)
    return shorter if window.size(shorter) < size else None


def _warn_of_clipping(endpoint: Endpoint) -> None:
    warnings.warn(f"A prompt was clipped to fit the context window of model '{endpoint.model}'.", stacklevel=1)


def _remember_keys(model: BaseChatModel) -> None:
    for setting in vars(model).values():
        if isinstance(setting, SecretStr):
            remember_secret(setting.get_secret_value())


def _is_from_cache(message: AIMessage) -> bool:
    return dict(message.usage_metadata or {}).get("total_cost") == 0


def _usage(message: AIMessage, endpoint: Endpoint) -> Usage:
    if _is_from_cache(message):
        return Usage(calls=1)
    if not (told := message.usage_metadata):
        return Usage(input_tokens=None, output_tokens=None, calls=1, cost=cost_at(endpoint, None, None))
    # Gemini counts its thinking only in the total.
    read = told["input_tokens"]
    written = max(told["output_tokens"], told["total_tokens"] - read)
    cost = cost_at(
        endpoint, read, written, told.get("input_token_details"), message.response_metadata.get("model_name")
    )
    return Usage(input_tokens=read, output_tokens=written, calls=1, cost=cost)
