"""Chat messages as plain JSON, with all that a provider needs to be sent back."""

from functools import cache
from typing import Any

from langchain_core.messages import (
    LC_AUTO_PREFIX,
    AIMessage,
    BaseMessage,
    ChatMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
)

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


def senders_in(creation: dict[str, Any]) -> list[list[Any]]:
    """The ids and names that a run's caller gave the user's messages. An id that LangChain made up tells nothing."""
    senders = ([None if str(id).startswith(LC_AUTO_PREFIX) else id, name] for id, name in creation.get("senders", ()))
    return [[place, *sender] for place, sender in enumerate(senders) if any(sender)]
