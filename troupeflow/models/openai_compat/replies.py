"""Reads a chat completion, whole or streamed, as servers really send it."""

import json
from collections.abc import AsyncIterable, Awaitable, Callable
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.messages.tool import invalid_tool_call, tool_call

from troupeflow.models.openai_compat.dialect import REASONING_FIELDS, Body

# Which of the two fields the reasoning came in, and so goes back in.
REASONING_FIELD_KEY = "reasoning_field"


async def join_stream(chunks: AsyncIterable[Body], on_text: Callable[[str], Awaitable[None]]) -> Body:
    """The completion that a stream adds up to.

    LangChain's own sum adds up usage that is only repeated, and completes cut-off arguments.
    """
    completion: Body = {}
    texts: dict[str, list[str]] = {}
    calls: list[Body] = []
    open_calls: dict[int | None, Body] = {}
    finish_reason = None
    async for chunk in chunks:
        completion |= {key: value for key, value in chunk.items() if value}
        for choice in chunk.get("choices") or ():
            if choice.get("index"):
                continue
            finish_reason = choice.get("finish_reason") or finish_reason
            delta = choice.get("delta") or {}
            for name in ("content", "refusal", *REASONING_FIELDS):
                if isinstance(delta.get(name), str):
                    texts.setdefault(name, []).append(delta[name])
            for part in delta.get("tool_calls") or ():
                _add_to_calls(part, calls, open_calls)
            if (text := delta.get("content")) and isinstance(text, str):
                await on_text(text)
    message = {"role": "assistant", "tool_calls": calls} | {name: "".join(parts) for name, parts in texts.items()}
    return completion | {"choices": [{"message": message, "finish_reason": finish_reason}]}


def _add_to_calls(part: Body, calls: list[Body], open_calls: dict[int | None, Body]) -> None:
    function = part.get("function") or {}
    call = open_calls.get(part.get("index"))
    # Some servers give every call the same index, or none.
    if call is None or (function.get("name") and part.get("id") and call["id"] not in (None, "", part["id"])):
        call = open_calls[part.get("index")] = {"id": None, "function": {"name": "", "arguments": ""}}
        calls.append(call)
    call["id"] = call["id"] or part.get("id")
    call["function"]["name"] = call["function"]["name"] or function.get("name")
    call["function"]["arguments"] += _as_text(function.get("arguments"))


def add_calls(message: AIMessage, raw_calls: list[Body], *, cut_off: bool) -> None:
    for raw in raw_calls:
        function = raw.get("function") or {}
        name, text = function.get("name") or "", _as_text(function.get("arguments"))
        try:
            arguments = json.loads(text if text.strip() or cut_off else "{}", strict=False)
            fault = None if isinstance(arguments, dict | None) else "the arguments are not a JSON object"
        except (ValueError, RecursionError) as error:
            fault = "the arguments are cut off" if cut_off else f"the arguments are not valid JSON: {error}"
        if fault:
            message.invalid_tool_calls.append(invalid_tool_call(name=name, args=text, id=raw.get("id"), error=fault))
        else:
            message.tool_calls.append(tool_call(name=name, args=arguments or {}, id=raw.get("id")))


def add_reasoning(message: AIMessage, raw: Body) -> None:
    for name in REASONING_FIELDS:
        if raw.get(name) and isinstance(raw[name], str):
            message.additional_kwargs["reasoning_content"] = raw[name]
            if name != "reasoning_content":
                message.additional_kwargs[REASONING_FIELD_KEY] = name
            return


def _as_text(arguments: Any) -> str:
    return arguments or "" if isinstance(arguments, str | None) else json.dumps(arguments, ensure_ascii=False)
