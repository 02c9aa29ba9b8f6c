"""Tool names as providers accept them: ASCII letters, digits, `_` and `-`, 64 at most."""

import hashlib
import json
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import compress, count
from typing import Any
from uuid import uuid4

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.messages.tool import tool_call

_ACCEPTED = re.compile(r"[A-Za-z0-9_-]{1,64}")
_REFUSED = re.compile(r"[^A-Za-z0-9_-]+")
# Where a reply keeps its content with the inline thinking, which a model such as MiniMax needs back beside its calls.
AS_WRITTEN = "content_as_written"
# Where it keeps the unknown fields of its calls, in their order.
CALL_FIELDS = "call_fields"


@lru_cache(maxsize=1024)
def alias(name: str) -> str:
    """The same in every process, so a resumed conversation and a cached prompt still match."""
    if _ACCEPTED.fullmatch(name):
        return name
    readable = _REFUSED.sub("_", name).strip("_")[:48] or "tool"
    return f"{readable}_{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:8]}"


def tool_to_send(tool: dict[str, Any]) -> dict[str, Any]:
    function = tool["function"]
    name = function["name"]
    if alias(name) == name:
        return tool
    # Instructions call the tool by its real name, so the model must see that too.
    description = f"{name}: {function.get('description', '')}".rstrip(": ")
    return tool | {"function": function | {"name": alias(name), "description": description}}


def tools_called_in(messages: Sequence[BaseMessage]) -> list[dict[str, Any]]:
    names = {call["name"] for message in messages if isinstance(message, AIMessage) for call in message.tool_calls}
    about = {"description": "No longer available.", "parameters": {"type": "object", "properties": {}}}
    return [{"type": "function", "function": {"name": name} | about} for name in sorted(names)]


def message_to_send(message: BaseMessage) -> BaseMessage:
    changes: dict[str, Any] = {}
    if message.name is not None and (name := alias(message.name) if message.type == "tool" else None) != message.name:
        changes["name"] = name
    if "name" in (others := message.additional_kwargs) or AS_WRITTEN in others:
        changes["content"] = others.get(AS_WRITTEN, message.content)
        changes["additional_kwargs"] = {key: it for key, it in others.items() if key not in ("name", AS_WRITTEN)}
    if isinstance(message, AIMessage) and (
        message.invalid_tool_calls or any(alias(call["name"]) != call["name"] for call in message.tool_calls)
    ):
        # Servers that parse the history refuse a whole request over one call's malformed arguments.
        calls: list[Any] = [*message.tool_calls, *({**call, "args": {}} for call in message.invalid_tool_calls)]
        changes["tool_calls"] = [
            tool_call(name=alias(call["name"] or ""), args=call["args"], id=call["id"]) for call in calls
        ]
        changes["invalid_tool_calls"] = []
    return message.model_copy(update=changes) if changes else message


def quotes_an_earlier_call(text: str, history: Sequence[BaseMessage]) -> bool:
    """Whether it has the name and all the arguments of one. To ask for that call again could run its tool twice."""
    words = _words_in(text)
    return any(
        (call["name"] in text or alias(call["name"]) in text)
        and _words_in(json.dumps(call["args"], ensure_ascii=False, default=str)) <= words
        for message in history
        if isinstance(message, AIMessage)
        for call in message.tool_calls
    )


def _words_in(text: str) -> set[str]:
    """Each family of models has its own punctuation and escapes."""
    return set(re.findall(r"\w+", re.sub(r"\\+[nrt]", " ", text).lower()))


def restore_calls(reply: AIMessage, tools: Sequence[dict[str, Any]], history: Sequence[BaseMessage]) -> AIMessage:
    """The reply's calls under their real names, each once, and with an id that the conversation has not used."""
    real_names = {alias(tool["function"]["name"]): tool["function"]["name"] for tool in tools}
    used = {message.tool_call_id for message in history if isinstance(message, ToolMessage)}
    new_ids: dict[str, list[str | None]] = {}
    seen: list[Any] = []

    def restore(call: Any) -> Any:
        # Equal calls with different ids, or with none, may be meant, as two rolls of a die are.
        old_id = call.get("id") or ""
        is_repeat = old_id and (old_id, call["name"], call["args"]) in seen
        seen.append((old_id, call["name"], call["args"]))
        call_id = None if is_repeat else _unused_id(old_id, used)
        used.update([call_id] if call_id else ())
        new_ids.setdefault(old_id, []).append(call_id)
        return call_id and call | {"id": call_id, "name": real_names.get(call["name"], call["name"] or "")}

    valid, invalid = list(map(restore, reply.tool_calls)), list(map(restore, reply.invalid_tool_calls))
    changes: dict[str, Any] = {"tool_calls": [*filter(None, valid)], "invalid_tool_calls": [*filter(None, invalid)]}
    if renamed := {old: new for old, new in new_ids.items() if new != [old]}:
        changes["content"] = _with_ids(reply.content, renamed)
        others = changes["additional_kwargs"] = _with_ids(reply.additional_kwargs, renamed)
        if CALL_FIELDS in others:
            others[CALL_FIELDS] = list(compress(others[CALL_FIELDS], valid + invalid))
    return reply.model_copy(update=changes)


def _unused_id(call_id: str, used: set[str]) -> str:
    if call_id and call_id not in used:
        return call_id
    # Kimi reads a call's name from its id, such as `search:0`, and copies the form of earlier ids.
    name, _, number = call_id.rpartition(":")
    if name and number.isdigit():
        return next(it for place in count(len(used)) if (it := f"{name}:{place}") not in used)
    return f"call_{uuid4().hex[:24]}"


def _with_ids(value: Any, new_ids: dict[str, list[str | None]]) -> Any:
    """Content blocks and signatures name their calls by id. Calls that shared one take the new ids in order.

    A repeat's is `None`, and its block is left out.
    """
    if isinstance(value, dict):
        return {new_ids.get(key, [key])[0]: _with_ids(it, new_ids) for key, it in value.items()}
    if not isinstance(value, list):
        return value
    unused, parts = {old: iter(new) for old, new in new_ids.items()}, []
    for part in value:
        key = "call_id" if isinstance(part, dict) and "call_id" in part else "id"
        if not (isinstance(part, dict) and isinstance(part.get(key), str) and part[key] in unused):
            parts.append(part)
        elif (new_id := next(unused[part[key]], part[key])) is not None:
            parts.append(part | {key: new_id})
    return parts
