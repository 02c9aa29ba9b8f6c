"""What LangChain would drop from a reply. It is kept with the message, and goes back in later requests."""

from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from troupeflow.models.tool_names import CALL_FIELDS

Body = dict[str, Any]

REASONING_FIELDS = ("reasoning_content", "reasoning")
# The fields of OpenAI's own messages and tool calls.
_USUAL = {"role", "content", "name", "refusal", "annotations", "audio", "function_call", "tool_calls", "tool_call_id"}
_USUAL_IN_CALLS = {"id", "index", "type", "function"}
_USUAL_IN_FUNCTIONS = {"name", "arguments"}
_USUAL_IN_TEXTS = {"type", "text"}


@dataclass
class Extras:
    """`fields` go into the `additional_kwargs` of the message that LangChain makes, beside its `metadata`."""

    fields: Body = field(default_factory=dict)
    metadata: Body = field(default_factory=dict)

    def keep(self, message: Body, calls: list[Body]) -> None:
        """`calls` are in LangChain's order. Their fields are kept by place, since ids may be missing or repeated."""
        others = _unusual(message, _USUAL)
        name = next((name for name in REASONING_FIELDS if isinstance(others.get(name), str)), "")
        of_calls, parts = list(map(_unusual_in_call, calls)), parts_of(message.get("content"))
        found = {
            "reasoning_content": others.pop(name, None),
            "reasoning_field": name == "reasoning" and name,
            "refusal": message.get("refusal") or "".join(part.get("refusal") or "" for part in parts),
            "provider_fields": others,
            "provider_parts": any(_unusual(part, _USUAL_IN_TEXTS) for part in parts) and parts,
            CALL_FIELDS: any(of_calls) and of_calls,
        }
        self.fields = {name: value for name, value in found.items() if value}
        if message.get("reasoning_content") == "":  # Kimi wants it back even so.
            self.fields.setdefault("reasoning_content", "")

    def add_to(self, message: BaseMessage) -> None:
        # What the model's own class has kept stands.
        message.additional_kwargs |= {
            name: value for name, value in self.fields.items() if message.additional_kwargs.get(name) is None
        }
        message.response_metadata |= self.metadata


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
        if told.get("reasoning_content") is not None:
            turn.setdefault(told.get("reasoning_field", "reasoning_content"), told["reasoning_content"])
        if parts := told.get("provider_parts"):
            if text_of(parts) != text_of(turn.get("content")):  # It was clipped, or the model's class changed it.
                parts = [*(part for part in parts if part.get("type") != "text"), *parts_of(turn.get("content"))]
            turn["content"] = parts
        if (calls := turn.get("tool_calls")) and len(calls) == len(told.get(CALL_FIELDS, ())):
            turn["tool_calls"] = [
                fields | call | {"function": fields.get("function", {}) | call["function"]}
                for fields, call in zip(told[CALL_FIELDS], calls, strict=True)
            ]
        return turn

    return [restored(turn) for turn in turns]


def extra_names(turn: Body) -> set[str]:
    names = turn.keys() - _USUAL
    for call in turn.get("tool_calls") or ():
        names |= (call.keys() - _USUAL_IN_CALLS) | (call["function"].keys() - _USUAL_IN_FUNCTIONS)
    for part in parts_of(turn.get("content")) if turn["role"] == "assistant" else ():
        names |= part.keys() - _USUAL_IN_TEXTS if part.get("type", "text") == "text" else {part["type"]}
    return names


def without_extras(turn: Body, names: set[str]) -> Body:
    kept = {name: value for name, value in turn.items() if name not in names}
    if calls := turn.get("tool_calls"):
        kept["tool_calls"] = [
            without_extras(call, names) | {"function": without_extras(call["function"], names)} for call in calls
        ]
    if isinstance(turn.get("content"), list) and turn.get("role") == "assistant":
        parts = [part for part in parts_of(turn["content"]) if part.get("type") not in names]
        kept["content"] = [without_extras(part, names) if part.get("type") == "text" else part for part in parts] or ""
    return kept


def _unusual_in_call(call: Body) -> Body:
    in_function = _unusual(call.get("function") or {}, _USUAL_IN_FUNCTIONS)
    return _unusual(call, _USUAL_IN_CALLS) | ({"function": in_function} if in_function else {})


def _unusual(body: Body, usual: set[str]) -> Body:
    return {name: value for name, value in body.items() if value and name not in usual}


def _turn_key(calls: Any, content: Any) -> str:
    return str(calls[0]["id"]) if calls else text_of(content)
