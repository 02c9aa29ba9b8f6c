"""Lines up what several things' documents state, topic by topic."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, repeat

from pydantic import BaseModel

from troupeflow.nodes.extractive.features import features
from troupeflow.nodes.extractive.manual import Manual
from troupeflow.nodes.extractive.overview import introduction
from troupeflow.nodes.extractive.quoting import Quote, in_context
from troupeflow.nodes.extractive.topics import topics
from troupeflow.state.sources import Source
from troupeflow.tools.documents.headings import is_home_page
from troupeflow.tools.documents.passages import is_row
from troupeflow.tools.documents.prose import instructs
from troupeflow.tools.documents.statement import Statement, Statements
from troupeflow.tools.documents.synonyms import other_names, synonyms
from troupeflow.tools.documents.terms import is_chinese, keywords, width
from troupeflow.tools.documents.topic import Topic

_FEWEST_TOPICS, _MOST_TOPICS = 5, 8
_SHORT = 40  # The most statements of a fact sheet, all of whose headings are topics.
_CELL_WIDTH = 330
_CONVINCING, _PASSABLE, _UNFIT = 1.5, -1, -3  # Scores of a topic's weakest cell.
_A_SIDE_REMARK = -2  # A long manual has almost any word somewhere.
# "Customer support" is a topic of its own.
_SUPPORT = re.compile(r"(?:[Ss]upported |支持的)(.+)|(Windows|Linux|async|\S*[A-Z\d]) support")
# Without the sentence before it, "This option is not supported on Windows" would seem to be about the product.
_OF_A_PART = re.compile(r"This (?:option|setting|parameter|argument|flag|method|function|attribute|feature)\b|Or\b")
HIGHLIGHTS = ("Highlights", "其他特点")


class Row(BaseModel, frozen=True):
    aspect: str
    cells: list[list[Quote]]


def side_by_side(found: Mapping[str, Sequence[Source]], aspects: Sequence[str], chinese: bool) -> list[Row]:
    """What each thing is, then a row for each of `aspects` or, with none given, for the topics that all cover best."""
    manuals = [Manual(thing, list(found), sources) for thing, sources in found.items()]
    whole = [manual.statements for manual in manuals]
    # A manual may be there in two languages.
    alike = [[each for each in column if is_chinese(each.text) == chinese] for column in whole]
    both = zip(alike, whole, strict=True)
    columns = [Statements(some if len(some) > min(_SHORT, len(it) / 6) else it) for some, it in both]
    if not any(columns):
        return []
    used: list[set[str]] = [set() for _ in columns]
    overviews = list(map(_cell, map(introduction, manuals, repeat(chinese)), whole, used))
    rows = [Row(aspect="概况" if chinese else "Overview", cells=overviews)]
    shared = aspects or [*_shared_topics(list(found), [it for it in columns if it], overviews), HIGHLIGHTS[chinese]]
    are_named = repeat(set(shared).isdisjoint(HIGHLIGHTS))  # Topics that were chosen here end with it.
    for aspect in (each for each in dict.fromkeys(shared) if each != rows[0].aspect):
        if aspect not in HIGHLIGHTS:
            ranked = ([each for _, each in _on(aspect, column)] for column in columns)
            rows.append(Row(aspect=aspect, cells=list(map(_cell, ranked, whole, used, are_named))))
        elif any(cells := list(map(features, manuals, used, repeat(chinese)))):
            rows.append(Row(aspect=aspect, cells=cells))
    return rows


def _shared_topics(things: list[str], columns: list[Statements], overviews: list[list[Quote]]) -> list[str]:
    # Rows make poor topics, so they count only in a manual that has little prose.
    prose = [[each for each in column if not is_row(each.text)] for column in columns]
    columns = [Statements(some) if len(some) > _SHORT else it for some, it in zip(prose, columns, strict=True)]
    are_short, scored = max(map(len, columns)) <= _SHORT, []
    are_sheets = are_short and not any(is_home_page(each.source) for column in columns for each in column)
    quoted = {quote.text for quote in chain(*overviews)}
    # What every overview starts with, such as "backup", is the whole subject and no topic of it.
    subject = set.intersection(*({*keywords(it[0].text if it else "")} for it in overviews))
    for topic, (prominence, parent) in topics(things, columns, are_sheets).items():
        words = set(keywords(topic))
        ranked = [[it for it in _on(topic, each, wholly=True) if it[1].text not in quoted][:1] for each in columns]
        weakest = min(found[0][0] if found and not instructs(found[0][1].text) else _UNFIT for found in ranked)
        is_passable = are_sheets or weakest > (_UNFIT if are_short else _PASSABLE)
        # Away from its heading, a word often means something else, as "release" does in "since the last release".
        names = [{*keywords(name)} for name in topic.split(" / ")]
        is_astray = not are_short and not all(any(it <= best.above for it in names) for _, best in chain(*ranked))
        is_convincing = weakest > (_UNFIT if are_sheets else _CONVINCING) and not is_astray
        merit = prominence + 1.5 * min(weakest, 3.5) - 6 * (words <= subject) - 3 * is_astray
        # Two topics with the same word, or the same best sentence, are one.
        words |= {*synonyms(topic), *(each.text for found in ranked for _, each in found)}
        scored.append((_MOST_TOPICS if is_convincing else _FEWEST_TOPICS * is_passable, merit, words, topic, parent))
    chosen: dict[str, set[str]] = {}
    siblings = Counter[str]()
    for most, _, words, topic, parent in sorted(scored, key=lambda each: (-each[0], -each[1])):
        is_new = all(words.isdisjoint(other) for other in chosen.values()) and (not parent or siblings[parent] < 2)
        if is_new and len(chosen) < most:
            chosen[topic] = words
            siblings[parent] += 1
    # Short documents have an order of their own.
    return [topic for *_, topic, _ in scored if topic in chosen] if are_short or len(columns) == 1 else list(chosen)


def _on(topic: str, column: Statements, *, wholly: bool = False) -> list[tuple[float, Statement]]:
    """The statements on `topic`, the best first. It may have several names, as in "failover / takeover"."""
    asked = [_SUPPORT.sub(r"\1\2", name) if _SUPPORT.fullmatch(name) else name for name in topic.split(" / ")]
    for names in (asked, [each for name in asked for each in other_names(name)]):
        wanted = [Topic(name) for name in names if keywords(name)]
        own = (word for it in wanted for word in (column.rarest(it.terms) if wholly else it.terms))
        near = column.with_any(chain(own, *(it.synonyms for it in wanted)))
        scored = [(each.score(it), each) for it in wanted for each in near if each.is_on(it, wholly)]
        if scored := [it for it in scored if it[0] > _A_SIDE_REMARK or len(column) <= _SHORT]:
            return sorted(scored, key=lambda each: -each[0])
    # Even such a passing mention is better than an empty cell.
    wanted = [Topic(name) for name in asked if keywords(name) and not wholly]
    return [(each.score(it), each) for it in wanted for each in column.with_any(it.terms) if each.mentions(it)]


def _cell(ranked: list[Statement], column: list[Statement], used: set[str], may_repeat: bool = False) -> list[Quote]:
    """The best statement, a new one unless it `may_repeat`, with those next to it that are on the topic or go on."""
    led = {(it.source, it.place + 1) for it in column if it.is_prose}
    ranked = [it for it in ranked if it.place <= 0 or not _OF_A_PART.match(it.text) or (it.source, it.place) in led]
    # "Acme is a fast and secure tool" names many topics in passing, so it is not worth saying twice.
    again = [it for it in ranked[:1] if may_repeat and (it.states_its_price or not re.search(" is an? |是一", it.text))]
    if not (fresh := [each for each in ranked if each.text not in used or each in again] or ranked[:1]):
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
    used.update(each.text for each in chosen)
    first, *rest = sorted(chosen, key=lambda each: each.place)
    texts = [in_context(first.text, first.source), *(each.text for each in rest)]
    return [Quote(text=text, source=first.source.id) for text in texts]
