"""A SQLite file that several processes share.

A table says which process took each run last, and that one's lock files say whether it still has the run.
"""

import contextlib
import json
import os
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from filelock import FileLock
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.sqlite import SqliteSaver

from troupeflow.journal.indexed import IndexedStore
from troupeflow.journal.lock_files import Owner, is_held
from troupeflow.journal.serializers import NAMES_CODE, PlainReader, TypedSerializer
from troupeflow.journal.store import THREAD_PREFIX
from troupeflow.state.errors import StoreError

T = TypeVar("T")

_BUSY_SECONDS = 30
_files: "weakref.WeakSet[SqliteStore]" = weakref.WeakSet()
_opening = threading.RLock()
_during_fork = contextlib.ExitStack()


class SqliteStore(IndexedStore):
    remedy = "Name a SQLite file or a new one, in a folder that can be written to, on a disk with room."
    placeholder = "?"
    given: SqliteSaver

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._path = path
        self._locks = path.with_name(path.name + "-locks")
        self._in_use = threading.RLock()
        self._is_connected = True
        with _opening:
            super().__init__(self.attempt(self._open), self.name)
            _files.add(self)

    def _begin_in_this_process(self) -> None:
        super()._begin_in_this_process()
        self._owner: Owner | None = None

    def is_current(self) -> bool:
        """False once the file was deleted or replaced, as happens between a notebook's cells."""
        try:
            return os.path.samestat(self._path.stat(), self._file)
        except FileNotFoundError:
            return False

    @property
    def saver(self) -> SqliteSaver:
        self._refuse_if_gone()
        if not self._is_connected:
            self.given.conn, self._is_connected = self._connect(), True
        return self.given

    def _refuse_if_gone(self) -> None:
        # SQLite would go on writing to a file that has no name.
        if not self.is_current():
            cause = f"{self.name} was deleted or replaced while it was in use"
            raise StoreError(cause, "Load the run from the file where it now is, or start it again.", fatal=True)

    def _open(self) -> SqliteSaver:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if self._path.exists() and self._path.stat().st_size == 1:  # SQLite takes this for empty, and overwrites it.
            raise sqlite3.DatabaseError("file is not a database")
        saver = SqliteSaver(self._connect(), serde=TypedSerializer())
        weakref.finalize(self, lambda: saver.conn.close())
        self._locks.mkdir(exist_ok=True)
        # Turning a new file to WAL fails at once if another process is doing so, whatever the busy time-out.
        with FileLock(self._locks / "setup", timeout=_BUSY_SECONDS):
            saver.setup()
            leases = "CREATE TABLE IF NOT EXISTS troupeflow_leases (run_id TEXT PRIMARY KEY, owner TEXT NOT NULL)"
            saver.conn.execute(leases)
            # Without them a file that is full can still be read, only more slowly.
            with contextlib.suppress(sqlite3.OperationalError), saver.conn:
                saver.conn.executescript(";".join(["BEGIN", *self._indexes().values()]))
        self._file = self._path.stat()
        return saver

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, timeout=_BUSY_SECONDS, check_same_thread=False)
        try:
            connection.execute("PRAGMA schema_version")  # Refuses what is no database, before anything is written.
            connection.execute("PRAGMA synchronous = NORMAL")
        except sqlite3.Error:
            connection.close()
            raise
        return connection

    def _perform(self, action: Callable[[], T]) -> T:
        with self._in_use:
            try:
                return action()
            finally:
                if self._is_connected:
                    self.given.conn.rollback()  # What a failed write left open would lock the others out.

    def _field(self, name: str) -> str:
        # A damaged row must not stop the index from being made.
        return f"CASE WHEN json_valid(CAST(metadata AS TEXT)) THEN json_extract(CAST(metadata AS TEXT), '$.{name}') END"

    def _select(self, clauses: str, values: list[str]) -> list[tuple[str, str, Any, Any]]:
        query = f"SELECT thread_id, checkpoint_id, type, checkpoint, metadata FROM checkpoints {clauses}"
        reader, rows = PlainReader(self.given.serde), []
        for thread, cursor, kind, checkpoint, metadata in self.saver.conn.execute(query, values).fetchall():
            try:
                rows.append((thread, cursor, reader.loads_typed((kind, checkpoint)), json.loads(metadata)))
                if reader.found_object:
                    raise ValueError(NAMES_CODE)
            except (ValueError, TypeError) as error:
                raise self.damaged(thread.removeprefix(THREAD_PREFIX), error) from error
        return rows

    def _put(self, run_id: str, namespace: str, checkpoint_id: str, metadata: dict[str, Any]) -> None:
        with self._writing(run_id):
            super()._put(run_id, namespace, checkpoint_id, metadata)

    def _put_batch(self, run_id: str, page: RunnableConfig, row: str, batch: str | bytes) -> None:
        with self._writing(run_id):
            super()._put_batch(run_id, page, row, batch)

    @contextlib.contextmanager
    def _writing(self, run_id: str) -> Iterator[None]:
        if run_id in self.drivers and not (self._owner and self._owner.holds(run_id)):
            self._refuse_if_gone()
            cause = f"{self._locks} was deleted, so another process may have taken run '{run_id}'"
            raise StoreError(cause, "Load the run again to see where it stands.", fatal=True)
        yield
        self._refuse_if_gone()

    def shrink(self) -> None:
        self.saver.conn.execute("VACUUM")
        self.saver.conn.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def _lock(self, run_id: str, force: bool) -> bool:
        connection = self.saver.conn
        if self._owner is None or not self._owner.is_intact():
            self._owner = Owner(self._locks)
        try:
            with connection:
                connection.execute("BEGIN IMMEDIATE")
                if self._locked_elsewhere(run_id):
                    return False
                self._owner.hold(run_id)
                connection.execute("INSERT OR REPLACE INTO troupeflow_leases VALUES (?, ?)", (run_id, self._owner.id))
        except BaseException:
            self._owner.let_go(run_id)
            raise
        return True

    def _unlock(self, run_id: str) -> None:
        assert self._owner is not None
        self._owner.let_go(run_id)
        # The rest only tidies up, so it waits for nobody.
        with contextlib.suppress(sqlite3.OperationalError, StoreError):
            connection = self.saver.conn
            connection.execute("PRAGMA busy_timeout = 0")
            try:
                with connection:
                    query = "DELETE FROM troupeflow_leases WHERE run_id = ? AND owner = ?"
                    connection.execute(query, (run_id, self._owner.id))
                if not self.drivers:  # Fold the write-ahead log in, so that the file alone holds the run.
                    connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            finally:
                connection.execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")

    def _locked_elsewhere(self, run_id: str) -> bool:
        found = self.saver.conn.execute("SELECT owner FROM troupeflow_leases WHERE run_id = ?", (run_id,)).fetchall()
        if not found or (self._owner and found[0][0] == self._owner.id):
            return False
        return is_held(self._locks, found[0][0], run_id)


def _close_for_fork() -> None:
    """A child that inherits a connection believes that it has the parent's locks on the file, and can corrupt it."""
    _opening.acquire()
    _during_fork.callback(_opening.release)
    for store in list(_files):
        _during_fork.enter_context(store._in_use)
        store.given.conn.close()
        store._is_connected = False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_close_for_fork, after_in_parent=_during_fork.close, after_in_child=_during_fork.close)
