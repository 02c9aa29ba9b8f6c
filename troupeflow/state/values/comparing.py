"""Whether two stored values count as the same."""

import hashlib
import re
from collections.abc import Iterable
from typing import Any

from troupeflow.state.text import dumps
from troupeflow.state.values.tags import EXACT, MODEL

_MODULE_TAG = re.compile(r'"\$module":"[^"]*"')


def fingerprint(data: Any, *, typed: bool = False) -> str:
    """The same for values that format 1 stored alike and lost nothing of. No secret bears on it.

    `typed` also tells a date from its text, a tuple from a list, and one hidden default from another.
    """
    return _short_hash(fingerprinted_text(data, typed=typed))


def fingerprint_of_list(texts: Iterable[str]) -> str:
    """The same as `fingerprint` of a list, from each item's `fingerprinted_text`."""
    return _short_hash(f"[{','.join(texts)}]")


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:20]


def fingerprinted_text(data: Any, *, typed: bool = False) -> str:
    text = dumps(data)
    if f'"{EXACT}":' in text:
        text = dumps(comparable(data, typed))
    # A script's module is `__main__` in one process and its file's name in the next.
    return _MODULE_TAG.sub("", text)


def has_tuple(data: Any) -> bool:
    return '"tuple"' in dumps(data)


def same_json(first: Any, second: Any) -> bool:
    """Whether two stored values are alike, though one may be of format 1."""
    return bool(comparable(first) == comparable(second))


def comparable(data: Any, typed: bool = False) -> Any:
    if isinstance(data, list | tuple):
        return [comparable(item, typed) for item in data]
    if not isinstance(data, dict):
        return data
    exact = data.get(EXACT)
    if not isinstance(exact, dict) or "data" not in data:
        return data if MODEL in data and "data" in data else {key: comparable(it, typed) for key, it in data.items()}
    if MODEL in data:
        shown = {key: item for key, item in data.items() if key != EXACT}
    else:
        shown = comparable(data["data"], typed) if "container" in exact else data["data"]
    more = [exact["unseen"]] if "unseen" in exact else []
    if typed:
        named = [[each["name"], each["fields"]] for each in exact.get("classes", [exact.get("class")]) if each]
        scalar = exact["shape"][1] if exact.get("shape", [None])[0] == "scalar" else None
        more += [exact.get("container"), exact.get("defaults"), scalar, named]
    return {EXACT: more, "data": shown} if more else shown
