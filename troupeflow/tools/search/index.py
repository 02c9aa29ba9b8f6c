"""A folder's full-text index, kept in the user's cache and brought up to date before each search."""

import hashlib
import logging
import os
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from filelock import FileLock
from platformdirs import user_cache_path

from troupeflow.state.errors import UsageError
from troupeflow.state.sources import Source
from troupeflow.state.text import shorten, well_formed
from troupeflow.tools.documents.listing import documents
from troupeflow.tools.documents.passages import HEADING_SEPARATOR, passages
from troupeflow.tools.documents.readers import read_blocks
from troupeflow.tools.documents.terms import terms

T = TypeVar("T")

MAX_FILE_BYTES = 50_000_000
# Raise it when files are read, cut or tokenised differently, so that kept indexes are rebuilt.
_FORMAT = 15
# A file's passages have consecutive ids. `name` is its path and its title, and says whose manual a passage is from.
_SCHEMA = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp TEXT) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY, path BLOB, source_id, location, title, page, text);
    CREATE INDEX IF NOT EXISTS passages_by_path ON passages (path);
    CREATE VIRTUAL TABLE IF NOT EXISTS terms USING fts5 (name, heading, body, tokenize = ascii);
"""
_log = logging.getLogger("troupeflow")


class FolderIndex:
    def __init__(self, root: Path) -> None:
        self.root = root
        cache = Path(os.environ.get("TROUPEFLOW_CACHE") or user_cache_path("troupeflow")).expanduser().absolute()
        self._file = cache / "indexes" / f"{hashlib.sha256(bytes(root)).hexdigest()[:20]}-{_FORMAT}.sqlite"
        self._lock = threading.Lock()
        self._fresh_as_of = float("-inf")
        # Not stored: the next start, perhaps with the missing extra or permission, tries them again.
        self._unreadable: set[tuple[str, str]] = set()
        self._warned: set[tuple[str, str]] = set()

    def read(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """What `work` makes of the index, once that is up to date. A damaged index is rebuilt."""
        asked = time.monotonic()
        try:
            # The index holds the documents' text, so it is private even if the cache is not.
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._lock, FileLock(self._file.with_suffix(".lock")):
                try:
                    return self._read_fresh(work, asked)
                except sqlite3.DatabaseError as error:
                    if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                        raise
                for damaged in self._file.parent.glob(self._file.name + "*"):
                    damaged.unlink()
                return self._read_fresh(work, float("inf"))
        except (OSError, sqlite3.Error) as error:
            raise UsageError(
                f"the search index cannot be kept in {self._file.parent}: {error}",
                "Set TROUPEFLOW_CACHE to a folder that you can write to",
                fatal=True,
            ) from error

    def _read_fresh(self, work: Callable[[sqlite3.Connection], T], asked: float) -> T:
        with closing(sqlite3.connect(self._file)) as db:
            # Searches that waited together share one look at the folder.
            if asked >= self._fresh_as_of:
                started = time.monotonic()
                self._refresh(db)
                self._fresh_as_of = started
            return work(db)

    def _refresh(self, db: sqlite3.Connection) -> None:
        db.executescript(_SCHEMA)
        known: dict[bytes, str] = dict(db.execute("SELECT path, stamp FROM files"))
        saved = time.monotonic()
        for path, status in documents(self.root, self._warn):
            key = os.fsencode(path)
            # The change time catches an edit that keeps the size and restores the modification time.
            stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
            old = known.pop(key, None)
            if old == stamp or (path, stamp) in self._unreadable:
                continue
            if old:
                _forget(db, key)
            try:
                found = self._passages(path, status.st_size)
            except Exception as error:  # Each format's parser has exceptions of its own.
                self._unreadable.add((path, stamp))
                self._warn(path, str(error) or type(error).__name__)
                continue
            _remember(db, key, stamp, found)
            # An interrupted first start keeps what it has read.
            if time.monotonic() - saved > 2:
                db.commit()
                saved = time.monotonic()
        for key in known:
            _forget(db, key)
        db.commit()

    def _passages(self, path: str, size: int) -> list[Source]:
        if size > MAX_FILE_BYTES:
            raise ValueError(f"it is over {MAX_FILE_BYTES // 1_000_000} MB; split it")
        return list(passages(well_formed(path), read_blocks(self.root / path)))

    def _warn(self, path: str, reason: str) -> None:
        if (path, reason) not in self._warned:
            self._warned.add((path, reason))
            printable = "".join(filter(str.isprintable, shorten(reason, 200)))
            _log.warning("%r is not searched: %s", path, printable)


def _remember(db: sqlite3.Connection, key: bytes, stamp: str, found: list[Source]) -> None:
    db.execute("INSERT INTO files VALUES (?, ?)", (key, stamp))
    title = found[0].title.partition(HEADING_SEPARATOR)[0] if found else ""
    for passage in found:
        row = (key, passage.id, passage.location, passage.title, passage.page, passage.text)
        number = db.execute("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, ?, ?)", row).lastrowid
        place = passage.location.rpartition(".")[0]
        columns = (" ".join(terms(text)) for text in (f"{place} {title}", f"{place} {passage.title}", passage.text))
        db.execute("INSERT INTO terms (rowid, name, heading, body) VALUES (?, ?, ?, ?)", (number, *columns))


def _forget(db: sqlite3.Connection, key: bytes) -> None:
    db.execute("DELETE FROM terms WHERE rowid IN (SELECT id FROM passages WHERE path = ?)", (key,))
    db.execute("DELETE FROM passages WHERE path = ?", (key,))
    db.execute("DELETE FROM files WHERE path = ?", (key,))


def sources(db: sqlite3.Connection, where: str, *values: object) -> list[Source]:
    """The passages that meet an SQL condition, in the order of their documents."""
    rows = db.execute(f"SELECT location, title, page, text FROM passages WHERE {where} ORDER BY location, id", values)
    return [Source(location=location, title=title, page=page, text=text) for location, title, page, text in rows]
