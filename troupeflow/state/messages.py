"""Chat messages as plain JSON, with all that a provider needs to be sent back."""

from functools import cache
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ChatMessage, HumanMessage, SystemMessage, ToolMessage

from troupeflow.state.values import decode, encode

_CLASSES: dict[str, type[BaseMessage]] = {
    "system": SystemMessage,
    "human": HumanMessage,
    "ai": AIMessage,
    "tool": ToolMessage,
    "chat": ChatMessage,
}
_FIELDS = ("role", "tool_calls", "invalid_tool_calls", "tool_call_id", "status", "additional_kwargs")
# The rest of a reply's metadata can hold response headers, and no provider needs it back.
_METADATA = ("model_provider", "output_version", "container")


def dump_message(message: BaseMessage) -> dict[str, Any]:
    fields = vars(message)
    data = {name: encode(fields[name]) for name in _FIELDS if fields.get(name)}
    if metadata := {name: value for name, value in message.response_metadata.items() if _is_needed(name, value)}:
        data["response_metadata"] = encode(metadata)
    return {"type": _name_of(type(message)), "content": encode(message.content), **data}


def _is_needed(name: str, value: Any) -> bool:
    if name == "id":  # The Responses API can go on from it.
        return str(value).startswith("resp_")
    return (name in _METADATA and value is not None) or (name == "finish_state" and value == "suspended")


@cache
def _name_of(kind: type) -> str:
    return next(name for name, base in _CLASSES.items() if issubclass(kind, base))


def load_message(data: dict[str, Any]) -> BaseMessage:
    fields = decode(data)
    return _CLASSES[fields.pop("type")](**fields)
