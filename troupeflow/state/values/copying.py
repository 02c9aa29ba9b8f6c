"""Copies of data that code may change in place. They are many times faster than `deepcopy`."""

import copy
from collections.abc import Callable
from typing import Any

from pydantic import BaseModel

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


def deep_copy(value: Any) -> Any:
    try:
        return copied(value, _deep_copy_of_object)
    except RecursionError:  # It holds itself.
        return copy.deepcopy(value)


def _deep_copy_of_object(value: Any) -> Any:
    is_plain_model = isinstance(value, BaseModel) and type(value).__deepcopy__ is BaseModel.__deepcopy__
    if not is_plain_model or value.__pydantic_extra__ or value.__pydantic_private__:
        return copy.deepcopy(value)
    vars(own := copy.copy(value)).update(copied(vars(value), _deep_copy_of_object))
    return own
