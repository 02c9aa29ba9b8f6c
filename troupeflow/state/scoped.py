import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")


@contextlib.contextmanager
def scoped(variable: ContextVar[T], value: T) -> Iterator[None]:
    """Sets a context variable for a block, as `with variable.set(value)` does from Python 3.14."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)
