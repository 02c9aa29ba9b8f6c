"""From a `checkpointer` argument to its store. A process has one store for each place while anything uses it."""

import asyncio
import os
import re
import threading
import weakref
from pathlib import Path
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver

from troupeflow.journal.background import running_loop
from troupeflow.journal.sqlite import SqliteStore
from troupeflow.journal.store import Store
from troupeflow.state.errors import RunNotFound, UsageError, missing_extra
from troupeflow.state.secrets import redact, redact_address
from troupeflow.state.text import shorten

Checkpointer = str | os.PathLike[str] | BaseCheckpointSaver[Any] | Store | None

# PostgreSQL's other form of address. Taken for a path, it would become a local file, with the password in its name.
_KEYWORD_ADDRESS = re.compile(r"(host|dbname|user|port|password|sslmode) ?= ?\S* +\w+ ?=")
_stores: "weakref.WeakValueDictionary[object, Store]" = weakref.WeakValueDictionary()
_opening = threading.Lock()


def open_store(checkpointer: Checkpointer, *, create: bool = True) -> Store:
    if isinstance(checkpointer, Store):
        return checkpointer
    place = _place(checkpointer)
    key = id(place) if isinstance(place, BaseCheckpointSaver) else place
    if isinstance(place, Path) and not create and not place.exists():
        raise RunNotFound(f"there are no stored runs: {place} does not exist", "Check the checkpointer's path.")
    with _opening:
        store = _stores.get(key)
        if store is None or (isinstance(store, SqliteStore) and not store.is_current()):
            store = _stores[key] = _new_store(place)
        return store


async def aopen_store(checkpointer: Checkpointer, *, create: bool = True) -> Store:
    if isinstance(checkpointer, Store):
        return checkpointer
    return await asyncio.to_thread(open_store, checkpointer, create=create)


def refuse_blocked_saver(checkpointer: Checkpointer) -> None:
    """An async checkpointer does its work on its own loop, so blocking that loop to wait for it never ends."""
    saver = checkpointer.given if isinstance(checkpointer, Store) else checkpointer
    loop = running_loop()
    if loop is not None and getattr(saver, "loop", None) is loop:
        raise UsageError(
            f"{type(saver).__name__} needs the event loop that this call would block",
            "Await the method's twin, such as `await flow.arun(…)`, or pass a path or a URL.",
        )


def _place(checkpointer: object) -> str | Path | BaseCheckpointSaver[Any]:
    if isinstance(checkpointer, BaseCheckpointSaver):
        return checkpointer
    if isinstance(checkpointer, str) and checkpointer.startswith(("postgresql://", "postgres://")):
        return checkpointer
    if isinstance(checkpointer, str | os.PathLike):
        path = os.fspath(checkpointer)
        if path.strip() and path != ":memory:" and "://" not in path and not _KEYWORD_ADDRESS.match(path):
            return Path(path).expanduser().resolve()
    shown = repr(redact_address(checkpointer)) if isinstance(checkpointer, str) else redact(repr(checkpointer))
    raise UsageError(
        f"checkpointer={shorten(shown, 200)} is not a place where runs are stored",
        "Give a SQLite file's path, a postgresql:// URL or a LangGraph checkpointer.",
    )


def _new_store(place: str | Path | BaseCheckpointSaver[Any]) -> Store:
    if isinstance(place, Path):
        return SqliteStore(place)
    if isinstance(place, BaseCheckpointSaver):
        return Store(place, f"the {type(place).__name__}")
    try:
        from troupeflow.journal.postgres import PostgresStore
    except ImportError:
        raise missing_extra("postgres", "a postgresql:// checkpointer") from None
    return PostgresStore(place)


def _in_forked_child() -> None:
    global _opening
    _opening = threading.Lock()  # The thread that held it is not here to release it.


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_in_forked_child)
