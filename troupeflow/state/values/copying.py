"""Copies of data that code may change in place. They are many times faster than `deepcopy`."""

from collections.abc import Callable
from typing import Any

_SCALARS = frozenset((str, int, float, bool, bytes, type(None)))


def copied(value: Any, other: Callable[[Any], Any]) -> Any:
    """Goes through plain dicts, lists and tuples. `other` copies any other object that they hold."""
    if (kind := type(value)) is dict:
        own = value.copy()
        for key, item in value.items():
            if type(item) not in _SCALARS:
                own[key] = copied(item, other)
        return own
    if kind is list or kind is tuple:
        is_flat = _SCALARS.issuperset(map(type, value))
        return kind(value if is_flat else [copied(item, other) for item in value])
    return value if kind in _SCALARS else other(value)
