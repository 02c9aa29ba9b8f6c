"""The tool that searches with a LangChain retriever."""

from collections.abc import Sequence
from typing import Any

from langchain_core.documents import Document
from langchain_core.runnables import Runnable
from pydantic import BaseModel, Field

from troupeflow.state.errors import UsageError
from troupeflow.state.secrets import without_keys
from troupeflow.state.sources import Source
from troupeflow.state.text import shorten, well_formed
from troupeflow.tools.search.source_tool import SourceTool, answer, checked_limit, checked_query

_DESCRIPTION = "Search the user's documents. Returns the best passages, each with an id in square brackets to cite."
_ADVICE = "No passage was found. Try other words, or a broader question."


class _Query(BaseModel):
    query: str = Field(description="Keywords, or a short question")


class RetrieverSearch(SourceTool):
    retriever: Any
    limit: int | None = None

    def search(self, query: str, *, limit: int | None = None) -> list[Source]:
        """The retriever's documents as sources, in its order."""
        return self._sources(self.retriever.invoke(checked_query(query)), limit)

    async def asearch(self, query: str, *, limit: int | None = None) -> list[Source]:
        return self._sources(await self.retriever.ainvoke(checked_query(query)), limit)

    async def aoverview(self) -> str:
        """A retriever cannot list what it holds, so this is the description that it was given, if any."""
        return "" if self.description == _DESCRIPTION else self.description

    def _run(self, query: str) -> tuple[str, list[Source]]:
        return answer(self.search(query), _ADVICE)

    async def _arun(self, query: str) -> tuple[str, list[Source]]:
        return answer(await self.asearch(query), _ADVICE)

    def _sources(self, found: Sequence[Document], limit: int | None) -> list[Source]:
        if not isinstance(found, list | tuple) or not all(isinstance(each, Document) for each in found):
            cause = f"the retriever of {self.name!r} gave {shorten(repr(found), 80)}, not a list of Documents"
            raise UsageError(cause, "Give search_with a LangChain retriever", fatal=True)
        distinct = dict.fromkeys(_source(each, self.name) for each in found if each.page_content.strip())
        return list(distinct)[: self.limit if limit is None else checked_limit(limit)]


def search_with(
    retriever: Runnable[str, list[Document]],
    *,
    limit: int | None = None,
    name: str = "search_documents",
    description: str = _DESCRIPTION,
) -> RetrieverSearch:
    """A search tool made of any LangChain retriever, such as a vector store's `as_retriever()`.

    Reports cite a document by the `source`, `title` and `page` of its metadata.
    """
    if not isinstance(retriever, Runnable):
        remedy = "Give a LangChain retriever; for a vector store, that is store.as_retriever()"
        raise UsageError(f"a {type(retriever).__name__} is not a retriever", remedy, fatal=True)
    limit = None if limit is None else checked_limit(limit)
    return RetrieverSearch(name=name, description=description, args_schema=_Query, retriever=retriever, limit=limit)


def _source(document: Document, tool: str) -> Source:
    about = document.metadata
    places = (about.get(key) for key in ("source", "url", "file_path", "filename"))
    page = str(about.get("page_number", about.get("page")))
    # LangChain's PDF loaders, which also give `total_pages`, count from 0.
    from_zero = "total_pages" in about and "page_number" not in about
    return Source(
        location=well_formed(without_keys(str(next(filter(None, places), document.id or tool)))),
        title=well_formed(shorten(str(about.get("title") or ""), 200)),
        page=int(page) + from_zero if page.isdecimal() else None,
        text=well_formed(document.page_content.strip()),
    )
