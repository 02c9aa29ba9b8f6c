"""Reads a chat completion, whole or streamed, as servers really send it."""

import json
from dataclasses import dataclass, field
from typing import Any, cast

from langchain_core.messages import AIMessage, BaseMessage, InvalidToolCall
from langchain_core.messages.tool import invalid_tool_call

from troupeflow.models.failures import EmptyReply, NotAChatReply
from troupeflow.models.openai_compat.dialect import REASONING_FIELDS, Body

# Which of the two fields the reasoning came in, and so goes back in.
_REASONING_FIELD_KEY = "reasoning_field"


def completion_in(text: str) -> Body:
    text = text.strip()
    if text and not text.startswith("{"):
        raise NotAChatReply(text)
    match completion := json.loads(text or "null"):
        case {"choices": [{"message": dict()}, *_]}:
            return cast(Body, completion)
    raise EmptyReply(completion)


class StreamedReply:
    """Adds up a stream. LangChain's own sum adds usage that is only repeated, and completes cut-off arguments."""

    def __init__(self) -> None:
        self._head: Body = {}
        self._texts: dict[str, list[str]] = {}
        self._calls: list[Body] = []
        self._open_calls: dict[int | None, Body] = {}
        self._finish_reason = None

    def add(self, chunk: Body) -> Body:
        """Gives the chunk without its tool calls, usage and ending, which are right only once the stream is over."""
        self._head |= {key: value for key, value in chunk.items() if value}
        choice: Body = next((choice for choice in chunk.get("choices") or () if not choice.get("index")), {})
        delta = choice.get("delta") or {}
        self._finish_reason = choice.get("finish_reason") or self._finish_reason
        for name in ("content", "refusal", *REASONING_FIELDS):
            if isinstance(delta.get(name), str):
                self._texts.setdefault(name, []).append(delta[name])
        for part in delta.get("tool_calls") or ():
            self._add_to_calls(part)
        early = choice | {"delta": delta | {"role": "assistant", "tool_calls": None}, "finish_reason": None}
        return chunk | {"choices": [early], "usage": None}

    def completion(self) -> Body:
        message = {"tool_calls": self._calls} | {name: "".join(parts) for name, parts in self._texts.items()}
        return self._head | {"choices": [{"index": 0, "message": message, "finish_reason": self._finish_reason}]}

    def _add_to_calls(self, part: Body) -> None:
        function = part.get("function") or {}
        call = self._open_calls.get(part.get("index"))
        # Some servers give every call the same index, or none.
        if call is None or (function.get("name") and part.get("id") and call["id"] not in (None, "", part["id"])):
            call = self._open_calls[part.get("index")] = {"id": None, "function": {"name": "", "arguments": ""}}
            self._calls.append(call)
        call["id"] = call["id"] or part.get("id")
        call["function"]["name"] = call["function"]["name"] or function.get("name")
        call["function"]["arguments"] += _as_text(function.get("arguments"))


def as_chunk(completion: Body, *, with_text: bool) -> Body:
    """A completion as the last chunk of a stream."""
    choice = completion["choices"][0]
    message = choice["message"]
    calls = [call | {"index": index} for index, call in enumerate(message["tool_calls"])]
    delta = (message if with_text else {"role": "assistant"}) | {"tool_calls": calls}
    return completion | {"choices": [{"index": 0, "delta": delta, "finish_reason": choice.get("finish_reason")}]}


@dataclass
class Extras:
    """What LangChain would drop from a reply, or misread. It is added to the message that LangChain makes."""

    fields: Body = field(default_factory=dict)
    invalid_calls: list[InvalidToolCall] = field(default_factory=list)

    def add_to(self, message: BaseMessage) -> None:
        # What the model's own class has kept stands.
        message.additional_kwargs |= {
            name: value for name, value in self.fields.items() if message.additional_kwargs.get(name) is None
        }
        if isinstance(message, AIMessage) and not message.invalid_tool_calls:
            message.invalid_tool_calls = self.invalid_calls


def split(completion: Body) -> tuple[Body, Extras]:
    """The completion as OpenAI would have sent it, and the rest."""
    choice, extras = completion["choices"][0], Extras()
    message, calls = choice["message"], []
    for call in message.get("tool_calls") or ():
        function = call.get("function") or {}
        name, text = function.get("name") or "", _as_text(function.get("arguments"))
        if fault := _fault_in(text, cut_off=choice.get("finish_reason") == "length"):
            extras.invalid_calls.append(invalid_tool_call(name=name, args=text, id=call.get("id"), error=fault))
        else:
            arguments = "{}" if text.strip() in ("", "null") else text
            calls.append(call | {"id": call.get("id"), "function": {"name": name, "arguments": arguments}})
    if name := next((name for name in REASONING_FIELDS if message.get(name) and isinstance(message[name], str)), None):
        extras.fields["reasoning_content"] = message[name]
        if name != "reasoning_content":
            extras.fields[_REASONING_FIELD_KEY] = name
    if message.get("refusal"):
        extras.fields["refusal"] = message["refusal"]
    choices = [choice | {"message": message | {"role": "assistant", "tool_calls": calls}}]
    return completion | {"choices": choices, "usage": _usage(completion.get("usage") or {})}, extras


def with_extras(turns: list[Body], messages: list[BaseMessage]) -> list[Body]:
    """A request's `turns`, with the reasoning that each reply among `messages` came with.

    Not matched by position, since the model's own class may have added or dropped turns.
    """
    kept: dict[str, list[Body]] = {}
    for message in messages:
        if isinstance(message, AIMessage):
            told = message.additional_kwargs
            reasoning = {told.get(_REASONING_FIELD_KEY, "reasoning_content"): told.get("reasoning_content")}
            key = _turn_key(message.tool_calls, message.content)
            kept.setdefault(key, []).append(reasoning if told.get("reasoning_content") else {})

    def restored(turn: Body) -> Body:
        found = turn["role"] == "assistant" and kept.get(_turn_key(turn.get("tool_calls"), turn.get("content")))
        return found.pop(0) | turn if found else turn

    return [restored(turn) for turn in turns]


def _turn_key(calls: Any, content: Any) -> str:
    return str(calls[0]["id"] if calls else AIMessage(content or "").text)


def _fault_in(arguments: str, *, cut_off: bool) -> str | None:
    try:
        value = json.loads(arguments if arguments.strip() or cut_off else "{}", strict=False)
    except (ValueError, RecursionError) as error:
        return "the arguments are cut off" if cut_off else f"the arguments are not valid JSON: {error}"
    return None if isinstance(value, dict | None) else "the arguments are not a JSON object"


def _usage(usage: Body) -> Body | None:
    # LangChain would turn a missing count into 0, and some gateways send zeros for "not counted".
    if not usage.get("prompt_tokens") or usage.get("completion_tokens") is None:
        return None
    if cached := usage.get("prompt_cache_hit_tokens"):
        return usage | {"prompt_tokens_details": (usage.get("prompt_tokens_details") or {}) | {"cached_tokens": cached}}
    return usage


def _as_text(arguments: Any) -> str:
    return arguments or "" if isinstance(arguments, str | None) else json.dumps(arguments, ensure_ascii=False)
