"""A finished turn of a conversation, and how an agent is told of it."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from langchain_core.messages import BaseMessage

from troupeflow.state import paths
from troupeflow.state.content import content_with
from troupeflow.state.messages import load_message
from troupeflow.state.sources import Source
from troupeflow.state.text import dumps
from troupeflow.state.values import as_text, decode, stored_as_text

Data = dict[str, Any]
Origin = tuple[str, ...]

_MARK, _WHOLE, _AUTHOR = "troupeflow_earlier_turn", "troupeflow_whole_reply", "troupeflow_author"
# The types of the parts in which OpenAI, Anthropic, Google and LangChain report on a provider's own tools.
_SERVER_TOOL = re.compile(r"(_call|_tool_use|_tool_result|executable_code)$")


@dataclass(frozen=True)
class Turn:
    previous: list[Any] | None
    asked: list[Data]
    """Any messages that came with the task, and then the task."""
    exchanges: list[list[Data]]
    """Each is a reply that called tools, and their results."""
    answer: str
    sources: Mapping[str, Data]
    parts: Mapping[Origin, list["Turn"]] = field(default_factory=dict)
    """The turn as each member with a model knew it: each input, its own tool calls and its result."""
    reply: Data | None = None
    """The reply that was the answer, if a provider's own tools ran in it."""

    @classmethod
    def of(
        cls, creation: Data, steps: Mapping[str, tuple[Data, list[Data]]], output: Any, sources: Mapping[str, Data]
    ) -> "Turn":
        """`steps` are the finished ones by path, each an entry and its messages."""
        content = content_with(stored_as_text(creation["task"]), creation["attachments"])
        asked = [*creation["conversation"], {"type": "human", "content": content}]
        within: dict[str, list[list[Data]]] = {"": []}
        replies: dict[str, dict[str, Data]] = {}  # By a step around them, and by the answer that they gave.
        for path, (entry, messages) in steps.items():
            reply = None if entry.get("details", {}).get("edited") else _with_server_tools(messages)
            own = list(_exchanges(messages))
            for each in (path, *paths.ancestors(path)) if messages else ():
                within.setdefault(each, []).extend(own)
                if reply:
                    replies.setdefault(each, {})[stored_as_text(entry["value"])] = reply
        parts: dict[Origin, list[Turn]] = {}
        for path in sorted(steps, key=_rounds_in):
            entry = steps[path][0]
            if not entry.get("note") and (path in within or entry.get("usage", {}).get("calls")):
                own_parts = parts.setdefault(tuple(entry["origin"]), [])
                _add_part(own_parts, entry, within.get(path, []), replies.get(path, {}))
        answer = stored_as_text(output)
        reply = replies.get("", {}).get(answer)
        return cls(creation.get("previous"), asked, within[""], answer, dict(sources), parts, reply)

    def messages(self, tools: Collection[str]) -> list[BaseMessage]:
        """Providers refuse calls of tools that are not on offer, so the results of other agents' tools come as text."""
        own = [it for it in self.exchanges if all(call["name"] in tools for call in it[0]["tool_calls"])]
        others = [text for it in self.exchanges if it not in own for text in _as_text(it)]
        cited = [name for name in self.sources if name in self.answer]
        told = dumps([own, others]) if cited else ""
        material = "\n\n".join([*others, *(str(Source(**self.sources[name])) for name in cited if name not in told)])
        asked = list(self.asked)
        if material:
            content, found = asked[-1]["content"], f"\n\n<found_for_this_turn>\n{material}\n</found_for_this_turn>"
            content = content + found if isinstance(content, str) else [*content, {"type": "text", "text": found}]
            asked[-1] = {"type": "human", "content": content}
        said = [*asked, *(message for exchange in own for message in exchange), {"type": "ai", "content": self.answer}]
        messages = [load_message(message) for message in said]
        names = {call["id"]: call["name"] for exchange in own for call in exchange[0]["tool_calls"]}
        for message in messages:
            message.response_metadata[_MARK] = True
            message.name = names.get(getattr(message, "tool_call_id", None))
        if self.reply:
            messages[-1].response_metadata[_WHOLE] = self.reply
        return messages


