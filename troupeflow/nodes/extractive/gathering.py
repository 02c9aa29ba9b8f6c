"""Searches for one part of a goal without a model: as it was asked, or more widely."""

import asyncio
import logging
from collections.abc import Sequence

from troupeflow.nodes.extractive.aspects import with_signs, with_synonyms
from troupeflow.nodes.extractive.goal_parts import Part, plain_name
from troupeflow.nodes.extractive.quoting import is_close, mentions
from troupeflow.state.errors import NothingFound
from troupeflow.state.sources import Source
from troupeflow.tools.documents.terms import without_filler
from troupeflow.tools.errors import SearchError
from troupeflow.tools.search.folder import FolderSearch
from troupeflow.tools.search.web import WebSearch

_PASSAGES_OF_A_THING = 24
_log = logging.getLogger("troupeflow")


async def gather(part: Part, widely: bool, tools: Sequence[FolderSearch | WebSearch]) -> list[Source]:
    """A first search fails unless a hit is close, so that the plan is repaired. A wide one takes what there is."""
    if widely and part.compared:
        part = part.model_copy(update={"text": plain_name(part.text)})
    found: list[Source] = []
    outage: SearchError | None = None
    for tool in tools:
        try:
            found += await (
                _in_folder(part, widely, tool) if isinstance(tool, FolderSearch) else _on_web(part, widely, tool)
            )
        except SearchError as error:
            outage = error
    if part.compared:
        found = [source for source in found if mentions(source, part.text)]
    if outage and not (widely and found):
        # An engine that is down must not pass for one that found nothing.
        outage.fatal = widely
        raise outage
    if outage:
        _log.warning("The web was not searched for %r: %s", part.text, outage.cause)
    if not widely and not any(part.compared or is_close(part.text, source) for source in found):
        raise NothingFound(f"no passage matches {part.text!r}", "Search for fewer words, or synonyms")
    return list(dict.fromkeys(found))


async def _in_folder(part: Part, widely: bool, folder: FolderSearch) -> list[Source]:
    if not part.compared:
        if widely:
            return await folder.asearch(with_synonyms(part.text))
        return await folder.asearch(part.text)
    limit = None if part.aspects else _PASSAGES_OF_A_THING
    queries = [with_signs(aspect) for aspect in part.aspects] or [part.text]
    hits = await asyncio.gather(*(folder.asearch(query, about=part.text, limit=limit) for query in queries))
    return [source for sources in hits for source in sources]


async def _on_web(part: Part, widely: bool, web: WebSearch) -> list[Source]:
    queries = [without_filler(part.text)] if widely else [f"{part.text} {aspect}" for aspect in part.aspects or [""]]
    return [source for query in queries for source in await web.asearch(query)]
