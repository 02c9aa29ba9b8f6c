"""An iterator does its work only when it is read, so one that a tool gives is read inside the call."""

import functools
import inspect
import io
import itertools
from collections.abc import Callable, Iterator
from typing import Any

from troupeflow.state.errors import StepError

_MOST_ITEMS = 1_000_000


class _Items(list[Any]):
    """What an iterator gave."""


def collecting_yields(fn: Callable[..., Any]) -> Callable[..., Any]:
    """A generator function as one that returns a list. Any other stays as it is."""

    def as_list(*args: Any, **keywords: Any) -> list[Any]:
        return list(fn(*args, **keywords))

    async def as_awaited_list(*args: Any, **keywords: Any) -> list[Any]:
        return [item async for item in fn(*args, **keywords)]

    if inspect.isasyncgenfunction(fn):
        return functools.wraps(fn)(as_awaited_list)
    return functools.wraps(fn)(as_list) if inspect.isgeneratorfunction(fn) else fn


def reading_iterators(fn: Callable[..., Any]) -> Callable[..., Any]:
    """In the function's own thread, since SQLite lets no other read a cursor."""

    def call(**keywords: Any) -> Any:
        return _each(_read, fn(**keywords))

    async def awaited_call(**keywords: Any) -> Any:
        return _each(_read, await fn(**keywords))

    return awaited_call if inspect.iscoroutinefunction(fn) else call


def unread(value: Any) -> Any:
    """With its iterators again, whose items are stored in another form than those of a list."""
    return _each(lambda part: iter(part) if isinstance(part, _Items) else part, value)


def _each(change: Callable[[Any], Any], value: Any) -> Any:
    return {key: change(item) for key, item in value.items()} if type(value) is dict else change(value)


def _read(value: Any) -> Any:
    if not (isinstance(value, Iterator) and _is_for_reading(value)):
        return value
    if len(items := _Items(itertools.islice(value, _MOST_ITEMS + 1))) > _MOST_ITEMS:
        raise StepError(f"it returned an iterator of over {_MOST_ITEMS:,} items")
    return items


def _is_for_reading(value: Any) -> bool:
    """To read a written file or the cursor of an INSERT may raise, and a call that worked would seem to fail."""
    if isinstance(value, io.IOBase):
        return isinstance(value, io.TextIOBase) and not value.closed and value.readable()
    return getattr(value, "returns_rows", True) and getattr(value, "description", ()) is not None
