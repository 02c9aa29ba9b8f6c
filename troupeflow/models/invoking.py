"""Calls a chat model through LangChain's own interface, whatever its provider."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.runnables.config import ensure_config, merge_configs, var_child_runnable_config
from langchain_core.tools import StructuredTool
from pydantic import BaseModel

from troupeflow.models.caching import CacheView, cache_of
from troupeflow.models.endings import RAW_CALLS, STREAMED
from troupeflow.models.endpoints import Endpoint
from troupeflow.models.fallbacks import Binding
from troupeflow.models.settings import with_settings
from troupeflow.models.thinking import is_commentary
from troupeflow.state.errors import ModelError


@dataclass
class ModelCall:
    """What is sent to a model. `adjustments` and `max_tokens` are the changes that its refusals have called for."""

    endpoint: Endpoint
    messages: list[BaseMessage]
    tools: list[dict[str, Any]]
    binding: Binding
    schema: type[BaseModel] | None = None
    adjustments: set[str] = field(default_factory=set)
    on_token: Callable[[str], None] | None = None
    max_tokens: int | None = None


class _RawCalls(BaseCallbackHandler):
    """Notes the pieces of calls in each chunk's metadata. LangChain adds those up, and keeps them in its cache too."""

    run_inline = True
    raise_error = True

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **_: Any) -> None:
        if isinstance(message := getattr(chunk, "message", None), AIMessageChunk):
            message.response_metadata[STREAMED] = True
            if message.tool_call_chunks:
                message.response_metadata[RAW_CALLS] = [dict(piece) for piece in message.tool_call_chunks]


class _Tokens(_RawCalls):
    """LangChain streams a reply, if the model can and may, for a handler that has the two `tap` methods."""

    def __init__(self, on_token: Callable[[str], None]) -> None:
        self._on_token = on_token
        self._in_commentary = False

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **_: Any) -> None:
        super().on_llm_new_token(token, chunk=chunk)
        for part in token if isinstance(token, list) else ():
            if isinstance(part, dict) and "phase" in part | part.get("extras", {}):
                self._in_commentary = is_commentary(part)
        if not self._in_commentary:
            self._on_token(str(chunk.text if chunk else token))

    def tap_output_aiter(self, run_id: Any, output: Any) -> Any:
        return output

    tap_output_iter = tap_output_aiter


async def invoke(
    model: BaseChatModel,
    call: ModelCall,
    complete: Callable[[BaseMessage], None] | None = None,
    handlers: Sequence[Any] = (),
    **options: Any,
) -> AIMessage:
    """`complete` adds to the reply what the model's class has dropped, before LangChain's cache stores it."""
    if (complete or call.binding.fresh) and (cache := cache_of(model)) is not None:
        model = with_settings(model, cache=CacheView(cache, call.binding.fresh, complete))
    tools, on_token, options, config = call.tools, call.on_token, call.binding.options | options, call.binding.config
    if tools:
        ours = {tool["function"]["name"] for tool in tools}
        tools = [*tools, *(it for it in options.pop("tools", ()) if it.get("function", it).get("name") not in ours)]
    try:
        bound = _with_tools(model, tools) if tools else model
    except NotImplementedError:
        raise ModelError(f"{type(model).__name__} cannot call tools", "Use a model that can.", fatal=True) from None
    if on_token or config or handlers or _may_stream(model, options):
        # Not `astream`, which passes the cache by.
        listener = _Tokens(on_token) if on_token else _RawCalls()
        config = merge_configs(ensure_config(), config, {"callbacks": [listener, *handlers]})
    reply: AIMessage = await bound.ainvoke(call.messages, config, **options)
    if complete:
        complete(reply)
    return reply


def _may_stream(model: BaseChatModel, options: dict[str, Any]) -> bool:
    """A handler costs CPU, so it is left out where nothing could ask for a stream."""
    inherited = (var_child_runnable_config.get() or {}).get("callbacks")
    handlers = getattr(inherited, "handlers", inherited)
    return bool(handlers or model.callbacks or vars(model).get("streaming") or options.get("stream"))


def _with_tools(model: BaseChatModel, tools: list[dict[str, Any]]) -> Any:
    """Packages read options such as `cache_control` only from a tool object, and Cohere's takes nothing else."""
    try:
        return model.bind_tools([_as_object(tool) if tool.get("extras") else tool for tool in tools])
    except (AttributeError, KeyError, TypeError, ValueError):
        return model.bind_tools(list(map(_as_object, tools)))


def _as_object(tool: dict[str, Any]) -> Any:
    if not (function := tool.get("function")):
        return tool
    about = {"name": function["name"], "description": function["description"], "extras": tool.get("extras")}
    return StructuredTool(args_schema=function["parameters"], **about)
