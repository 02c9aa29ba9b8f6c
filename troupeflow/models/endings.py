"""How a reply ended. Only a normal ending is an answer."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal

from langchain_core.messages import AIMessage
from langchain_core.messages.tool import invalid_tool_call, tool_call

from troupeflow.models.loose_json import backslash_fault
from troupeflow.state.errors import ModelError

Ending = Literal["declined", "out of window", "cut off", "paused", "broken", "calling", "normal", "untold"]

# In a reply's metadata: that it came as a stream, and its calls with their arguments as the model wrote them.
STREAMED, RAW_CALLS = "troupeflow_streamed", "troupeflow_raw_calls"
# OpenRouter and LiteLLM say "stop" for much that the provider behind them does not.
NATIVE_REASON = "native_finish_reason"
# LangChain's own word comes first. A stream that repeats its reason has it added up, as "stopstop".
_KEYS = ("normalized_finish_reason", "finish_reason", "stop_reason", "stopReason", "done_reason", NATIVE_REASON)
_NORMAL = re.compile(
    r"(stop(_sequence|_word|ped)?|tool_(calls?|use)|function_call|end(_?turn)?|eos(_token)?|completed?|finish(ed)?"
    r"|normal|success|null|none)*"
)
# DashScope puts this word in each chunk but the last.
NO_REASON = "null"
# The first that matches any of a reply's reasons counts.
_WORDS: dict[Ending, str] = {
    "declined": r"content_filter|refusal|safety|sensitive|recitation|prohibited|blocklist|guardrail|spii|toxic",
    "out of window": r"context_(window_|length_)?exceeded|context_length",
    "cut off": r"length|max_(output_)?tokens|token_limit",
    "paused": r"^pause_turn$",
    "broken": r"malformed|unexpected|error|abort|missing|repetition|insufficient|too_many|^other$",
}
_WRITTEN_ARGUMENTS = re.compile(r'(?:invoke name="|<function=)([\w-]+)"?>\s*(<[^<>]{0,12}parameter[ =][^<]*)')
CUT_OFF = ("cut off", "out of window")
UNUSABLE = "That reply cannot be used: "


def ending_of(reply: AIMessage) -> Ending:
    if _refusal_in(reply):
        return "declined"
    return "paused" if reply.response_metadata.get("finish_state") == "suspended" else _ending(_reasons(reply))


@lru_cache(maxsize=256)
def _ending(reasons: tuple[str, ...]) -> Ending:
    for ending, words in _WORDS.items():
        if any(re.search(words, reason) for reason in reasons):
            return ending
    if reasons and not _NORMAL.fullmatch(reasons[0]):
        return "broken"
    return "calling" if re.search("tool_(call|use)|function_call", str(reasons)) else "normal" if reasons else "untold"


def _reasons(reply: AIMessage) -> tuple[str, ...]:
    told = reply.response_metadata
    if (blocked := (told.get("prompt_feedback") or {}).get("block_reason")) and "UNSPECIFIED" not in str(blocked):
        return "content_filter", str(getattr(blocked, "name", blocked)).lower()  # Gemini then gives no reply at all.
    reasons = [str(told[key]).lower() for key in _KEYS if told.get(key)]
    if why := (told.get("incomplete_details") or {}).get("reason"):  # Gateways call such a response "completed" too.
        reasons.append(str(why))
    reasons = reasons[1:] or reasons if reasons[:1] == ["other"] else reasons
    return tuple(it for it in reasons if it.replace(NO_REASON, ""))


def has_calls(reply: AIMessage) -> bool:
    return bool(reply.tool_calls or reply.invalid_tool_calls)


def is_paused(reply: AIMessage) -> bool:
    """Whether the provider wants the reply sent back, to go on with it."""
    return ending_of(reply) == "paused"


def bad_ending(reply: AIMessage, ending: Ending, model: str, *, has_tools: bool) -> ModelError | None:
    if ending == "declined":
        return ModelError(f"model '{model}' declined to answer: {_why(reply)}", "Reword the task.")
    if ending == "broken":
        cause = f"model '{model}' gave up in mid-reply: it ended with {_why(reply)}"
    # Some servers end every reply so, which does no harm where there is nothing to call.
    elif ending == "calling" and has_tools and not has_calls(reply):
        cause = f"model '{model}' ended with {_why(reply)}, but its server sent no tool call"
    else:
        return None
    return ModelError(cause, "Try again later.", passing=True)


def _refusal_in(reply: AIMessage) -> Any:
    for part in reply.content if isinstance(reply.content, list) else ():
        match part:
            case {"refusal": words} | {"value": {"refusal": words}} if words:
                return words
    return reply.additional_kwargs.get("refusal")


def _why(reply: AIMessage) -> str:
    told, reasons = reply.response_metadata, ", ".join(dict.fromkeys(_reasons(reply)))
    details = told.get("stop_details") or {}
    words = told.get("finish_message") or details.get("explanation") or details.get("category")
    why = _refusal_in(reply) or (f"{reasons} ({words})" if words else reasons)
    return " ".join(str(why).split())[:200]


def fault_in(arguments: str) -> str | None:
    try:
        value = json.loads(arguments.strip() or "{}", strict=False)
    except (ValueError, RecursionError) as error:
        return f"the arguments are not valid JSON: {error}"
    return None if isinstance(value, dict | None) else "the arguments are not a JSON object"


def with_checked_calls(reply: AIMessage, ending: Ending, tools: Sequence[dict[str, Any]]) -> AIMessage:
    """LangChain completes half-written arguments, and the tool must not run on those."""
    calls = reply.response_metadata.get(RAW_CALLS)
    written = [] if calls else [{**call, "args": json.dumps(call["args"], default=str)} for call in reply.tool_calls]
    is_suspect = written and (ending in CUT_OFF or any(backslash_fault(str(call["args"])) for call in written))
    if not ((left := _left_in_text(reply, tools)) or calls or is_suspect):
        return reply
    sent: list[Any] = calls or [*written, *reply.invalid_tool_calls]
    calls = [call | {"args": left.get(call["name"], call["args"])} for call in sent]
    faults = [fault_in(text) or backslash_fault(text) for text in (call["args"] or "" for call in calls)]
    may_be_cut = ending == "untold" and STREAMED in reply.response_metadata
    if ending in CUT_OFF or (may_be_cut and _lacks_arguments(calls[-1], tools)):
        faults[-1] = "the arguments are cut off"
    if not any(faults):
        return reply
    whole, broken = [], []
    for call, fault in zip(calls, faults, strict=True):
        name, text = call["name"] or "", call["args"] or ""
        if fault:
            broken.append(invalid_tool_call(name=name, args=text, id=call["id"], error=fault))
        else:
            whole.append(tool_call(name=name, args=json.loads(text.strip() or "{}", strict=False) or {}, id=call["id"]))
    return reply.model_copy(update={"tool_calls": whole, "invalid_tool_calls": broken})


def _left_in_text(reply: AIMessage, tools: Sequence[dict[str, Any]]) -> dict[str, str]:
    """By tool, the markup of arguments that no call has. A server that fails to read it may send the call with none."""
    found = _WRITTEN_ARGUMENTS.findall(reply.text) if reply.tool_calls else ()
    given = {call["name"] for call in reply.tool_calls if not _lacks_arguments(dict(call), tools)}
    return {name: markup for name, markup in found if name not in given}


def _lacks_arguments(call: dict[str, Any], tools: Sequence[dict[str, Any]]) -> bool:
    called = (tool["function"] for tool in tools if tool["function"]["name"] == call["name"])
    return not call["args"] and any(function.get("parameters", {}).get("properties") for function in called)
