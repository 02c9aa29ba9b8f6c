"""Lines up what several things' documents state, topic by topic."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import repeat

from pydantic import BaseModel

from troupeflow.nodes.extractive.overview import highlights, introduction
from troupeflow.nodes.extractive.quoting import Quote
from troupeflow.nodes.extractive.statements import statements
from troupeflow.nodes.extractive.topics import topics
from troupeflow.state.sources import Source
from troupeflow.tools.documents.headings import is_home_page
from troupeflow.tools.documents.passages import is_row
from troupeflow.tools.documents.prose import instructs
from troupeflow.tools.documents.statement import Statement, Topic
from troupeflow.tools.documents.synonyms import synonyms
from troupeflow.tools.documents.terms import is_chinese, keywords, width

_FEWEST_TOPICS, _MOST_TOPICS = 5, 8
_SHORT = 40  # The most statements of a fact sheet, all of whose headings are topics.
_CELL_WIDTH = 330
_CONVINCING, _PASSABLE, _UNFIT = 1.5, -1, -3  # Scores of a topic's weakest cell.
_HIGHLIGHTS = ("Highlights", "其他特点")


class Row(BaseModel, frozen=True):
    aspect: str
    cells: list[list[Quote]]


def side_by_side(found: Mapping[str, Sequence[Source]], aspects: Sequence[str], chinese: bool) -> list[Row]:
    """What each thing is, then a row for each of `aspects` or, with none given, for the topics that all cover best."""
    whole = [statements(thing, list(found), sources) for thing, sources in found.items()]
    # A manual may be there in two languages.
    alike = [[each for each in column if is_chinese(each.text) == chinese] for column in whole]
    columns = [some if len(some) > min(_SHORT, len(it) / 6) else it for some, it in zip(alike, whole, strict=True)]
    if not any(columns):
        return []
    used: list[set[str]] = [set() for _ in columns]
    openings = map(introduction, found, whole, repeat(chinese))
    rows = [Row(aspect="概况" if chinese else "Overview", cells=list(map(_cell, openings, whole, used)))]
    shared = aspects or [*_shared_topics(list(found), [it for it in columns if it]), _HIGHLIGHTS[chinese]]
    for aspect in (each for each in dict.fromkeys(shared) if each != rows[0].aspect):
        if aspect not in _HIGHLIGHTS:
            ranked = ([each for _, each in _on(aspect, column)] for column in columns)
            rows.append(Row(aspect=aspect, cells=list(map(_cell, ranked, whole, used))))
        elif all(cells := list(map(_highlights, columns, used))) or aspects:
            rows.append(Row(aspect=aspect, cells=cells))
    return rows


def _shared_topics(things: list[str], columns: list[list[Statement]]) -> list[str]:
    # Rows make poor topics, so they count only in a manual that has little prose.
    prose = [[each for each in column if not is_row(each.text)] for column in columns]
    columns = [some if len(some) > _SHORT else it for some, it in zip(prose, columns, strict=True)]
    are_short, scored = max(map(len, columns)) <= _SHORT, []
    are_sheets = are_short and not any(is_home_page(each.source) for column in columns for each in column)
    for topic, (prominence, parent) in topics(things, columns, are_sheets).items():
        ranked = [_on(topic, column, wholly=True) for column in columns]
        best = [found[0][0] if found and not instructs(found[0][1].text) else _UNFIT for found in ranked]
        is_passable = are_sheets or min(best) > (_UNFIT if are_short else _PASSABLE)
        most = _MOST_TOPICS if min(best) > (_UNFIT if are_sheets else _CONVINCING) else _FEWEST_TOPICS * is_passable
        # Two topics with the same word, or the same best sentence, are one.
        words = {*keywords(topic), *synonyms(topic), *(each.text for found in ranked for _, each in found[:1])}
        scored.append((most, prominence + 1.5 * min(*best, 3.5), words, topic, parent))
    chosen: dict[str, set[str]] = {}
    siblings = Counter[str]()
    for most, _, words, topic, parent in sorted(scored, key=lambda each: (-each[0], -each[1])):
        is_new = all(words.isdisjoint(other) for other in chosen.values()) and (not parent or siblings[parent] < 2)
        if is_new and len(chosen) < most:
            chosen[topic] = words
            siblings[parent] += 1
    # Short documents have an order of their own.
    return [topic for *_, topic, _ in scored if topic in chosen] if are_short or len(columns) == 1 else list(chosen)


def _on(topic: str, column: list[Statement], *, wholly: bool = False) -> list[tuple[float, Statement]]:
    """The statements on `topic`, the best first. It may have several names, as in "failover / takeover"."""
    names = [Topic(name) for name in topic.split(" / ") if keywords(name)]
    scored = [(each.score(name), each) for name in names for each in column if each.is_on(name, wholly)]
    return sorted(scored, key=lambda each: -each[0])


def _highlights(column: list[Statement], used: set[str]) -> list[Quote]:
    # Another page may have the same sentence, with the name in place of "it".
    offers = {it.text[-40:]: it for it in highlights(column) if not any(it.text[-40:] in text for text in used)}
    return _quotes(list(offers.values())[:3], used)


def _cell(ranked: list[Statement], column: list[Statement], used: set[str]) -> list[Quote]:
    """The best statement not yet quoted, with those next to it that are on the topic or that go on from it."""
    if not (fresh := [each for each in ranked if each.text not in used] or ranked[:1]):
        return []
    near = {it.place: it for it in column if it.source == fresh[0].source and it.is_prose and it.text not in used}
    chosen = fresh[:1]
    for step in (-1, 1) if fresh[0].is_prose else ():
        end = fresh[0]
        while other := near.get(end.place + step):
            later = other if step > 0 else end
            belongs = (other in fresh or later.leans) and not later.label and not (step > 0 and instructs(other.text))
            if not belongs or sum(width(each.text) for each in [*chosen, other]) > _CELL_WIDTH:
                break
            chosen.append(end := other)
    return _quotes(sorted(chosen, key=lambda each: each.place), used)


def _quotes(chosen: list[Statement], used: set[str]) -> list[Quote]:
    used.update(each.text for each in chosen)
    return [Quote(text=each.text, source=each.source.id) for each in chosen]
