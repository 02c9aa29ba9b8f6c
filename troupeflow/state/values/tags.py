"""The stored form of a value, and what can be done with it while no class is loaded.

A model is `{"$model", "$module", "data", "$exact"}`. `data` is its own JSON, which prompts and pages show. `$exact`
says how to make the instance again without validating it (see `typed.shapes`); format 1 lacks it, and is validated.
Any other value that JSON would turn into a text, a list or a dict is `{"$exact", "data"}`.
"""

from typing import Any

from troupeflow.state.text import dumps

MODEL, MODULE, PAIRS, EXACT = "$model", "$module", "$pairs", "$exact"

# SQLite and PostgreSQL hold 1 GB in a row, and LangGraph's serializer stops at 255 levels.
LARGEST, DEEPEST = 200_000_000, 200


def plain(data: Any) -> Any:
    """`encode`'s data without its tags, for prompts, pages and other programs."""
    if isinstance(data, list):
        return [plain(item) for item in data]
    if not isinstance(data, dict):
        return data
    if MODEL in data:
        return plain(data["fields"]) if "fields" in data else data["data"]
    if EXACT in data:
        return plain(data["data"]) if "container" in data[EXACT] else data["data"]
    if PAIRS in data:
        pairs = ((plain(key), plain(item)) for key, item in data[PAIRS])
        return {key if isinstance(key, str) else dumps(key): item for key, item in pairs}
    return {key: plain(item) for key, item in data.items()}


def pinned(data: Any) -> Any:
    """`encode`'s data, such that each part is decoded as what it was, whatever the annotation."""
    if isinstance(data, list):
        return [pinned(item) for item in data]
    if not isinstance(data, dict) or MODEL in data:
        return data
    if EXACT not in data:
        return {key: pinned(item) for key, item in data.items()}
    inner = pinned(data["data"]) if "container" in data[EXACT] else data["data"]
    return {"data": inner, EXACT: data[EXACT] | {"pinned": True}}


def items_in(data: Any) -> list[Any] | None:
    """The encoded items of a list, a tuple or a set."""
    data = data["data"] if isinstance(data, dict) and "container" in data.get(EXACT, ()) else data
    return data if isinstance(data, list) else None


def within_limits(data: Any) -> Any:
    """`encode`'s data as it is. Raises `ValueError` if it is larger or deeper than every store can hold."""
    level, size = [data], 0
    for _ in range(DEEPEST + 1):
        size += sum(len(item) if type(item) is str else 1 for item in level)
        if size > LARGEST:
            raise ValueError(f"it has over {LARGEST:,} characters, so keep it in a file and pass the path")
        holders = (item.values() if type(item) is dict else item for item in level if type(item) in (dict, list))
        if not (level := [item for holder in holders for item in holder]):
            return data
    raise ValueError(f"it is nested over {DEEPEST} levels deep")
