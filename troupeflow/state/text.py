"""Text in the forms that stores, sockets and messages need."""

import json
import re

_SURROGATE = re.compile("[\ud800-\udfff]")

dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


def well_formed(text: str) -> str:
    """`text` without lone surrogates, which no store, socket or terminal accepts."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def shorten(text: str, limit: int) -> str:
    """One line of at most `limit` characters."""
    line = " ".join(text[: limit * 4].split())
    return line if len(line) <= limit and len(text) <= limit * 4 else line[: limit - 1] + "…"
