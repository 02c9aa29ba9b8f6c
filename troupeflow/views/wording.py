"""Statuses, times, tokens and values in the same few words in every view."""

import json
import re
from html import escape
from typing import Any

from troupeflow.state.usage import Usage
from troupeflow.state.values import Prose, encode, plain
from troupeflow.views.language import is_english, say

MARKS = {
    "ready": "○",
    "pending": "○",
    "skipped": "–",
    "running": "▶",
    "paused": "‖",
    "waiting": "?",
    "done": "✓",
    "inherited": "↳",
    "edited": "✎",
    "failed": "✗",
    "cancelled": "■",
    "undone": "↶",
    "replaced": "⊘",
}
_STATUS_WORDS = {"pending": "not started", "skipped": "not run", "waiting": "needs an answer"}
# Control characters, bidirectional overrides, and what XML or UTF-8 cannot hold.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """`text` with each control character, except line ends and tabs, spelled out as in `\\x1b`."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def markup_text(text: str) -> str:
    """`text` for an element or a quoted attribute of HTML or SVG."""
    return escape(printable(text))


def status_words(status: str) -> str:
    return say(_STATUS_WORDS.get(status, status))


def counted(number: int, noun: str) -> str:
    return f"{number:,} {say(noun)}" + ("s" if number != 1 and is_english() else "")


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def dollars(cost: float) -> str:
    return "<$0.0001" if 0 < cost < 0.0001 else f"${cost:,.4f}" if 0 < cost < 1 else f"${cost:,.2f}"


def token_words(usage: Usage | None) -> str:
    if not usage or not usage.calls:
        return ""
    return say("tokens unknown") if usage.tokens is None else counted(usage.tokens, "token")


def usage_words(usage: Usage) -> str:
    if not usage.calls:
        return say("no model calls")
    return dotted(counted(usage.calls, "model call"), token_words(usage), dollars(usage.cost) if usage.cost else "")


def dotted(*parts: str) -> str:
    return " · ".join(filter(None, parts))


def value_text(value: Any) -> str:
    """Text as it is, and anything else as indented JSON."""
    return value if isinstance(value, str) else json.dumps(plain(encode(value)), ensure_ascii=False, indent=2)


def output_text(value: Any) -> str:
    """Like `value_text`, for a value that is only read, and so need not be JSON to be edited."""
    return str(value) if isinstance(value, Prose) else value_text(value)


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}\n… and {counted(len(text) - limit, 'more character')}"
