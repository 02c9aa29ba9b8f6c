"""Passages' embeddings, kept in the index so that each text is embedded once."""

import hashlib
from collections.abc import Callable
from functools import cached_property
from sqlite3 import Connection

import numpy as np
from langchain_core.embeddings import Embeddings
from numpy.typing import NDArray

from troupeflow.state.errors import UsageError
from troupeflow.state.secrets import redact
from troupeflow.state.text import shorten
from troupeflow.tools.documents.passages import pieces
from troupeflow.tools.errors import SearchUnavailable

Vector = NDArray[np.float32]

# Some services take no more in one request.
_BATCH = 10
# Small models read only the first hundred words of a text, so a passage is embedded in pieces.
_PIECE_WIDTH = 450
_PROBE = "A sentence by which one model of embeddings is told from another."
_SCHEMA = """
    CREATE TABLE IF NOT EXISTS models (id INTEGER PRIMARY KEY, name, probe);
    CREATE TABLE IF NOT EXISTS vectors (model, digest, vector, PRIMARY KEY (model, digest));
"""


class Vectors:
    def __init__(self, embeddings: Embeddings | str) -> None:
        self._embeddings = _named(embeddings) if isinstance(embeddings, str) else embeddings
        if not (hasattr(self._embeddings, "embed_documents") and hasattr(self._embeddings, "embed_query")):
            remedy = "Give a LangChain Embeddings, or a name such as 'openai:text-embedding-3-small'"
            raise UsageError(f"embeddings= cannot be a {type(embeddings).__name__}", remedy, fatal=True)
        named = getattr(self._embeddings, "model", None) or getattr(self._embeddings, "model_name", None)
        self.name = f"{type(self._embeddings).__name__} {named if isinstance(named, str) else ''}".strip()
        self._loaded: tuple[object, list[int], Vector] | None = None
        self._size = 0

    def of_query(self, query: str) -> Vector:
        [vector] = self._asked(lambda texts: [self._embeddings.embed_query(*texts)], [query])
        return vector

    def nearness(self, db: Connection, query: Vector) -> dict[int, float]:
        """For each passage, from 1 for the nearest to 0 for an average one, since models' cosines differ in range."""
        files = hashlib.sha256(repr(db.execute("SELECT * FROM files").fetchall()).encode()).digest()
        state = files, db.execute("SELECT path, min(id) FROM passages GROUP BY path").fetchall()
        if self._loaded is None or self._loaded[0] != state:
            self._loaded = state, *self._load(db)
        _, ids, matrix = self._loaded
        if not ids:
            return {}
        cosines = matrix @ query
        above = cosines - cosines.mean()
        nearest: dict[int, float] = {}
        for at, near in zip(ids, (above / max(above.max(), 1e-6)).tolist(), strict=True):
            nearest[at] = max(near, nearest.get(at, near))
        return nearest

    def _load(self, db: Connection) -> tuple[list[int], Vector]:
        db.executescript(_SCHEMA)
        model = self._model(db)
        passages = db.execute("SELECT id, title || char(10) || text FROM passages ORDER BY location, id").fetchall()
        rows = [(at, piece) for at, text in passages for piece in pieces(text, _PIECE_WIDTH)]
        digests = [hashlib.sha256(text.encode()).digest()[:16] for _, text in rows]
        texts = {digest: text.strip() for digest, (_, text) in zip(digests, rows, strict=True)}
        kept: dict[bytes, bytes] = dict(db.execute("SELECT digest, vector FROM vectors WHERE model = ?", [model]))
        db.executemany("DELETE FROM vectors WHERE digest = ?", [[digest] for digest in kept.keys() - texts.keys()])
        missing = [digest for digest in texts if digest not in kept]
        for start in range(0, len(missing), _BATCH):
            batch = missing[start : start + _BATCH]
            vectors = self._asked(self._embeddings.embed_documents, [texts[digest] for digest in batch])
            kept |= {digest: vector.tobytes() for digest, vector in zip(batch, vectors, strict=True)}
            db.executemany("INSERT INTO vectors VALUES (?, ?, ?)", [(model, each, kept[each]) for each in batch])
            # What was paid for outlives an interruption.
            db.commit()
        db.commit()
        return [at for at, _ in rows], np.array([np.frombuffer(kept[digest], np.float32) for digest in digests])

    def _model(self, db: Connection) -> int:
        """An `Embeddings` need not say which model it is, so it is known by its answer to one sentence."""
        for number, stored in db.execute("SELECT id, probe FROM models WHERE name = ?", [self.name]).fetchall():
            probe = np.frombuffer(stored, np.float32)
            if probe.shape == self._probe.shape and np.linalg.norm(probe - self._probe) < 0.05:
                return int(number)
        return db.execute("INSERT INTO models VALUES (NULL, ?, ?)", (self.name, self._probe.tobytes())).lastrowid or 0

    @cached_property
    def _probe(self) -> Vector:
        return self.of_query(_PROBE)

    def _asked(self, embed: Callable[[list[str]], list[list[float]]], texts: list[str]) -> list[Vector]:
        """Each of length 1. They are checked, since a faulty one that is kept would spoil every later search."""
        try:
            vectors = [np.array(each, np.float32) for each in embed(texts)]
            self._size = self._size or next((len(each) for each in vectors), 0)
            are_whole = all(each.shape == (self._size,) and np.isfinite(each).all() for each in vectors)
            if len(vectors) != len(texts) or not (self._size and are_whole):
                raise ValueError("their reply does not have one whole vector of numbers for each text")
            return [each / np.float32(np.linalg.norm(each) or 1) for each in vectors]
        except Exception as error:  # Each provider has exceptions of its own.
            cause = f"the embeddings ({self.name}) failed: {shorten(redact(str(error)), 300)}"
            raise SearchUnavailable(cause, "Check their name, key and address, or search without them") from error


def _named(name: str) -> Embeddings:
    from langchain.embeddings import init_embeddings

    # By default it downloads a tokenizer and sends tokens, which other servers of OpenAI's protocol refuse.
    as_text = {"check_embedding_ctx_length": False} if name.startswith("openai:") else {}
    try:
        return init_embeddings(name, provider=None, **as_text)
    except Exception as error:  # A wrong name, a missing package or a missing key.
        cause = f"the embeddings {name!r} cannot be used: {shorten(' '.join(redact(str(error)).split()), 300)}"
        raise UsageError(cause, "Name them as in 'openai:text-embedding-3-small'", fatal=True) from error
