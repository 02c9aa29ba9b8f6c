"""A PostgreSQL database that several machines share.

A lease is an advisory lock, held by the connection that also writes the journal. A driver that loses its connection
gets the lease back only if the journal still ends as it left it.

A frozen driver keeps its locks. To take one run from it, the run's count of takeovers is raised: the lock's key depends
on that count, and each write holds only if the count is still the writer's.
"""

import contextlib
import hashlib
import os
import re
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any, TypeVar, cast

import psycopg
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.postgres import PostgresSaver
from psycopg.conninfo import conninfo_to_dict
from psycopg.rows import dict_row
from psycopg.types.json import Jsonb

from troupeflow.journal.indexed import IndexedStore
from troupeflow.journal.serializers import TypedSerializer
from troupeflow.journal.store import THREAD_PREFIX, anchor
from troupeflow.state.errors import StoreError
from troupeflow.state.secrets import redact_address, remember_secret

T = TypeVar("T")
Connection = psycopg.Connection[dict[str, Any]]

_CONNECTION_DEFAULTS = {"connect_timeout": 10, "application_name": "troupeflow"}
# The server takes a moment to notice that a killed process's socket has closed.
_GRACE_SECONDS = 0.25
_SETUP_SECONDS = 60
# libpq misreads such a password, and then quotes pieces of it that `redact` cannot know.
_UNESCAPED = re.compile(r"%(?![0-9a-f]{2})|://(?:(?!\?\w+=).)*[/@ ](?:(?!\?\w+=).)*@", re.I)
# What libpq refuses after a password in the query may be the rest of that password.
_AFTER_PASSWORD = re.compile(r"password=.*[& ]", re.I | re.S)
# libpq quotes a malformed URL, or a piece of it, which may hold the password. A misspelt option is worth showing.
_QUOTED_URL = re.compile(r'(?<!invalid URI query parameter): ".*', re.S)
_LOCKS = """
    FROM pg_locks WHERE locktype = 'advisory' AND granted AND objsubid = 1 AND pid <> pg_backend_pid()
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""
_HOLDERS = f"{_LOCKS} AND (classid::bigint << 32) | objid::bigint = %s"
_TAKEOVERS = "SELECT coalesce((SELECT takeovers FROM troupeflow_takeovers WHERE run_id = %s), 0)"
_TAKE_OVER = """
    INSERT INTO troupeflow_takeovers VALUES (%s, 1)
    ON CONFLICT (run_id) DO UPDATE SET takeovers = troupeflow_takeovers.takeovers + 1
"""
# As the saver's own two statements, but for the condition. A batch that is there already counts as written.
_PUT = f"""
    INSERT INTO checkpoints (thread_id, checkpoint_ns, checkpoint_id, checkpoint, metadata)
    SELECT %s, %s, %s, %s, %s WHERE ({_TAKEOVERS}) = %s
    ON CONFLICT (thread_id, checkpoint_ns, checkpoint_id)
    DO UPDATE SET checkpoint = EXCLUDED.checkpoint, metadata = EXCLUDED.metadata
"""
_PUT_BATCH = f"""
    INSERT INTO checkpoint_writes (thread_id, checkpoint_ns, checkpoint_id, task_id, idx, channel, type, blob)
    SELECT %s, %s, %s, %s, 0, 'records', %s, %s WHERE ({_TAKEOVERS}) = %s
    ON CONFLICT (thread_id, checkpoint_ns, checkpoint_id, task_id, idx)
    DO UPDATE SET type = EXCLUDED.type WHERE checkpoint_writes.blob = EXCLUDED.blob
