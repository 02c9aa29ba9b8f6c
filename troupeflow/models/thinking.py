"""Takes a reasoning model's inline think text out of its reply."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage

from troupeflow.models.tool_names import quotes_an_earlier_call

OPEN, CLOSE = "<think>", "</think>"
_SEED, _FINAL = "think_never_used_51bce0c785ca2f68081bfa7d91973934", "final<|message|>"
# Each family of models has its own tags. A server that does not know them leaves them in the reply.
_NAMES = ("think", "thought", "thinking", "reasoning", "seed:think", "mm:think", _SEED)
_CLOSING = {f"<{name}>": f"</{name}>" for name in _NAMES} | {"[THINK]": "[/THINK]", "◁think▷": "◁/think▷"}
_CLOSING |= {"<|channel>": "<channel|>"}  # Gemma's.
# gpt-oss's, of which a server may have removed the first.
_CLOSING |= {"<|channel|>": _FINAL, "<|start|>assistant<|channel|>": _FINAL, "final <|constrain|>": "<|message|>"}
# LiteLLM puts this in place of an empty text, and models copy it.
_CLOSING |= {"[System: Empty message content sanitised to satisfy protocol": "]"}
_CONSTRAINT = re.compile(r" ?<\|constrain\|>\w*(?=<\|message\|>)")
_LONGEST_TAG = 64
_OPENING = re.compile(rf"\s*({'|'.join(map(re.escape, _CLOSING))})")
_ANY_CLOSE = re.compile(r"</(?:mm:|seed:)?think(?:_never_used_\w+)?>|<channel\|>")
# Some chat templates put the opening tag in the prompt. A tag in quotes, a sentence or a table is only talked about.
_LONE_CLOSE = re.compile(
    r"""(?<![-*\w,:][ ]) (?<![(（]) (?! (?<=\|) </think> \| )
        (?: </think> | <channel\|> ) (?! (?<=\s\*\*</think>) \*\* )
        (?! `(?!``) | ["'”」,)，。] | \.(?:\s|\Z) | [ ][a-z] | [ ]+\| )
        (?! (?<=[一-鿿]</think>) [一-鿿] )
    | </think> (?=\n\n)""",
    re.VERBOSE,
)
# Few servers leave these in, so they count only where thinking ends: at the start, or straight after a sentence.
_RARE_CLOSE = re.compile(
    r"(?:\A|(?<=[.!?。！？])|(?<=[.!?。！？]\n))</(?:(?:mm|seed):think|think_never_used_\w+)>"
    r"(?=\n*[^\s.,:，。：]|\s*\Z)"
)
_FENCED = re.compile(r"```(?:(?!</think>\n\n).)*?```", re.DOTALL)
# What is left of gpt-oss's tags when a server drops the special tokens.
_BARE_OPEN, _BARE_CLOSE = re.compile(r"\s*analysis[^\W_]"), re.compile(r"""(?<![ `"'])assistantfinal(?=\S)""")
# GLM puts its answer in a box. Around only a part of a text, the tags may be what the text is about.
_BOX = "<|begin_of_box|>"
_BOXED = re.compile(r"\s*<\|begin_of_box\|>(?! )((?:(?!_of_box\|>).)+)<\|end_of_box\|>\s*", re.DOTALL)
_ABOUT_MARKERS = re.compile(
    r"(special|closing|think(ing)?|reasoning) (tag|token|marker)|(特殊|结束|思考) ?(标签|标记|token)", re.I
)
# In a reply's `additional_kwargs`: that its thinking ends with a tool call, where servers do not look for one.
CALL_IN_THINKING = "call_in_thinking"
_CALL_STARTS = re.compile(r"<\|?tool_call[> ]|<tool_use|<function=|invoke name=|call.begin")
_CALL_ENDS = re.compile(
    r"(</[\w:｜]*(tool_calls?|tool_use|function(_calls)?|invoke)|<tool_call\||<[|｜]tool.call\w*.end[|｜])>"
    r"\s*(</[\w:]*think\w*>\s*)?\Z"
)


def content_without_thinking(content: str | list[Any], prompt: Sequence[BaseMessage]) -> str | list[Any]:
    """Blocks other than text stay, since providers want their signed thinking blocks back."""
    if isinstance(content, str):
        return _without_box(_without_thinking(content, prompt), prompt)
    return [
        block | {"text": content_without_thinking(block["text"], prompt)}
        if isinstance(block, dict) and block.get("type") == "text"
        else block
        for block in content
    ]


def thinking_ends_with_a_call(reply: AIMessage, answer: str, prompt: Sequence[BaseMessage]) -> bool:
    """A call that more thinking follows was only considered, and one that has run is only recalled."""
    parts = [part for part in reply.content if isinstance(part, dict)] if isinstance(reply.content, list) else []
    thoughts = [part.get("thinking") or part.get("reasoning") for part in parts]
    thoughts += [reply.additional_kwargs.get("reasoning_content"), reply.text.removesuffix(answer)]
    endings = (it for it in thoughts if isinstance(it, str) and _CALL_ENDS.search(it.rstrip()[-200:]))
    return any(not quotes_an_earlier_call(_CALL_STARTS.split(it)[-1], prompt) for it in endings)


def is_commentary(part: Any) -> bool:
    """What a model of the Responses API says while it works. It goes back to the provider, but is no answer."""
    return isinstance(part, dict) and (part | part.get("extras", {})).get("phase") == "commentary"


def answer_in(reply: AIMessage) -> AIMessage:
    if isinstance(reply.content, str):
        return reply
    return reply.model_copy(update={"content": [part for part in reply.content if not is_commentary(part)]})


def lone_closing_tag(text: str, prompt: Sequence[BaseMessage]) -> re.Match[str] | None:
    """The tag that ends think text which no tag has opened."""
    if _BARE_OPEN.match(text) and (bare := _BARE_CLOSE.search(text)) and not _is_the_topic(bare[0], prompt):
        return bare
    if not _ANY_CLOSE.search(text):
        return None
    # A tag in a block of code is the answer's. So is one that the prompt speaks of, unless a line ends with it.
    prose, asked = _FENCED.sub(lambda code: "#" * len(code[0]), text), _asked(prompt)
    end = next(
        (it for it in _LONE_CLOSE.finditer(prose) if it[0] not in asked or text.startswith("\n", it.end())), None
    )
    if not end and (rare := _RARE_CLOSE.search(prose)) and not _is_the_topic(rare[0], prompt):
        end = rare
    is_opened = end and any(tag in text[: end.start()] for tag, closing in _CLOSING.items() if closing == end[0])
    return None if not end or is_opened or _is_json(text) else end


def _past_thinking(text: str, prompt: Sequence[BaseMessage], closing: str = "") -> tuple[str, str]:
    """What follows the think text at the start. If that is not over: its last characters, and the tag that ends it."""
    while True:
        if closing:
            _, closed, rest = (_CONSTRAINT.sub("", text) if closing == _FINAL else text).partition(closing)
            if not closed:
                return text[-_LONGEST_TAG:], closing
            text = rest.lstrip()
        tag = _OPENING.match(text)
        if not tag or _is_asked_for(tag[1], prompt):
            return text, ""
        text, closing = text[tag.end() :], _CLOSING[tag[1]]


def _asked(prompt: Sequence[BaseMessage]) -> str:
    return "\n".join(message.text for message in prompt if message.type in ("system", "human"))


def _is_the_topic(marker: str, prompt: Sequence[BaseMessage]) -> bool:
    """A tool's result may quote it too."""
    return bool(_ABOUT_MARKERS.search(_asked(prompt))) or any(it.type != "ai" and marker in it.text for it in prompt)


def _is_asked_for(tag: str, prompt: Sequence[BaseMessage]) -> bool:
    """The text in such a tag is part of the answer."""
    asked = _asked(prompt)
    in_words = tag.strip("<>") in asked.lower() and re.search(r"\btags?\b|\bxml\b|标签", asked, re.I)
    return tag != OPEN and bool(tag in asked or in_words)


def _without_thinking(text: str, prompt: Sequence[BaseMessage]) -> str:
    if _OPENING.match(text):
        rest, closing = _past_thinking(text, prompt)
        return "" if closing else rest
    return text[end.end() :].lstrip() if (end := lone_closing_tag(text, prompt)) else text


def _without_box(text: str, prompt: Sequence[BaseMessage]) -> str:
    return boxed[1] if (boxed := _BOXED.fullmatch(text)) and not _is_the_topic("of_box", prompt) else text


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True


class AnswerTokens:
    """Passes on a stream's tokens, less any leading think text. With `closing`, the stream starts inside such text."""

    def __init__(self, on_token: Callable[[str], None], prompt: Sequence[BaseMessage], closing: str) -> None:
        self._on_token = on_token
        self._held = ""
        self._prompt = prompt
        self._closing = closing
        self._thought = False
        self.started = False

    def add(self, token: str) -> None:
        if self.started:
            if token:
                self._on_token(token)
            return
        held = self._held + token
        self._held, self._closing = _past_thinking(held, self._prompt, self._closing)
        self._thought |= self._held != held
        start = self._held.lstrip()
        # Only its end shows whether an answer is all in a box.
        if not (self._closing or start.startswith(_BOX) or any(tag.startswith(start) for tag in (*_CLOSING, _BOX))):
            self.started = True
            self._on_token(start if self._thought else self._held)

    def finish(self, answer: str) -> None:
        """A cached reply, or one from a model that cannot stream, comes as one token."""
        if answer and not self.started:
            self._on_token(answer)
