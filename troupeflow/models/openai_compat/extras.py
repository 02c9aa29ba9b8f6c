"""What LangChain would drop from a reply. It is kept with the message, and goes back in later requests."""

from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, InvalidToolCall

Body = dict[str, Any]

REASONING_FIELDS = ("reasoning_content", "reasoning")
# The fields of OpenAI's own messages and tool calls.
_USUAL = {"role", "content", "name", "refusal", "annotations", "audio", "function_call", "tool_calls", "tool_call_id"}
_USUAL_IN_CALLS = {"id", "index", "type", "function"}


@dataclass
class Extras:
    """`fields` go into the `additional_kwargs` of the message that LangChain makes."""

    fields: Body = field(default_factory=dict)
    invalid_calls: list[InvalidToolCall] = field(default_factory=list)

    def keep(self, message: Body, calls: list[Body]) -> None:
        """`calls` are in LangChain's order. Their fields are kept by place, since ids may be missing or repeated."""
        others = _unusual(message, _USUAL)
        name = next((name for name in REASONING_FIELDS if isinstance(others.get(name), str)), "")
        of_calls = [_unusual(call, _USUAL_IN_CALLS) for call in calls]
        found = {
            "reasoning_content": others.pop(name, None),
            "reasoning_field": name == "reasoning" and name,
            "refusal": message.get("refusal"),
            "provider_fields": others,
            "provider_parts": [part for part in parts_of(message.get("content")) if part.get("type") != "text"],
            "call_fields": any(of_calls) and of_calls,
        }
        self.fields = {name: value for name, value in found.items() if value}

    def add_to(self, message: BaseMessage) -> None:
        # What the model's own class has kept stands.
        message.additional_kwargs |= {
            name: value for name, value in self.fields.items() if message.additional_kwargs.get(name) is None
        }
        if isinstance(message, AIMessage) and not message.invalid_tool_calls:
            message.invalid_tool_calls = self.invalid_calls


def parts_of(content: Any) -> list[Body]:
    parts = content if isinstance(content, list) else [content] if content else []
    return [part if isinstance(part, dict) else {"type": "text", "text": part} for part in parts]


def text_of(content: Any) -> str:
    if not isinstance(content, list):
        return str(content or "")
    return "".join(part.get("text") or "" for part in parts_of(content) if part.get("type") == "text")


def with_extras(turns: list[Body], messages: list[BaseMessage]) -> list[Body]:
    """A request's `turns`, with all that each reply among `messages` came with.

    Not matched by position, since the model's own class may have added or dropped turns.
    """
    kept: dict[str, list[Body]] = {}
    for message in messages:
        if isinstance(message, AIMessage):
            kept.setdefault(_turn_key(message.tool_calls, message.content), []).append(message.additional_kwargs)

    def restored(turn: Body) -> Body:
        found = turn["role"] == "assistant" and kept.get(_turn_key(turn.get("tool_calls"), turn.get("content")))
        if not (found and (told := found.pop(0))):
            return turn
        turn = {**told.get("provider_fields", {}), **turn}
        if told.get("reasoning_content"):
            turn.setdefault(told.get("reasoning_field", "reasoning_content"), told["reasoning_content"])
        if parts := told.get("provider_parts"):
            turn["content"] = [*parts, *parts_of(turn.get("content"))]
        if (calls := turn.get("tool_calls")) and len(calls) == len(told.get("call_fields", ())):
            turn["tool_calls"] = [fields | call for fields, call in zip(told["call_fields"], calls, strict=True)]
        return turn

    return [restored(turn) for turn in turns]


def extra_names(turn: Body) -> set[str]:
    in_calls = (name for call in turn.get("tool_calls") or () for name in call.keys() - _USUAL_IN_CALLS)
    in_parts = (part.get("type", "text") for part in parts_of(turn.get("content")) if turn["role"] == "assistant")
    return {*turn.keys() - _USUAL, *in_calls, *in_parts} - {"text"}


def without_extras(turn: Body, names: set[str]) -> Body:
    kept = {name: value for name, value in turn.items() if name not in names}
    if calls := turn.get("tool_calls"):
        kept["tool_calls"] = [without_extras(call, names) for call in calls]
    if isinstance(turn.get("content"), list) and turn["role"] == "assistant":
        kept["content"] = [part for part in parts_of(turn["content"]) if part.get("type") not in names] or ""
    return kept


def _unusual(body: Body, usual: set[str]) -> Body:
    return {name: value for name, value in body.items() if value and name not in usual}


def _turn_key(calls: Any, content: Any) -> str:
    return str(calls[0]["id"]) if calls else text_of(content)
