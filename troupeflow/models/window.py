"""Shortens a conversation to fit a context window. The least is lost first, and each call keeps its result."""

import re
import string
import warnings
from bisect import bisect_right
from collections.abc import Collection
from itertools import pairwise

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage

from troupeflow.models.endings import UNUSABLE

# No tokenizer fits every model. These give a little over the truth for English, Chinese and tables of figures.
_BYTES_A_TOKEN = 4
_OWN_TOKENS = (string.digits + string.punctuation).encode()
_TOKENS_A_MESSAGE = 6
_SHORTEST, _THINKING = 48, 200
_NEWEST_SHARE = 4
_NOTE = "\n[… {} characters left out to fit the context window …]\n"
_AT_LEAST_A_TOKEN = re.compile(r"[A-Za-zÀ-ɏḀ-ỿ]+|\d{1,3}|[\u3400-\u9fff]{1,2}")
_SMALLEST_WINDOW = 2048


class Repeats(dict[str, str]):
    """A tool message's `artifact`: each mention in it of a text that an earlier message holds, with that text."""


def tokens_in(text: str) -> int:
    data = text.encode(errors="replace")
    in_words = len(data.translate(None, _OWN_TOKENS))
    return len(data) - in_words + in_words // _BYTES_A_TOKEN


def size(messages: list[BaseMessage]) -> int:
    return sum(map(_size, messages))


def was_read_in_part(messages: list[BaseMessage], read: int | None) -> bool:
    """Whether a server counted fewer tokens than any tokenizer would."""
    least = sum(len(_AT_LEAST_A_TOKEN.findall(message.text)) for message in messages)
    return read is not None and least > _SMALLEST_WINDOW and read < least * 0.9


def fit(messages: list[BaseMessage], aim: int, most: int, model: str, *, task_too: bool) -> list[BaseMessage] | None:
    """Near to `aim` tokens, or `None` if it cannot be brought down to `most`. The task is cut only as a last resort."""
    shorter = shorten(messages, aim)
    if size(shorter) > most:
        shorter = shorten(messages, aim, with_first_turn=False)
    if task_too and size(shorter) > most:
        places = [place for place, message in enumerate(messages) if not isinstance(message, SystemMessage)]
        shorter = _clip(messages, places, aim)
    if size(shorter) > most:
        return None
    if shorter != messages:
        warnings.warn(f"A prompt was clipped to fit the context window of model '{model}'.", stacklevel=1)
    return shorter


def shorten(messages: list[BaseMessage], limit: int, *, with_first_turn: bool = True) -> list[BaseMessage]:
    """As near to `limit` tokens as can be had with the system prompt and the task left whole."""
    kept = _kept_whole(messages, with_first_turn)
    shorter = _shorten(messages, kept, limit)
    # What the model has yet to read must not point at a text that was cut.
    while (restored := _with_lost_repeats(messages, shorter)) != messages:
        messages, shorter = restored, _shorten(restored, kept, limit)
    return shorter


def _with_lost_repeats(messages: list[BaseMessage], shorter: list[BaseMessage]) -> list[BaseMessage]:
    restored = list(messages)
    for place, message in reversed(list(enumerate(messages))):
        if isinstance(message, AIMessage):
            break
        if isinstance(message, ToolMessage) and isinstance(message.artifact, Repeats):
            text, kept = str(message.text), Repeats()
            for mention, whole in message.artifact.items():
                if any(whole in each.text for each in shorter):
                    kept[mention] = whole
                else:
                    text = text.replace(mention, whole)
            restored[place] = message.model_copy(update={"content": text, "artifact": kept})
    return restored


def _kept_whole(messages: list[BaseMessage], with_first_turn: bool) -> set[int]:
    asks = [place for place, message in enumerate(messages) if isinstance(message, HumanMessage)]
    # What follows a tool's result or an unusable reply is our own remark, and the turn's task stands before it.
    after_results = {place + 1 for place, message in enumerate(messages) if isinstance(message, ToolMessage)}
    tasks = [place for place in asks if not (place in after_results or messages[place].text.startswith(UNUSABLE))]
    rules = (place for place, message in enumerate(messages) if isinstance(message, SystemMessage))
    return {*rules, *tasks[-1:], *asks[-1:], *(asks[:1] if with_first_turn else ())}