"""
_connections: "weakref.WeakSet[Connection]" = weakref.WeakSet()


class PostgresStore(IndexedStore):
    remedy = "Check the URL, and that the server is up, has room and lets this user create and write tables."
    placeholder = "%s"
    given: PostgresSaver

    def __init__(self, url: str) -> None:
        self.name = redact_address(url)
        self._url = url
        self._seats: dict[str, int] = {}
        """The runs that this connection has locked, each with its count of takeovers."""
        self._lost_seats: dict[str, int] = {}
        """Those that went with an earlier connection."""
        self._last_batches: dict[str, tuple[int, list[int]]] = {}
        """The number and hash of the batch that each run's present driver saw last, then that of one under way."""
        try:
            saver = PostgresSaver(self.attempt(self._connect), serde=TypedSerializer())
        except StoreError as error:
            is_malformed = isinstance(error.__cause__, psycopg.ProgrammingError)
            if _UNESCAPED.search(url) or (is_malformed and _AFTER_PASSWORD.search(url)):
                remedy = (
                    "In its user name and password, write % as %25, / as %2F, @ as %40, & as %26 and a space as %20."
                )
                cause = "cannot connect with the PostgreSQL URL as it is written"
                raise StoreError(cause, remedy, fatal=True) from None
            if is_malformed:
                raise StoreError(_QUOTED_URL.sub("", error.cause), error.remedy, fatal=True) from None
            raise
        weakref.finalize(self, lambda: saver.conn.close())
        super().__init__(saver, self.name)
        self.attempt(self._set_up)

    @property
    def saver(self) -> PostgresSaver:
        if self.given.conn.closed:
            self._lost_seats |= self._seats
            self._seats.clear()
            self.given.lock = threading.Lock()  # In a forked child, the old one may be held for ever.
            self.given.conn = self._connect()
        return self.given

    @property
    def _connection(self) -> Connection:
        return cast(Connection, self.saver.conn)

    def _perform(self, action: Callable[[], T]) -> T:
        was_open = not self.given.conn.closed
        try:
            return action()
        except psycopg.OperationalError:
            if not (was_open and self.given.conn.closed):
                raise
        return action()

    def _connect(self) -> Connection:
        settings: dict[str, Any] = _CONNECTION_DEFAULTS | conninfo_to_dict(self._url)
        remember_secret(settings.get("password", ""))
        connection = psycopg.connect(autocommit=True, row_factory=dict_row, **settings)
        _connections.add(connection)
        # Until the table is analysed, the planner would fetch and sort every head to list the newest few.
        connection.execute("SET enable_bitmapscan = off")
        # The connection holds a run's lock, and is idle during a long step. Servers before 14 have no such setting.
        connection.execute("SELECT set_config(name, '0', false) FROM pg_settings WHERE name = 'idle_session_timeout'")
        return connection

    def _set_up(self) -> None:
        # Polled, since the saver's CREATE INDEX CONCURRENTLY would wait for a statement that is waiting for the lock.
        if not self._try_lock(key := _key("setup"), _SETUP_SECONDS):
            raise TimeoutError("another process is still creating the tables")
        try:
            self.saver.setup()
            table = "troupeflow_takeovers (run_id TEXT PRIMARY KEY, takeovers INTEGER NOT NULL)"
            self._connection.execute(f"CREATE TABLE IF NOT EXISTS {table}")
            indexes = self._indexes()
            # Asked first, since even a statement that makes nothing would wait for every writer.
            if self._ask("SELECT bool_or(to_regclass(name) IS NULL) FROM unnest(%s::text[]) name", list(indexes)):
                # Only the table's owner may make them. Without them, listing is only slower.
                with contextlib.suppress(psycopg.errors.InsufficientPrivilege):
                    self._connection.execute(";".join(indexes.values()))
        except psycopg.errors.InsufficientPrivilege:  # Even CREATE TABLE IF NOT EXISTS needs the right to create.
            if not self._has_tables():
                raise
        finally:
            self._ask("SELECT pg_advisory_unlock(%s)", key)

    def _has_tables(self) -> bool:
        """Ours is made last. The saver's own must also be as new as the installed saver needs."""
        if self._ask("SELECT to_regclass('troupeflow_takeovers') IS NULL"):
            return False
        return bool(self._ask("SELECT max(v) >= %s FROM checkpoint_migrations", len(self.given.MIGRATIONS) - 1))

    def _field(self, name: str) -> str:
        return f"metadata ->> '{name}'"

    def _select(self, clauses: str, values: list[str]) -> list[tuple[str, str, Any, Any]]:
        query = f"SELECT thread_id, checkpoint_id, checkpoint, metadata FROM checkpoints {clauses}"
        return [tuple(row.values()) for row in self._connection.execute(query, values)]

    def _put(self, run_id: str, namespace: str, checkpoint_id: str, metadata: dict[str, Any]) -> None:
        place = [THREAD_PREFIX + run_id, namespace, checkpoint_id]
        self._write(run_id, _PUT, [*place, Jsonb(anchor(checkpoint_id)), Jsonb(metadata)])

    def _put_batch(self, run_id: str, page: RunnableConfig, row: str, batch: str | bytes) -> None:
        place = [page["configurable"][name] for name in ("thread_id", "checkpoint_ns", "checkpoint_id")]
        self._write(run_id, _PUT_BATCH, [*place, row, *self.given.serde.dumps_typed(batch)])

    def read(self, run_id: str, start: int) -> list[str]:
        """A new driver learns here how the journal ends. So until then, it may take a lost lease again unchecked."""
        if not start or run_id not in self.drivers or run_id in self._last_batches:
            return super().read(run_id, start)
        if self._connection and (seat := self._lost_seats.pop(run_id, None)) is not None:
            self._seats |= {run_id: seat} if self._try_lock(_run_key(run_id, seat), _GRACE_SECONDS) else {}
        if (batches := super().read(run_id, start - 1)) and run_id in self._seats:
            self._last_batches[run_id] = start + len(batches) - 2, [hash(batches[-1])]
        return batches[1:]

    def write(self, run_id: str, number: int, batch: str | bytes) -> None:
        if run_id in self._last_batches:  # The connection may break after the server has stored it.
            self._last_batches[run_id][1].append(hash(batch))
        try:
            super().write(run_id, number, batch)
        except BaseException:
            # `_perform` must not get to write it again: the journal would pack it anew, with a wrong checksum.
            self._last_batches.pop(run_id, None)
            raise
        if run_id in self.drivers:
            self._last_batches[run_id] = number, [hash(batch)]

    def _write(self, run_id: str, statement: str, values: list[Any]) -> None:
        try:
            self._write_seated(run_id, statement, values)
        except psycopg.OperationalError:
            if not (self.given.conn.closed and run_id in self._last_batches):
                raise
            self._write_seated(run_id, statement, values)

    def _write_seated(self, run_id: str, statement: str, values: list[Any]) -> None:
        connection = self._connection
        self._regain(run_id)
        seat = self._seats.get(run_id) if run_id in self.drivers else self._ask(_TAKEOVERS, run_id)
        if seat is None or not connection.execute(statement, [*values, run_id, seat]).rowcount:
            raise StoreError(
                f"the connection that held run '{run_id}' was lost, or another process took the run over",
                "Load the run again to see where it stands.",
                fatal=True,
            )

    def keep_seats(self) -> None:
        """Without it, a lost connection shows only at the next write, and until then the runs look abandoned."""
        if self.drivers:
            self._ask("SELECT 1")
            for run_id in list(self._lost_seats):
                self._regain(run_id)

    def _regain(self, run_id: str) -> None:
        seat, last = self._lost_seats.pop(run_id, None), self._last_batches.get(run_id)
        if seat is None or last is None or run_id not in self.drivers:
            return
        if self._try_lock(_run_key(run_id, seat), _GRACE_SECONDS):
            self._seats[run_id], is_ours = seat, False
            try:
                is_ours = list(map(hash, self.read(run_id, last[0]))) in (last[1][:1], last[1])
            finally:
                if not is_ours:
                    self._unlock(run_id)

    def shrink(self) -> None:
        # FULL stops every reader and writer until it ends. Without it, the room is only free for new runs.
        full = "" if self._ask(f"SELECT count(*) {_LOCKS}") else "FULL, "
        self._connection.execute(f"VACUUM ({full}ANALYZE, SKIP_LOCKED) checkpoints, checkpoint_writes")

    def _lock(self, run_id: str, force: bool) -> bool:
        if force and self._locked_elsewhere(run_id):
            self._unseat(run_id)
        seat = self._ask(_TAKEOVERS, run_id)
        if not self._try_lock(_run_key(run_id, seat), _GRACE_SECONDS):
            return False
        self._forget(run_id)  # In a forked child, what is known of it is the parent's.
        self._seats[run_id] = seat
        return True

    def _unseat(self, run_id: str) -> None:
        if self.existing_head(run_id).format == 1:  # Its driver is a release whose writes have no condition.
            self._ask(f"SELECT count(pg_terminate_backend(pid, 5000)) {_HOLDERS}", _run_key(run_id, 0))
        self._connection.execute(_TAKE_OVER, [run_id])

    def _unlock(self, run_id: str) -> None:
        self._forget(run_id)
        seat = self._seats.pop(run_id, None)
        if seat is not None and not self.given.conn.closed:
            with contextlib.suppress(psycopg.OperationalError):  # A lost connection has let go already.
                self._ask("SELECT pg_advisory_unlock(%s)", _run_key(run_id, seat))

    def _forget(self, run_id: str) -> None:
        self._lost_seats.pop(run_id, None)
        self._last_batches.pop(run_id, None)

    def _locked_elsewhere(self, run_id: str) -> bool:
        return bool(self._ask(f"SELECT count(*) {_HOLDERS}", _run_key(run_id, self._ask(_TAKEOVERS, run_id))))

    def _try_lock(self, key: int, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while not self._ask("SELECT pg_try_advisory_lock(%s)", key):
            if time.monotonic() > deadline:
                return False
            time.sleep(0.02)
        return True

    def _ask(self, query: str, *values: Any) -> Any:
        (row,) = self._connection.execute(query, values).fetchall()
        return next(iter(row.values()))


def _run_key(run_id: str, takeovers: int) -> int:
    return _key(f"run:{run_id}\n{takeovers}" if takeovers else f"run:{run_id}")


def _key(name: str) -> int:
    return int.from_bytes(hashlib.sha256(f"troupeflow:{name}".encode()).digest()[:8]) >> 1


def _drop_inherited_connections() -> None:
    """Left open, a child's copy of the socket keeps a dead parent's locks. Closed as usual, it ends the session."""
    for connection in _connections:
        if not connection.closed:
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), connection.fileno())
            connection.close()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_drop_inherited_connections)
