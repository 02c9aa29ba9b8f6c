"""Reads a chat completion, whole or streamed, as servers really send it."""

import json
import re
from itertools import pairwise
from typing import Any, cast

from troupeflow.models.endings import NATIVE_REASON, NO_REASON, RAW_CALLS, fault_in
from troupeflow.models.failures import EmptyReply, NotAChatReply
from troupeflow.models.litellm import native_reason
from troupeflow.models.openai_compat.extras import REASONING_FIELDS, Body, Extras, parts_of, text_of
from troupeflow.models.prices import CHARGE_FIELDS
from troupeflow.state.errors import ModelError

# These always come in pieces.
_TEXTS = frozenset({"text", "summary", "thinking", "refusal", *REASONING_FIELDS})
# A shorter piece may equal all the text before it by chance.
_SHORTEST_ECHO = 12
_DECODER = json.JSONDecoder(strict=False)


def completion_in(text: str) -> Body:
    text = text.strip()
    if text and not re.match(r"\[?\s*{", text):
        raise NotAChatReply(text)
    match completion := json.loads(text or "null"):
        case {"choices": [{"message": dict()}, *_]}:
            return cast(Body, completion)
        case {"choices": [{"finish_reason": str()} as choice, *_]}:  # Gemini leaves out a message that it stopped.
            return cast(Body, completion | {"choices": [choice | {"message": {}}]})
        case [{"error": _} as error]:
            raise EmptyReply(error)
        case {"error": str(said)} if said.startswith("Unexpected endpoint"):  # LM Studio
            raise NotAChatReply(said)
        case list():
            raise NotAChatReply(text)
    raise EmptyReply(completion)


def _raise_if_failed(body: Body) -> None:
    """After HTTP 200, each server has its own way to report an error. The SDK knows only `error` in a stream."""
    if (body.get("base_resp") or {}).get("status_code"):  # MiniMax
        raise EmptyReply(body["base_resp"])
    has_code = body.get("message") and body.get("code") and str(body["code"]) not in ("0", "200")
    if body.get("error") or "error" in (body.get("object"), body.get("type")) or (has_code and not body.get("choices")):
        raise EmptyReply(body)


def asks_for_one_reply(request: Body) -> bool:
    """All choices are then parts of it: some gateways send its text and each call as a choice."""
    return bool((request.get("n") or 1) == 1)


