"""Shorter channel versions. Each checkpoint lists two for every node that has run, which is most of a long thread.

A saver's version is a count of 32 digits, a dot and a random part. The count stays as it is, so the saver itself can
go on with the thread.
"""

import copy
import secrets
from typing import Any, TypeVar

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

Saver = TypeVar("Saver")

# The memory saver finds values by version, so two branches of a thread need different ones. SQLite's savers do not.
_RANDOM_BYTES = {InMemorySaver: 6, SqliteSaver: 0, AsyncSqliteSaver: 0}


def next_version(saver: Any, current: Any) -> Any:
    version = saver.get_next_version(current, None)
    if (size := _RANDOM_BYTES.get(type(saver))) is None:
        return version
    count = version.partition(".")[0]
    return f"{count}.{secrets.token_urlsafe(size)}" if size else count


def with_short_versions(saver: Saver) -> Saver:
    """A copy that shares the saver's storage. A subclass may keep state of its own, so it is left as it is."""
    if type(saver) not in _RANDOM_BYTES:
        return saver
    short = copy.copy(saver)
    vars(short)["get_next_version"] = lambda current, channel: next_version(saver, current)
    return short
