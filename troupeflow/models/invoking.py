"""Calls a chat model through LangChain's own interface, whatever its provider."""

from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGenerationChunk, GenerationChunk
from langchain_core.runnables.config import ensure_config, merge_configs

from troupeflow.models.fallbacks import Binding
from troupeflow.models.thinking import is_commentary
from troupeflow.state.errors import ModelError


class _Tokens(BaseCallbackHandler):
    """LangChain streams a reply, if the model can and may, for a handler that has the two `tap` methods."""

    run_inline = True
    raise_error = True

    def __init__(self, on_token: Callable[[str], None]) -> None:
        self._on_token = on_token
        self._in_commentary = False

    def on_llm_new_token(
        self, token: Any, *, chunk: GenerationChunk | ChatGenerationChunk | None = None, **_: Any
    ) -> None:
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
