"""Lines up what several things' documents state, topic by topic."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import repeat

from pydantic import BaseModel

from troupeflow.nodes.extractive.quoting import Quote
from troupeflow.nodes.extractive.statements import statements
from troupeflow.nodes.extractive.topics import topics
from troupeflow.state.sources import Source
from troupeflow.tools.documents.headings import headings, is_home_page, is_introduction
from troupeflow.tools.documents.passages import is_row
from troupeflow.tools.documents.prose import clarity
from troupeflow.tools.documents.statement import Statement
from troupeflow.tools.documents.synonyms import synonyms
from troupeflow.tools.documents.terms import is_chinese, keywords, name_pattern, terms, width

_FEWEST_TOPICS, _MOST_TOPICS = 5, 7
_SHORT = 40  # The most statements of a fact sheet, all of whose headings are topics.
_CELL_WIDTH = 330
_CONVINCING, _PASSABLE = 3, 1
_DEFINES = r"(?: ?[(（'“].*?[)）'”]|, [^,]+,)? ?(?:(?:is|are|was|is \w+ to be) (?:an?|the|one)\b|是|定位)"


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
    ranked = {"概况" if chinese else "Overview": list(map(_introduction, found, whole, repeat(chinese)))}
    for aspect in aspects or _shared_topics(list(found), [column for column in columns if column]):
        ranked.setdefault(aspect, [[each for _, each in _on(aspect, column)] for column in columns])
    used: list[set[str]] = [set() for _ in columns]
    return [Row(aspect=name, cells=list(map(_cell, row, whole, used))) for name, row in ranked.items()]


def _introduction(thing: str, column: list[Statement], chinese: bool) -> list[Statement]:
    """Its front page's "Acme is a …" or else first words; failing that, such a sentence from elsewhere."""
    name = name_pattern(thing).pattern
    defines = re.compile(rf"(?i)\W*{name}{_DEFINES}")
    has_one_file = len({each.source.location for each in column}) == 1
    home = [each for each in column if is_home_page(each.source) or has_one_file]
    home.sort(key=lambda each: (each.source.location.count("/"), "readme" not in each.source.location.lower()))
    said = [it for it in [*home, *(each for each in column if each.in_front)] if defines.match(it.text)]
    said.sort(key=lambda each: is_chinese(each.text) != chinese)
    # A notice may stand before the first words, which start with the name if they have it.
    for first in sorted(home[:3], key=lambda each: not re.match(f"(?i){name}(?!['’]s)", each.text)):
        *above, heading = headings(first.source.title)
        opens = not heading or is_introduction(heading) or re.match(f"(?i){'' if above else '.*'}{name}", heading)
        said += [first] if opens and first.place < 4 and clarity(first.text) >= -1 else []
    return [*said, *(each for each in column if defines.match(each.text))][:1]


def _shared_topics(things: list[str], columns: list[list[Statement]]) -> list[str]:
    # Rows make poor topics, so they count only in a manual that has little prose.
    prose = [[each for each in column if not is_row(each.text)] for column in columns]
    columns = [some if len(some) > _SHORT else it for some, it in zip(prose, columns, strict=True)]
    are_short, scored = max(map(len, columns)) <= _SHORT, []
    are_sheets = are_short and not any(is_home_page(each.source) for column in columns for each in column)
    for topic, (prominence, parent) in topics(things, columns, are_sheets).items():
        ranked = [_on(topic, column, wholly=True) for column in columns]
        best = [sum(score for score, each in found[:1] if clarity(each.text) >= -1) for found in ranked]
        most = _MOST_TOPICS if min(best) >= _CONVINCING else _FEWEST_TOPICS * (min(best) > _PASSABLE or are_sheets)
        # Two topics with the same word, or the same best sentence, are one.
        words = {*keywords(topic), *synonyms(topic), *(each.text for found in ranked for _, each in found[:1])}
        scored.append((most, prominence + min(best) + sum(best) / len(best) / 2, words, topic, parent))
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
    """The statements on `topic`, the best first. The start of a section about it beats a passing mention."""
    own, alike, scored = set(keywords(topic)), synonyms(topic), []
    listed = re.compile(rf"(?i)(?:, |、)(?:and )?{re.escape(topic)}(?:[,、]| and )")
    for each in column if own else []:
        said = own <= each.held
        priced = "price" in alike and each.states_its_price
        headed = (own <= each.section and len(each.section) <= 2 * len(own)) or frozenset() < each.section <= alike
        # "Versions" is a part of "version history".
        partly = frozenset() < each.section <= own or (own <= each.held | each.above and own & each.held)
        partly = partly or (each.in_fact_sheet and keywords(topic)[-1] in each.held)
        if said or priced or (headed and (each.opens or each.place < 3)) or (partly and not wholly):
            score = 2 * said + 3 * priced + 1.5 * (own <= each.above or headed) + headed * (1 + each.opens)
            score += len(own & each.held) / len(own) + (own <= set(terms(headings(each.source.title)[0])))
            is_early = own & set(terms(each.text[:90])) and (each.is_about_it or own <= each.above)
            in_passing = (listed.search(each.text) and not each.in_front) or not (headed or priced or is_early)
            score += -2 * bool(in_passing and not own <= each.section) if said else bool(partly)
            if score > 1 or not said or each.in_fact_sheet:
                scored.append((score + each.worth, each))
    return sorted(scored, key=lambda each: -each[0])


def _cell(ranked: list[Statement], column: list[Statement], used: set[str]) -> list[Quote]:
    """The best statement not yet quoted, with those next to it that are on the topic or that go on from it."""
    if not (fresh := [each for each in ranked if each.text not in used] or ranked[:1]):
        return []
    near = {it.place: it for it in column if it.source == fresh[0].source and it.is_prose and it.text not in used}
    chosen = fresh[:1]
    for step in (-1, 1) if fresh[0].is_prose else ():
        end = fresh[0]
        while (other := near.get(end.place + step)) and (other in fresh or (other if step > 0 else end).leans):
            if (step > 0 and clarity(other.text) < -1) or sum(
                width(each.text) for each in [*chosen, other]
            ) > _CELL_WIDTH:
                break
            chosen.append(end := other)
    used.update(each.text for each in chosen)
    return [Quote(text=each.text, source=each.source.id) for each in sorted(chosen, key=lambda each: each.place)]
