"""The tool that searches a folder of documents."""

import os
from collections.abc import Callable, Iterable
from pathlib import Path
from sqlite3 import Connection
from typing import Any, TypeVar

from langchain_core.embeddings import Embeddings
from pydantic import BaseModel, Field, PrivateAttr

from troupeflow.state.errors import UsageError
from troupeflow.state.sources import Source
from troupeflow.state.text import well_formed
from troupeflow.tools.documents.listing import content_checksum, documents
from troupeflow.tools.search.index import FolderIndex, sources
from troupeflow.tools.search.overview import overview, start_of
from troupeflow.tools.search.ranking import best_passages, holds, passages_naming, rarities
from troupeflow.tools.search.source_tool import SourceTool, answer, checked_limit, checked_query, off_loop

T = TypeVar("T")

_DESCRIPTION = (
    "Search the user's documents by keywords. Returns the best passages, each with an id in square brackets to cite. "
    "Search for one thing at a time, in the documents' language."
)
_ADVICE = "No passage{} has any of these words. Try synonyms, a broader term, or the other language (English, 中文). {}"
_NEIGHBOURS, _SHORTEST_ID = 2, 7


class _Query(BaseModel):
    query: str = Field(description="Keywords, or a short question")
    path: str | None = Field(None, description="Search only this subfolder or file")
    around: str | None = Field(None, description="A passage's id: read what is before and after it, not search")


class FolderSearch(SourceTool):
    path: Path
    limit: int
    vectors: Any = None
    _index: FolderIndex = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        self._index = FolderIndex(self.path)

    def fingerprint_parts(self) -> Any:
        """Its settings and what the documents hold, wherever the folder is."""
        embeddings = self.vectors and self.vectors.name
        return (self.name, self.description, self.limit, embeddings, content_checksum(self.path))

    def search(self, query: str, *, limit: int | None = None, about: str = "", path: str = "") -> list[Source]:
        """The best passages first.

        With `about`, only those that name it in their text, headings or path. With `path`, only those under it.
        """
        query, most = checked_query(query), checked_limit(self.limit if limit is None else limit)
        vectors, within = self.vectors, self._inside(path)
        meaning = vectors.of_query(query) if vectors and query else None

        def best(db: Connection) -> list[Source]:
            nearness = None if vectors is None or meaning is None else vectors.nearness(db, meaning)
            return best_passages(db, query, most, about=about, path=within, nearness=nearness)

        return self._read(best)

    async def asearch(self, query: str, *, limit: int | None = None, about: str = "", path: str = "") -> list[Source]:
        return await off_loop(self.search, query, limit=limit, about=about, path=path)

    def around(self, passage_id: str) -> list[Source]:
        """The passage with this id, with the two before it and the two after it in its document."""
        near = """id IN (SELECT near.id FROM (SELECT id, path FROM passages WHERE instr(source_id, ?) = 1 LIMIT 1) AS it
            JOIN passages AS near ON near.path = it.path AND abs(near.id - it.id) <= ?)"""
        start = well_formed(passage_id).strip("[] ")  # Models cut ids short.
        return self._read(lambda db: sources(db, near, start, _NEIGHBOURS)) if len(start) >= _SHORTEST_ID else []

    def overview(self) -> str:
        """What the folder holds, in a sentence: its top folders and files, with their counts and languages."""

        def described(db: Connection) -> str:
            def sample(path: str) -> str:
                texts = db.execute("SELECT text FROM passages WHERE path = ? LIMIT 8", [paths[path]])
                return " ".join(text for (text,) in texts)

            paths = dict(db.execute("SELECT location, path FROM passages GROUP BY path"))
            return overview(paths, sample)

        return self._read(described)

    async def aoverview(self) -> str:
        return await off_loop(self.overview)

    def naming(self, name: str) -> list[Source]:
        """Every passage with the words of `name` in its text, headings or path, in the documents' order."""
        return self._read(lambda db: passages_naming(db, name))

    def rarities(self, terms: Iterable[str]) -> dict[str, float]:
        """How much each term says in this folder: 0 if all passages have it, and 1 or more if none has."""
        return self._read(lambda db: rarities(db, terms))

    def _run(self, query: str, path: str | None = None, around: str | None = None) -> tuple[str, list[Source]]:
        if around and (found := self.around(around)):
            return answer(found, "")
        found = self.search(query, path=path or "")
        if not found and path and not self._read(lambda db: holds(db, self._inside(path))):
            return answer([], f"Nothing was searched, since there is no subfolder or file {path!r}. {self.overview()}")
        return answer(found, "" if found else _ADVICE.format(f" under {path!r}" if path else "", self.overview()))

    async def _arun(self, query: str, path: str | None = None, around: str | None = None) -> tuple[str, list[Source]]:
        return await off_loop(self._run, query, path, around)

    def _read(self, work: Callable[[Connection], T]) -> T:
        _check_folder(self.path)
        return self._index.read(work)

    def _inside(self, path: str) -> str:
        """`path` as the index has it. It only filters the index, so it can reach nothing outside."""
        parts = well_formed(os.fspath(path)).strip().replace("\\", "/").removeprefix(self.path.as_posix()).split("/")
        return "/".join(part for part in parts if part not in ("", ".", "*", "**"))


def search_folder(
    path: str | os.PathLike[str],
    *,
    embeddings: Embeddings | str | None = None,
    limit: int = 5,
    name: str = "search_folder",
    description: str = _DESCRIPTION,
) -> FolderSearch:
    """A tool that returns the `limit` best passages of the documents under `path`.

    It reads Markdown, reStructuredText, text, CSV and HTML, and with the `documents` extra PDF and Office files.
    With `embeddings`, a LangChain `Embeddings` or a name for `init_embeddings`, it matches meanings as well as words.
    An agent with several folders needs a `name` and a `description` for each.
    """
    if not os.fspath(path).strip():
        raise UsageError("the folder's path is empty", "Name a folder of documents, or '.' for this one", fatal=True)
    _check_folder(folder := Path(os.path.expanduser(path)))
    folder, limit = folder.resolve(), checked_limit(limit)
    if description == _DESCRIPTION:
        paths = (each for each, _ in documents(folder, skipped=lambda path, reason: None))
        description += " " + overview(paths, lambda each: start_of(folder / each))
    vectors = None
    if embeddings is not None:
        # NumPy is slow to import.
        from troupeflow.tools.search.vectors import Vectors

        vectors = Vectors(embeddings)
    return FolderSearch(
        name=name, description=description, args_schema=_Query, path=folder, limit=limit, vectors=vectors
    )


def _check_folder(folder: Path) -> None:
    if os.path.isfile(folder):
        raise UsageError(f"{str(folder)!r} is a file, not a folder", "Name the folder that holds it", fatal=True)
    if not os.path.isdir(folder):
        where = "" if folder.is_absolute() else f" in {Path.cwd()}"
        raise UsageError(f"there is no folder {str(folder)!r}{where}", "Name a folder of documents", fatal=True)
    if not os.access(folder, os.R_OK | os.X_OK):
        raise UsageError(f"the folder {str(folder)!r} cannot be read", "Check its permissions", fatal=True)
