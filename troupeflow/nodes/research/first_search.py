"""The search that code makes for a step, so that a model which calls no tool still has the facts."""

import asyncio
from collections.abc import Iterable, Sequence
from itertools import accumulate, chain, zip_longest
from typing import Protocol, runtime_checkable

from troupeflow.engine.dag import cancel_all
from troupeflow.engine.step import Step
from troupeflow.journal.packing import Record
from troupeflow.nodes.agent.tool_calls import call_tool
from troupeflow.nodes.agent.toolbox import to_tool
from troupeflow.nodes.research.key_passages import on_the_topic, presenting
from troupeflow.nodes.research.queries import OVERVIEW, Query, is_general
from troupeflow.state.sources import Source
from troupeflow.tools.documents.terms import width
from troupeflow.tools.search.folder import FolderSearch
from troupeflow.tools.search.source_tool import off_loop

_MOST_QUERIES = 12
# For all the passages, in bytes: about 2,500 tokens.
_ROOM = 9000
# A name alone finds where it is said most often, which is in commands and addresses.
_IN_GENERAL = ("introduction overview 简介 概述 概览", "features 特性 功能")
_FEWEST_A_QUERY, _CANDIDATES = 2, 40


@runtime_checkable
class Search(Protocol):
    name: str

    async def asearch(self, query: str) -> list[Source]: ...


async def first_search(
    step: Step, searches: Sequence[Search], queries: Sequence[Query], chinese: bool
) -> list[tuple[str, Record]]:
    """Each query with a `tool_returned` record for each search. They are recorded as the step's tool calls."""
    distinct = {query.text: query for query in queries}
    calls = [(search, query) for query in list(distinct.values())[:_MOST_QUERIES] for search in searches]
    share = _ROOM // max(sum(_topics(query) for _, query in calls), 1)
    tasks = [
        asyncio.create_task(_call(step, search, query, share * _topics(query), chinese)) for search, query in calls
    ]
    try:
        results = await asyncio.gather(*tasks)
    finally:
        await cancel_all([task for task in tasks if not task.done()])
    return [(query.text, result) for (_, query), result in zip(calls, results, strict=True)]


def _topics(query: Query) -> int:
    return len(query.aspects or query.narrower) or 1


async def _call(step: Step, search: Search, asked: Query, room: int, chinese: bool) -> Record:
    async def best(query: str) -> list[Source]:
        found = await (
            _in_folder(search, asked, chinese) if isinstance(search, FolderSearch) else search.asearch(query)
        )
        fitting = sum(total <= room for total in accumulate(width(str(source)) for source in found))
        return found[: max(fitting, _FEWEST_A_QUERY)]

    return await call_tool(step, {search.name: to_tool(best)}, search.name, {"query": asked.text}, call_id="first")


async def _in_folder(folder: FolderSearch, query: Query, chinese: bool) -> list[Source]:
    """A thing's aspects take turns, so that the one with most written about it does not take every place."""
    topics = (query.aspects or [OVERVIEW]) if query.about else [query.text]
    asked = [*query.narrower, *((query.about, topic) for topic in topics)]
    wanted = dict.fromkeys((thing, OVERVIEW if thing and is_general(topic) else topic) for thing, topic in asked)
    return _in_turns([await off_loop(_on_a_topic, folder, thing, topic, chinese) for thing, topic in wanted])


def _on_a_topic(folder: FolderSearch, thing: str, topic: str, chinese: bool) -> list[Source]:
    # The model may never search again, so it gets more than one search of its own would give.
    limit = 2 * folder.limit
    if not thing:
        return folder.search(topic, limit=limit)
    if topic == OVERVIEW:
        rest = _in_turns(_hits(folder, thing, words, limit) for words in _IN_GENERAL)
        return list(dict.fromkeys([*presenting(thing, folder.naming(thing), chinese), *rest]))
    hits = _hits(folder, thing, topic, max(limit, _CANDIDATES))
    # The best hit by words stays first: it may be a price list, which has no sentence.
    return _in_turns([hits[: 2 * limit], on_the_topic(thing, topic, hits)])


def _hits(folder: FolderSearch, thing: str, topic: str, limit: int) -> list[Source]:
    # In a thing's own subfolder its name says nothing, and would put commands that repeat it before the topic.
    own = folder.search(topic, path=thing, limit=limit)
    return list(dict.fromkeys([*own, *folder.search(topic, about=thing, limit=limit)]))


def _in_turns(hits: Iterable[list[Source]]) -> list[Source]:
    return list(dict.fromkeys(filter(None, chain.from_iterable(zip_longest(*hits)))))
