"""Searches for one part of a goal without a model: as it was asked, or more widely."""

import logging
import threading
from collections.abc import Sequence
from functools import lru_cache

from troupeflow.nodes.extractive.choices import asked_parts
from troupeflow.nodes.extractive.goal_parts import Part, plain_name
from troupeflow.nodes.extractive.manual import Manual, sections
from troupeflow.nodes.extractive.product_names import as_documented, top_paths
from troupeflow.nodes.extractive.quoting import absent_names, is_close, reworded
from troupeflow.nodes.extractive.side_by_side import HIGHLIGHTS, Row, side_by_side
from troupeflow.state.errors import NothingFound, TroupeflowError
from troupeflow.state.secrets import redact
from troupeflow.state.sources import Source
from troupeflow.tools.documents.headings import is_on_the_project, presents_the_product
from troupeflow.tools.documents.synonyms import synonyms
from troupeflow.tools.documents.terms import is_chinese, terms, without_filler
from troupeflow.tools.errors import SearchError, SearchUnavailable
from troupeflow.tools.search.folder import FolderSearch
from troupeflow.tools.search.retriever import RetrieverSearch
from troupeflow.tools.search.source_tool import off_loop
from troupeflow.tools.search.web import WebSearch

Search = FolderSearch | RetrieverSearch | WebSearch
_MOST_READ = 6000  # Passages, to say what one thing is. All of a large manual would take a minute.
_log = logging.getLogger("troupeflow")
_comparing = threading.Lock()


async def gather(part: Part, goal: str, widely: bool, tools: Sequence[Search]) -> tuple[Part, list[Source]]:
    """The part, with the topics that it shares with its rivals, and its sources. A first, empty search fails."""
    paths = top_paths(tools)
    asked = asked_parts(goal, paths)
    meant = dict(zip((each.text for each in asked), as_documented(goal, paths), strict=True))
    if part in asked:
        part = meant[part.text]
    elif part.compared and part.text in meant:  # A person has edited its topics.
        part = part.model_copy(update={"text": meant[part.text].text})
    rivals = list({each.text for each in meant.values() if each.compared} - {part.text})
    part = part.model_copy(update={"text": plain_name(part.text)}) if widely and part.compared else part
    covered, found = part, list[Source]()
    outage: SearchError | None = None
    for tool in tools:
        try:
            if not isinstance(tool, FolderSearch):
                found += await _from_engine(part, rivals, widely, tool)
            elif part.compared:
                covered, sources = await off_loop(_compared, part, rivals, is_chinese(goal), tool)
                found += sources
            else:
                covered, sources = await off_loop(_answering, part, widely, tool)
                found += sources
        except SearchError as error:
            outage = error
    if outage and not (widely and found):
        # An engine that is down must not pass for one that found nothing.
        outage.fatal = widely
        raise outage
    if outage:
        _log.warning("One source was not searched for %r: %s", part.text, outage.cause)
    if not widely and not found:
        raise NothingFound(f"no passage matches {part.text!r}", "Search for fewer words, or synonyms")
    if covered.unknown and found != sources:  # The web has an answer, and the folder only its nearest passages.
        covered, found = part, found[len(sources) :]
    return covered, list(dict.fromkeys(found))


def _compared(part: Part, rivals: list[str], chinese: bool, folder: FolderSearch) -> tuple[Part, list[Source]]:
    """Topics are chosen from the whole manuals, and only the passages that will be quoted are kept."""
    names = sorted([part.text, *(name if folder.naming(name) else plain_name(name) for name in rivals)])
    manuals = {name: tuple(folder.naming(name)) for name in names}
    if not rivals and not part.aspects and len(whole := manuals[part.text]) > _MOST_READ:
        first = sorted(whole, key=lambda it: (is_on_the_project(it), not presents_the_product(it)))
        manuals[part.text] = tuple(first[:_MOST_READ])
    with _comparing:
        rows = _rows(tuple(manuals.items()), tuple(part.aspects), chinese)
    quoted = {quote.source for row in rows for quote in row.cells[list(manuals).index(part.text)]}
    # An item may mean the opposite without the start of its list.
    quoting = (section for section in sections(manuals[part.text]) if any(it.id in quoted for it in section))
    own = [source for section in quoting for source in section if source.id in quoted or presents_the_product(source)]
    own = own or [each.source for each in Manual(part.text, names, manuals[part.text]).statements[:1]]
    chosen = dict.fromkeys([*(row.aspect for row in rows[1:]), HIGHLIGHTS[chinese]] if rows else [])
    return part.model_copy(update={"aspects": part.aspects or list(chosen)}), own


@lru_cache(maxsize=1)
def _rows(manuals: tuple[tuple[str, tuple[Source, ...]], ...], aspects: tuple[str, ...], chinese: bool) -> list[Row]:
    """Each thing's search needs the same table."""
    return side_by_side(dict(manuals), aspects, chinese)


def _answering(part: Part, widely: bool, folder: FolderSearch) -> tuple[Part, list[Source]]:
    question = part.text
    hits = folder.search(" ".join([question, *sorted(synonyms(question))]) if widely else question)
    rarities = folder.rarities(terms(f"{question} {without_filler(question)}"))
    loosely = widely and max(rarities.values(), default=0) <= 1 and not absent_names(question, hits)
    # Words cannot judge what embeddings found in another language.
    foreign = folder.vectors is not None and all(is_chinese(hit.text) != is_chinese(question) for hit in hits)
    if foreign or any(is_close(question, hit, rarities, widely, loosely) for hit in hits):
        return part, hits
    unknown = reworded(question, hits, rarities) if widely else []
    return part.model_copy(update={"unknown": unknown}), hits if unknown else []


async def _from_engine(part: Part, rivals: list[str], widely: bool, tool: RetrieverSearch | WebSearch) -> list[Source]:
    queries = [without_filler(part.text)] if widely else [f"{part.text} {each}" for each in ["", *part.aspects]]
    try:
        hits = [source for query in queries for source in await tool.asearch(query.strip())]
    except TroupeflowError:
        raise
    except Exception as error:  # A retriever may raise anything.
        raise SearchUnavailable(f"'{tool.name}' failed with {redact(repr(error))}", "Try again") from error
    if part.compared:  # With only pages on several of the things, their names tell the sentences apart.
        return [it.source for others in ([], rivals) for it in Manual(part.text, others, hits).statements]
    return hits if any(is_close(part.text, hit, {}, widely) for hit in hits) else []
