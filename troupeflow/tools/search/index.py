"""A folder's full-text index, kept in the user's cache and brought up to date before each search."""

import hashlib
import logging
import os
import sqlite3
import threading
import time
from contextlib import closing
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from troupeflow.state.errors import UsageError
from troupeflow.state.sources import Source
from troupeflow.state.values import shorten, well_formed
from troupeflow.tools.documents.listing import documents
from troupeflow.tools.documents.passages import passages
from troupeflow.tools.documents.readers import READERS
from troupeflow.tools.documents.terms import keywords, terms, without_filler

MAX_FILE_BYTES = 50_000_000
_MAX_TERMS = 200
# Raise it when files are read, cut or tokenised differently, so that kept indexes are rebuilt.
_FORMAT = 1
_SCHEMA = """
    PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp TEXT) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY, path BLOB, location, title, page, text);
    CREATE INDEX IF NOT EXISTS passages_by_path ON passages (path);
    CREATE VIRTUAL TABLE IF NOT EXISTS terms USING fts5 (heading, body, tokenize = ascii);
"""
# Ties go by place, not by when a file was indexed, so that a kept index and a new one agree.
_SEARCH = """
    SELECT location, title, page, text FROM terms JOIN passages ON passages.id = terms.rowid
    WHERE terms MATCH ? ORDER BY bm25(terms, 2, 1), location, id LIMIT ?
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

    def search(self, query: str, limit: int, about: str = "") -> list[Source]:
        asked = time.monotonic()
        try:
            # The index holds the documents' text, so it is private even if the cache is not.
            self._file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with self._lock, FileLock(self._file.with_suffix(".lock")):
                try:
                    return self._search(_expression(query, about), limit, asked)
                except sqlite3.DatabaseError as error:
                    if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                        raise
                for damaged in self._file.parent.glob(self._file.name + "*"):
                    damaged.unlink()
                return self._search(_expression(query, about), limit, float("inf"))
        except (OSError, sqlite3.Error) as error:
            raise UsageError(
                f"the search index cannot be kept in {self._file.parent}: {error}",
                "Set TROUPEFLOW_CACHE to a folder that you can write to",
                fatal=True,
            ) from error

    def _search(self, expression: str, limit: int, asked: float) -> list[Source]:
        with closing(sqlite3.connect(self._file)) as db:
            # Searches that waited together share one look at the folder.
            if asked >= self._fresh_as_of:
                started = time.monotonic()
                self._refresh(db)
                self._fresh_as_of = started
            rows = db.execute(_SEARCH, (expression, limit * 4)).fetchall() if expression else []
        # Copies of a file would fill the list with one passage.
        distinct: dict[tuple[str, str], Source] = {}
        for location, title, page, text in rows:
            key = (title or Path(location).stem, text)
            distinct.setdefault(key, Source(location=location, title=title, page=page, text=text))
        return list(distinct.values())[:limit]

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
                found = self._read(path, status.st_size)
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

    def _read(self, path: str, size: int) -> list[Source]:
        if size > MAX_FILE_BYTES:
            raise ValueError(f"it is over {MAX_FILE_BYTES // 1_000_000} MB; split it")
        file = self.root / path
        return list(passages(well_formed(path), READERS[file.suffix.lower()](file.read_bytes())))

    def _warn(self, path: str, reason: str) -> None:
        if (path, reason) not in self._warned:
            self._warned.add((path, reason))
            printable = "".join(filter(str.isprintable, shorten(reason, 200)))
            _log.warning("%r is not searched: %s", path, printable)


def _remember(db: sqlite3.Connection, key: bytes, stamp: str, found: list[Source]) -> None:
    db.execute("INSERT INTO files VALUES (?, ?)", (key, stamp))
    for passage in found:
        row = (key, passage.location, passage.title, passage.page, passage.text)
        number = db.execute("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, ?)", row).lastrowid
        heading = " ".join(terms(f"{passage.location.rpartition('.')[0]} {passage.title}"))
        body = " ".join(terms(passage.text))
        db.execute("INSERT INTO terms (rowid, heading, body) VALUES (?, ?, ?)", (number, heading, body))


def _forget(db: sqlite3.Connection, key: bytes) -> None:
    db.execute("DELETE FROM terms WHERE rowid IN (SELECT id FROM passages WHERE path = ?)", (key,))
    db.execute("DELETE FROM passages WHERE path = ?", (key,))
    db.execute("DELETE FROM files WHERE path = ?", (key,))


def _expression(query: str, about: str) -> str:
    """A hit has a keyword of `query`, or all those of `about`. Single characters only rank it."""

    def joined(operator: str, found: list[str]) -> str:
        # Terms hold only letters and digits, so the quotes keep each one from being read as FTS5 syntax.
        return "(" + f" {operator} ".join(f'"{term}"' for term in found[:_MAX_TERMS]) + ")"

    needed = keywords(about) or keywords(query)
    if not needed:
        return ""
    ranking = list(dict.fromkeys([*needed, *terms(without_filler(query))]))
    return f"{joined('AND' if about else 'OR', needed)} AND {joined('OR', ranking)}"
