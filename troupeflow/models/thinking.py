"""Takes a reasoning model's inline `<think>` text out of its reply."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

OPEN, CLOSE = "<think>", "</think>"
# Gemini's tag. A prompt may ask for it too, and it is then part of the answer.
_THOUGHT = "<thought>"
_LEADING = re.compile(r"(?:\s*<(think|thought)>.*?(?:</\1>|\Z))+", re.DOTALL)
# Some chat templates put the opening tag in the prompt. A tag in quotes or in a sentence is only talked about.
_LONE_CLOSE = re.compile(
    r"""(?<![\w,:][ ]) (?<![(（]) </think> (?! `(?!``) | ["'”」,)，。] | \.(?:\s|\Z) | [ ][a-z] )
        (?! (?<=[一-鿿]</think>) [一-鿿] )
    | </think> (?=\n\n)""",
    re.VERBOSE,
)


def content_without_thinking(content: str | list[Any], prompt: Sequence[BaseMessage]) -> str | list[Any]:
    """Blocks other than text stay, since providers want their signed thinking blocks back."""
    if isinstance(content, str):
        return content if _is_asked_for(content, prompt) else _without_thinking(content)
    return [
        block | {"text": content_without_thinking(block["text"], prompt)}
        if isinstance(block, dict) and block.get("type") == "text"
        else block
        for block in content
    ]


def _is_asked_for(text: str, prompt: Sequence[BaseMessage]) -> bool:
    asked = (message.text for message in prompt if message.type in ("system", "human"))
    return text.lstrip().startswith(_THOUGHT) and any(_THOUGHT in words for words in asked)


def is_commentary(part: Any) -> bool:
    """What a model of the Responses API says while it works. It goes back to the provider, but is no answer."""
    return isinstance(part, dict) and (part | part.get("extras", {})).get("phase") == "commentary"


def answer_in(reply: AIMessage) -> AIMessage:
    if isinstance(reply.content, str):
        return reply
    return reply.model_copy(update={"content": [part for part in reply.content if not is_commentary(part)]})


def thinks_untagged(text: str) -> bool:
    return CLOSE in text and OPEN not in text and _without_thinking(text) != text


def _without_thinking(text: str) -> str:
    if thought := _LEADING.match(text):
        return text[thought.end() :].lstrip()
    if CLOSE in text and (end := _LONE_CLOSE.search(text)) and OPEN not in text[: end.start()] and not _is_json(text):
        return text[end.end() :].lstrip()
    return text


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


class AnswerTokens:
    """Passes on a stream's tokens, less any leading think text."""

    def __init__(self, on_token: Callable[[str], None], prompt: Sequence[BaseMessage], *, thinking: bool) -> None:
        self._on_token = on_token
        self._held = ""
        self._prompt = prompt
        self._closing = CLOSE if thinking else ""
        self._thought = False
        self.started = False

    def add(self, token: str) -> None:
        if self.started:
            if token:
                self._on_token(token)
            return
        self._held += token
        while True:
            if self._closing:
                _, closed, rest = self._held.partition(self._closing)
                if not closed:
                    self._held = self._held[-len(self._closing) :]
                    return
                self._held, self._closing, self._thought = rest, "", True
            start = self._held.lstrip()
            if not start.startswith((OPEN, _THOUGHT)) or _is_asked_for(start, self._prompt):
                break
            tag, _, self._held = start[1:].partition(">")
            self._closing = f"</{tag}>"
        if not (OPEN.startswith(start) or _THOUGHT.startswith(start)):
            self.started = True
            self._on_token(start if self._thought else self._held)

    def finish(self, answer: str) -> None:
        """A cached reply, or one from a model that cannot stream, comes as one token."""
        if answer and not self.started:
            self._on_token(answer)