def _shorten(messages: list[BaseMessage], kept: set[int], limit: int) -> list[BaseMessage]:
    if size(messages) > limit:
        messages = list(map(_with_less_thinking, messages))
    results = {place for place, message in enumerate(messages) if isinstance(message, ToolMessage)}
    shorter = _clip(messages, results, limit)
    if size(shorter) > limit:
        shorter = _clip(messages, set(range(len(messages))) - kept, limit)
    return _drop_old_turns(shorter, kept, limit)


def _with_less_thinking(message: BaseMessage) -> BaseMessage:
    """It is not left out, since some providers refuse a tool call that comes back without any."""
    thinking = message.additional_kwargs.get("reasoning_content")
    if not isinstance(thinking, str) or tokens_in(thinking) <= _THINKING:
        return message
    less = {"reasoning_content": _cut_text(thinking, _THINKING)}
    return message.model_copy(update={"additional_kwargs": message.additional_kwargs | less})


def _size(message: BaseMessage) -> int:
    calls = f"{message.tool_calls or ''}{message.additional_kwargs or ''}" if isinstance(message, AIMessage) else ""
    return _TOKENS_A_MESSAGE + tokens_in(message.text) + tokens_in(calls)


def _clip(messages: list[BaseMessage], places: Collection[int], limit: int) -> list[BaseMessage]:
    """Cuts the texts at `places` to the greatest common length that fits. What the model has yet to read gets more."""
    last_reply = max((place for place, message in enumerate(messages) if isinstance(message, AIMessage)), default=-1)
    sizes = {place: tokens_in(messages[place].text) for place in places}
    shares = {place: _NEWEST_SHARE if place > last_reply else 1 for place in places}
    room = limit - size(messages) + sum(sizes.values())

    def lengths(common: int) -> dict[int, int]:
        return {place: min(sizes[place], max(common * shares[place], _SHORTEST)) for place in places}

    fitting = bisect_right(
        range(max(sizes.values(), default=0) + 1), room, key=lambda common: sum(lengths(common).values())
    )
    allowed = lengths(fitting - 1)
    return [
        _cut(message, allowed[place]) if allowed.get(place, 0) < sizes.get(place, 0) else message
        for place, message in enumerate(messages)
    ]


def _cut_text(text: str, tokens: int) -> str:
    """Keeps the start and the end, where a question or a conclusion usually is."""

    def keeping(count: int) -> str:
        return text[: count - count // 3] + _NOTE.format(len(text) - count) + text[len(text) - count // 3 :]

    counts = range(min(len(text), tokens * _BYTES_A_TOKEN))
    return keeping(bisect_right(counts, tokens, lo=1, key=lambda count: tokens_in(keeping(count))) - 1)


def _cut(message: BaseMessage, tokens: int) -> BaseMessage:
    cut = _cut_text(message.text, tokens)
    if isinstance(message.content, str):
        return message.model_copy(update={"content": cut})
    others = [block for block in message.content if isinstance(block, dict) and block.get("type") != "text"]
    return message.model_copy(update={"content": [*others, {"type": "text", "text": cut}]})


def _drop_old_turns(messages: list[BaseMessage], kept: set[int], limit: int) -> list[BaseMessage]:
    """A turn is a reply with all that answers it, so calls and results, and the order of roles, stay intact."""
    excess = size(messages) - limit
    dropped: set[int] = set()
    for start, end in pairwise(place for place, message in enumerate(messages) if isinstance(message, AIMessage)):
        if excess > 0 and kept.isdisjoint(range(start, end)):
            dropped.update(range(start, end))
            excess -= size(messages[start:end])
    return [message for place, message in enumerate(messages) if place not in dropped]