class StreamedReply:
    """Adds up a stream. LangChain's own sum adds usage that is only repeated, and completes cut-off arguments."""

    def __init__(self, request: Body) -> None:
        self._is_one_reply = asks_for_one_reply(request)
        functions = [tool.get("function") or {} for tool in request.get("tools") or ()]
        self._without_parameters = {
            it.get("name") for it in functions if not (it.get("parameters") or {}).get("properties")
        }
        self._head: Body = {}
        self._text: list[str] = []
        self._echo = ""
        """A piece that is held back, and counts only if more text follows."""
        self._message: Body = {}
        self._choice: Body = {"index": 0, "finish_reason": None}
        self._calls: list[Body] = []
        self._open_calls: dict[int | None, Body] = {}
        self._repeats: dict[tuple[int, str], int] = {}

    def add(self, chunk: Body) -> Body:
        """Gives the chunk without its tool calls, usage and ending, which are right only once the stream is over."""
        _raise_if_failed(chunk)
        self._head |= {key: value for key, value in chunk.items() if value}
        choices = [it for it in chunk.get("choices") or () if self._is_one_reply or not it.get("index")] or [{}]
        if choices[0].get("usage") and not chunk.get("usage"):  # Moonshot
            self._head["usage"] = choices[0]["usage"]
        text = "".join(map(self._add_choice, choices))
        delta = (choices[0].get("delta") or {}) | {"role": "assistant", "content": text, "tool_calls": None}
        return chunk | {"choices": [choices[0] | {"index": 0, "delta": delta, "finish_reason": None}], "usage": None}

    def _add_choice(self, choice: Body) -> str:
        """Gives its text."""
        delta = choice.get("delta") or {}
        for name in ("finish_reason", NATIVE_REASON, "error"):
            told = native_reason(choice) if name == NATIVE_REASON else choice.get(name)
            # A gateway may add a "stop" of its own after the real ending.
            if told and told != NO_REASON and not (self._choice.get(name) and told in ("stop", "tool_calls")):
                self._choice[name] = told
        if isinstance(text := delta.get("content") or "", str):
            if len(text) >= _SHORTEST_ECHO and text == "".join(self._text) and len(set(self._text)) > 3:
                self._echo, text = text, ""  # Some servers end with the whole text again.
            elif text:
                self._echo, text = "", self._echo + text
            self._text.append(text)
        else:
            self._add_parts(parts_of(text))
            text = text_of(text)
        self._add(self._message, delta | {"content": None, "tool_calls": None})
        for part in delta.get("tool_calls") or ():
            self._add_to_calls(part)
        return str(text)

    def completion(self) -> Body:
        pieces = list(filter(None, self._text))
        # Two pieces may be so by chance, and so may a row of dashes.
        if _is_restated(pieces) and len(set(pieces)) > 2 and len(set(pieces[-1])) > 2:
            remedy = "Have it send only the new text, or set disable_streaming=True on the model."
            raise ModelError("the model's server repeats all the text so far in each piece of a stream", remedy)
        self._add_parts([])
        calls = [call | {"function": call["function"] | {"arguments": _arguments_of(call)}} for call in self._calls]
        calls = [call for call in calls if not _is_only_announced(call, calls, self._without_parameters)]
        message = self._message | {"tool_calls": calls}
        return self._head | {"choices": [self._choice | {"message": message}]}

    def _add_parts(self, parts: list[Body]) -> None:
        """After the plain text that came before them."""
        self._add(self._message, {"content": parts_of("".join(self._text))})
        self._add(self._message, {"content": parts})
        self._text.clear()

    def _add_to_calls(self, part: Body) -> None:
        function = part.get("function") or {}
        name, piece = function.get("name"), _as_text(function.get("arguments"))
        call = self._open_calls.get(part.get("index")) or (None if name else self._renumbered(part.get("id")))
        if call is None or (name and _starts_another(call, part.get("id"), name, piece)):
            call = self._open_calls[part.get("index")] = {"id": None, "function": {"name": "", "arguments": []}}
            self._calls.append(call)
        call["id"] = call["id"] or part.get("id")
        call["function"]["name"] = _name_with(call["function"], name or "")
        call["function"]["arguments"].append(piece)
        self._add(call, part | {"id": None, "function": function | {"name": None, "arguments": None}})

    def _renumbered(self, call_id: str | None) -> Body | None:
        """The call that a piece under a new index goes on with. A new call would bring a name."""
        return next((call for call in reversed(self._calls) if not call_id or call_id == call["id"]), None)

    def _add(self, total: Body, piece: Body) -> None:
        for name, new in piece.items():
            if new is None:
                continue
            old = total.get(name)
            if isinstance(new, dict) and isinstance(old, dict):
                self._add(old, new)
            elif isinstance(new, list) and isinstance(old, list):
                for part in new:
                    if old and _goes_on(old[-1], part):
                        self._add(old[-1], part)
                    else:
                        old.append(part)
            elif not (isinstance(new, str) and isinstance(old, str) and old):
                total[name] = new
            elif name in _TEXTS:
                total[name] = old + new
            elif new and name != "id":
                total[name] = self._joined((id(total), name), old, new)

    def _joined(self, place: tuple[int, str], old: str, new: str) -> str:
        """An unknown field is one value for as long as it is only repeated. Once it changes, each was a piece."""
        times = self._repeats.get(place, 1)
        is_repeated = times > 0 and new == old
        self._repeats[place] = times + 1 if is_repeated else 0
        return old if is_repeated else old * max(times, 1) + new


def _starts_another(call: Body, call_id: str | None, name: str, piece: str) -> bool:
    """Some servers give every call the same index, or none. Some give no ids, and some a new one to each piece."""
    if call_id and call_id == call["id"]:
        return False
    so_far, same_name = _arguments_of(call), name == call["function"]["name"]
    is_whole = bool(so_far.strip()) and not fault_in(so_far)
    if call["id"] and call_id:
        return not (same_name and not is_whole and fault_in(piece))
    is_repeat = call["id"] and same_name and not fault_in(_said_once(so_far + piece))
    return is_whole and bool(piece) and not is_repeat


def _is_only_announced(call: Body, calls: list[Body], without_parameters: set[Any]) -> bool:
    """Whether its arguments went to another call of the same index or id. Its tool would run on its defaults."""
    name = call["function"]["name"]
    return not call["function"]["arguments"] and any(
        (text := other["function"]["arguments"])
        and (other.get("index") == call.get("index") or (call["id"] and other["id"] == call["id"]))
        and (other["function"]["name"] == name or (name not in without_parameters and fault_in(text)))
        for other in calls
    )


