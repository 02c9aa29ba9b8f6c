"""The search that code makes for a step, so that a model which calls no tool still has the facts."""

import asyncio
from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from troupeflow.engine.dag import cancel_all
from troupeflow.engine.step import Step
from troupeflow.journal.packing import Record
from troupeflow.nodes.agent.tool_calls import call_tool
from troupeflow.nodes.agent.toolbox import to_tool
from troupeflow.nodes.research.queries import Query
from troupeflow.state.sources import Source
from troupeflow.tools.search.folder import FolderSearch

MOST_PASSAGES = 12
_FEWEST_A_QUERY = 2


@runtime_checkable
class Search(Protocol):
    name: str

    async def asearch(self, query: str) -> list[Source]: ...


async def first_search(step: Step, searches: Sequence[Search], queries: Sequence[Query]) -> list[tuple[str, Record]]:
    """Each query with a `tool_returned` record for each search. They are recorded as the step's tool calls."""
    distinct = {query.text: query for query in queries}
    calls = [(search, query) for query in list(distinct.values())[:MOST_PASSAGES] for search in searches]
    limit = max(_FEWEST_A_QUERY, MOST_PASSAGES // max(len(calls), 1))
    tasks = [asyncio.create_task(_call(step, search, query, limit)) for search, query in calls]
    try:
        results = await asyncio.gather(*tasks)
    finally:
        await cancel_all([task for task in tasks if not task.done()])
    return [(query.text, result) for (_, query), result in zip(calls, results, strict=True)]


async def _call(step: Step, search: Search, asked: Query, limit: int) -> Record:
    async def best(query: str) -> list[Source]:
        if isinstance(search, FolderSearch):
            return (await search.asearch(query, about=asked.about))[:limit]
        return (await search.asearch(query))[:limit]

    return await call_tool(step, {search.name: to_tool(best)}, search.name, {"query": asked.text}, call_id="first")
