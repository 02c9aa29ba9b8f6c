"""The tool that searches a folder of documents."""

import os
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field, PrivateAttr

from troupeflow.state.errors import UsageError
from troupeflow.state.sources import Source
from troupeflow.tools.search.index import FolderIndex
from troupeflow.tools.search.source_tool import SourceTool, answer, checked_limit, checked_query, off_loop

_DESCRIPTION = (
    "Search the user's documents by keywords. Returns the best passages, each with an id in square brackets to cite. "
    "Search for one thing at a time, in the documents' language."
)
_ADVICE = "No passage has any of these words. Try synonyms, a broader term, or the other language (English, 中文)."


class _Query(BaseModel):
    query: str = Field(description="Keywords, or a short question")


class FolderSearch(SourceTool):
    path: Path
    limit: int
    _index: FolderIndex = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        self._index = FolderIndex(self.path)

    def search(self, query: str, *, limit: int | None = None, about: str = "") -> list[Source]:
        """The best passages first. With `about`, those that name it, in their text, headings or file's path."""
        _check_folder(self.path)
        return self._index.search(checked_query(query), checked_limit(self.limit if limit is None else limit), about)

    async def asearch(self, query: str, *, limit: int | None = None, about: str = "") -> list[Source]:
        return await off_loop(self.search, query, limit=limit, about=about)

    def _run(self, query: str) -> tuple[str, list[Source]]:
        return answer(self.search(query), _ADVICE)

    async def _arun(self, query: str) -> tuple[str, list[Source]]:
        return await off_loop(self._run, query)


def search_folder(
    path: str | os.PathLike[str], *, limit: int = 5, name: str = "search_folder", description: str = _DESCRIPTION
) -> FolderSearch:
    """A tool that returns the `limit` best passages of the documents under `path`.

    It reads Markdown, text and CSV, and with the `documents` extra PDF, Word, PowerPoint, Excel and HTML.
    An agent with several folders needs a `name` and a `description` for each.
    """
    if not os.fspath(path).strip():
        raise UsageError("the folder's path is empty", "Name a folder of documents, or '.' for this one", fatal=True)
    folder = Path(os.path.expanduser(path))
    _check_folder(folder)
    return FolderSearch(
        name=name, description=description, args_schema=_Query, path=folder.resolve(), limit=checked_limit(limit)
    )


def _check_folder(folder: Path) -> None:
    if os.path.isfile(folder):
        raise UsageError(f"{str(folder)!r} is a file, not a folder", "Name the folder that holds it", fatal=True)
    if not os.path.isdir(folder):
        where = "" if folder.is_absolute() else f" in {Path.cwd()}"
        raise UsageError(f"there is no folder {str(folder)!r}{where}", "Name a folder of documents", fatal=True)
    if not os.access(folder, os.R_OK | os.X_OK):
        raise UsageError(f"the folder {str(folder)!r} cannot be read", "Check its permissions", fatal=True)