def _name_with(function: Body, more: str) -> str:
    """Until its arguments start, a name may come in pieces. It may also be repeated, or restated with more."""
    name: str = function["name"]
    if name and (any(function["arguments"]) or name.startswith(more)):
        return name
    return more if more.startswith(name) else name + more


def _arguments_of(call: Body) -> str:
    """In place of a piece, some servers send all the arguments so far."""
    pieces: list[str] = [piece for piece in call["function"]["arguments"] if piece]
    whole = "".join(pieces)
    return pieces[-1] if _is_restated(pieces) and fault_in(whole) else whole


def _is_restated(pieces: list[str]) -> bool:
    return len(pieces) > 1 and all(new.startswith(old) for old, new in pairwise(pieces))


def _said_once(arguments: str) -> str:
    """Servers repeat a call's arguments, put `{}` beside them, or encode them twice. All else is left as it is."""
    values, rest = [], arguments.strip()
    try:
        while rest:
            value, end = _DECODER.raw_decode(rest)
            values.append(value)
            rest = rest[end:].lstrip()
    except (ValueError, RecursionError):
        return arguments
    match [value for value in values if value != {}] or values:
        case [str(inner)] if inner.strip() and not fault_in(inner):
            return inner
        case [dict(first), *others] if len(values) > 1 and all(other == first for other in others):
            return json.dumps(first, ensure_ascii=False)
    return arguments


def _goes_on(last: Any, part: Any) -> bool:
    """Whether `part` is more of a text, which a signature would have closed."""
    if not (isinstance(last, dict) and isinstance(part, dict)) or last.get("signature") or _TEXTS.isdisjoint(last):
        return False
    return all(last.get(name) == part.get(name) for name in ("type", "index"))


def as_chunk(completion: Body, *, with_text: bool) -> Body:
    """A completion as the last chunk of a stream."""
    choice = completion["choices"][0]
    message = choice["message"]
    calls = [call | {"index": index} for index, call in enumerate(message["tool_calls"])]
    delta = (message if with_text else {"role": "assistant"}) | {"tool_calls": calls}
    return completion | {"choices": [{"index": 0, "delta": delta, "finish_reason": choice.get("finish_reason")}]}


def split(completion: Body, extras: Extras) -> Body:
    """The completion as OpenAI would have sent it. The rest goes into `extras`."""
    choice, usage = completion["choices"][0], completion.get("usage") or {}
    extras.metadata |= {name: usage[name] for name in CHARGE_FIELDS if name in usage}
    _raise_if_failed(choice if choice.get("error") else completion)
    message, calls, invalid, raw = choice["message"], [], [], []
    older = message.pop("function_call", None)
    for call in message.get("tool_calls") or ([{"function": older}] if older else ()):
        function = call.get("function") or {}
        name, text = function.get("name") or "", _said_once(_as_text(function.get("arguments")))
        if not (name or text or call.get("id")):
            continue
        raw.append({"id": call.get("id"), "name": name, "args": text})
        if fault_in(text):
            invalid.append(call)
        else:
            arguments = "{}" if text.strip() in ("", "null") else text
            calls.append(call | {"id": call.get("id"), "function": function | {"name": name, "arguments": arguments}})
    extras.keep(message, calls + invalid)
    if invalid or not all(call["args"] for call in raw):
        extras.metadata[RAW_CALLS] = raw
    if reason := native_reason(choice):
        extras.metadata[NATIVE_REASON] = reason
    message = message | {"role": "assistant", "content": text_of(message.get("content")), "tool_calls": calls}
    choices = [choice | {"message": message}]
    return completion | {"choices": choices, "usage": _usage(usage)}


def _usage(usage: Body) -> Body | None:
    # LangChain would turn a missing count into 0, and some gateways send zeros for "not counted".
    if not usage.get("prompt_tokens") or usage.get("completion_tokens") is None:
        return None
    if cached := usage.get("prompt_cache_hit_tokens"):
        return usage | {"prompt_tokens_details": (usage.get("prompt_tokens_details") or {}) | {"cached_tokens": cached}}
    return usage


def _as_text(arguments: Any) -> str:
    return arguments or "" if isinstance(arguments, str | None) else json.dumps(arguments, ensure_ascii=False)
