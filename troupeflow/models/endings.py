"""How a reply ended. Only a normal ending is an answer."""

import json
import re

from langchain_core.messages import AIMessage
from langchain_core.messages.tool import invalid_tool_call

from troupeflow.state.errors import ModelError

# LangChain's own word comes first. A stream that repeats its reason has it added up, as "stopstop".
_KEYS = ("normalized_finish_reason", "finish_reason", "stop_reason", "stopReason", "done_reason")
_NORMAL = re.compile(
    r"(stop(_sequence|_word|ped)?|tool_(calls?|use)|function_call|end(_?turn)?|eos(_token)?|completed?|finish(ed)?"
    r"|normal|success|null|none)*"
)
_CUT_OFF = re.compile(r"length|max_(output_)?tokens|context_(window_)?exceeded|token_limit")
_FILTERED = re.compile(r"content_filter|refusal|safety|sensitive|recitation|prohibited|blocklist|guardrail|spii")


def _reasons(reply: AIMessage) -> list[str]:
    told = reply.response_metadata
    reasons = [str(told[key]).lower() for key in _KEYS if told.get(key)]
    if blocked := (told.get("prompt_feedback") or {}).get("block_reason"):  # Gemini then gives no reply at all.
        return ["content_filter", str(getattr(blocked, "name", blocked)).lower()]
    return reasons[1:] or reasons if reasons[:1] == ["other"] else reasons


def is_cut_off(reply: AIMessage) -> bool:
    return any(map(_CUT_OFF.search, _reasons(reply)))


def is_paused(reply: AIMessage) -> bool:
    """Whether the provider wants the reply sent back, to go on with it."""
    return "pause_turn" in _reasons(reply) or reply.response_metadata.get("finish_state") == "suspended"


def bad_ending(reply: AIMessage, model: str) -> ModelError | None:
    reasons = _reasons(reply)
    why = reply.additional_kwargs.get("refusal") or ", ".join(dict.fromkeys(reasons[:2]))
    why = " ".join(str(why).split())[:200]
    if reply.additional_kwargs.get("refusal") or any(map(_FILTERED.search, reasons)):
        return ModelError(f"model '{model}' declined to answer: {why}", "Reword the task.")
    if not reasons or _NORMAL.fullmatch(reasons[0]) or is_cut_off(reply) or is_paused(reply):
        return None
    return ModelError(f"model '{model}' gave up in mid-reply: it ended with {why}", "Try again later.", passing=True)


def without_cut_off_call(reply: AIMessage) -> AIMessage:
    """LangChain completes half-written arguments, and the tool must not run on those."""
    if not (reply.tool_calls and is_cut_off(reply)):
        return reply
    *whole, last = reply.tool_calls
    cut = invalid_tool_call(
        name=last["name"], args=json.dumps(last["args"]), id=last["id"], error="the arguments are cut off"
    )
    return reply.model_copy(update={"tool_calls": whole, "invalid_tool_calls": [*reply.invalid_tool_calls, cut]})