def note_server_tools(reply: BaseMessage, model: str) -> None:
    """Marks a reply in which a provider's own tools ran. No other model could read their results."""
    parts = reply.content if isinstance(reply.content, list) else ()
    if any(isinstance(part, dict) and _SERVER_TOOL.search(str(part.get("type"))) for part in parts):
        reply.additional_kwargs[_AUTHOR] = model


def with_whole_answers(messages: list[BaseMessage], model: str) -> list[BaseMessage] | None:
    """With the replies in place of those earlier answers for which `model` used its own tools, if there are any."""
    replies = {
        place: load_message(reply)
        for place, message in enumerate(messages)
        if (reply := message.response_metadata.get(_WHOLE)) and reply["additional_kwargs"][_AUTHOR] == model
    }
    return [replies.get(place, message) for place, message in enumerate(messages)] if replies else None


def without_earlier_turns(messages: Iterable[BaseMessage], dumped: list[Data]) -> list[Data]:
    """What a step records of its prompt. Every turn would otherwise store all those before it."""
    places = [place for place, message in enumerate(messages) if _MARK in message.response_metadata]
    if not places:
        return dumped
    note = {"type": "system", "content": f"({len(places)} messages of the thread's earlier turns are sent here.)"}
    return [*dumped[: places[0]], note, *dumped[places[-1] + 1 :]]


def _rounds_in(path: str) -> list[int]:
    """A fork records its steps in another order than they ran in."""
    return [int(number) if (number := name.partition("#")[2]).isdecimal() else 1 for name in path.split("/")]


def _add_part(parts: list[Turn], entry: Data, exchanges: list[list[Data]], replies: Mapping[str, Data]) -> None:
    """A member that goes over the same input again, or over its own draft, is still at one request."""
    given, value = (stored_as_text(entry.get(name)) for name in ("input", "value"))
    asked = [{"type": "human", "content": given}]
    if parts and (asked == parts[-1].asked or given == parts[-1].answer):
        earlier = parts.pop()
        asked, exchanges = earlier.asked, earlier.exchanges + exchanges
    parts.append(Turn(None, asked, exchanges, value, {}, reply=replies.get(value)))


def _with_server_tools(messages: list[Data]) -> Data | None:
    """A step's last reply, if it is marked. One that was paused is stored in pieces."""
    pieces = [*takewhile(lambda message: message["type"] == "ai", reversed(messages))][::-1]
    marked = [it["additional_kwargs"] for it in pieces if _AUTHOR in it.get("additional_kwargs", ())]
    if not marked or pieces[-1].get("tool_calls"):
        return None
    contents = [piece["content"] for piece in pieces if piece["content"]]
    content = [part for it in contents for part in (it if isinstance(it, list) else [{"type": "text", "text": it}])]
    # With the response's id, the Responses API would be sent nothing before it, not even another agent's instructions.
    metadata = {name: it for name, it in pieces[-1].get("response_metadata", {}).items() if name != "id"}
    return {"type": "ai", "content": content, "additional_kwargs": marked[-1], "response_metadata": metadata}


def _exchanges(messages: list[Data]) -> Iterator[list[Data]]:
    for place, message in enumerate(messages):
        calls = message.get("tool_calls", ())
        results = messages[place + 1 : place + 1 + len(calls)]
        is_whole = calls and [each["type"] for each in results] == ["tool"] * len(calls)
        if is_whole and not message.get("invalid_tool_calls"):
            yield [message, *results]


def _as_text(exchange: list[Data]) -> Iterator[str]:
    for call, result in zip(exchange[0]["tool_calls"], exchange[1:], strict=True):
        if not call["name"].startswith("transfer_to_"):
            yield f"{call['name']}({as_text(decode(call['args']))}) gave:\n{load_message(result).text}"
