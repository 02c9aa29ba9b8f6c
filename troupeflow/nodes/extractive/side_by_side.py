"""Lines up what the sources say of several things, aspect by aspect."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from troupeflow.nodes.extractive.aspects import USUAL_ASPECTS, usual_aspects, with_signs, with_synonyms
from troupeflow.nodes.extractive.quoting import Quote, clipped, heading, quotable
from troupeflow.state.sources import Source
from troupeflow.tools.documents.passages import HEADING_SEPARATOR
from troupeflow.tools.documents.terms import has_name, keywords, terms, width

_MOST_ROWS = 7
_NARROWEST_CELL = 130


class Row(BaseModel, frozen=True):
    aspect: str
    cells: list[list[Quote]]


@dataclass(frozen=True)
class _Sentence:
    text: str
    source: Source
    held: frozenset[str]
    place: int
    names_it: bool
    under_its_name: bool

    @property
    def section(self) -> str:
        return self.source.title.rpartition(HEADING_SEPARATOR)[2] if HEADING_SEPARATOR in self.source.title else ""


def side_by_side(found: Mapping[str, Sequence[Source]], aspects: Sequence[str], chinese: bool, room: int) -> list[Row]:
    """A row for each of `aspects` or, with none given, for each that the sources cover for two things or more."""
    columns = [list(_about(thing, list(found), sources)) for thing, sources in found.items()]
    most = max(1, min(_MOST_ROWS, room // (_NARROWEST_CELL * len(columns))))
    if aspects:
        ranked = {aspect: [_on(aspect, column) for column in columns] for aspect in aspects}
    else:
        ranked = dict(list(_shared_aspects(columns, chinese))[:most])
    cell_room = room // (len(ranked) * len(columns) or 1)
    used: list[set[str]] = [set() for _ in columns]
    return [
        Row(aspect=aspect, cells=[_cell(*each, aspect, cell_room) for each in zip(row, used, strict=True)])
        for aspect, row in ranked.items()
    ]


def _about(thing: str, things: list[str], sources: Sequence[Source]) -> Iterator[_Sentence]:
    """A sentence is about what it names; else about what its headings name, or its paragraph last named."""

    def named(text: str) -> set[str]:
        whole = {name for name in things if has_name(text, name)}
        # "Acme Pro" holds "Acme", and is not about it.
        return {name for name in whole if not any(len(other) > len(name) and has_name(other, name) for other in whole)}

    for source in sources:
        levels = [source.location, *source.title.split(HEADING_SEPARATOR)]
        topic: set[str] = next(filter(None, map(named, reversed(levels))), set())
        owner = topic if len(topic) == 1 else set()
        for place, text in enumerate(quotable(source)):
            if len(topic) != 1 and f"\n{text}" in source.text:
                owner = set()
            names_here = named(text)
            if thing in (names_here or owner):
                yield _Sentence(text, source, frozenset(terms(text)), place, thing in names_here, thing in topic)
            if names_here and len(topic) != 1:
                owner = names_here if len(names_here) == 1 else set()


def _shared_aspects(columns: list[list[_Sentence]], chinese: bool) -> Iterator[tuple[str, list[list[_Sentence]]]]:
    # Where a thing has a document of its own, its name elsewhere may be a namesake's.
    columns = [[each for each in column if each.under_its_name] or column for column in columns]
    needed = min(2, sum(map(bool, columns)))
    if not needed:
        return
    yield "概况" if chinese else "Overview", [sorted(column, key=_as_introduction) for column in columns]
    sections = Counter(name for column in columns for name in dict.fromkeys(each.section for each in column) if name)
    shared = [name for name, count in sections.items() if count >= needed and not _is_introduction(name)]
    # Where the documents have their own word for a usual aspect, the row takes it.
    usual = [
        next((name for name in shared if aspect in usual_aspects(name)), aspect.chinese if chinese else aspect.english)
        for aspect in USUAL_ASPECTS
    ]
    for aspect in dict.fromkeys(sorted([*usual, *shared], key=lambda name: name not in shared)):
        row = [_on(aspect, column) for column in columns]
        if sum(map(bool, row)) >= needed:
            yield aspect, row


def _is_introduction(section: str) -> bool:
    return bool(re.fullmatch("(?i)overview|introduction|about|summary|(产品|公司)?(概述|概况|简介|介绍)", section))


def _as_introduction(sentence: _Sentence) -> tuple[bool, bool, bool, int]:
    opens = not sentence.section or _is_introduction(sentence.section)
    defines = sentence.names_it and bool(re.search(r"\b(?:is|are|was|were) (?:an?|the)\b|是", sentence.text))
    return not opens, not defines, not sentence.names_it, sentence.place


def _on(aspect: str, column: list[_Sentence]) -> list[_Sentence]:
    """The sentences on `aspect`, the best first. A section about it beats a passing mention."""
    own, words, signs = (set(keywords(text)) for text in (aspect, with_synonyms(aspect), with_signs(aspect)))
    by_figures = USUAL_ASPECTS[0] in usual_aspects(aspect)

    def score(sentence: _Sentence) -> float:
        section = set(terms(sentence.section or heading(sentence.source)))
        in_section = 3 * len(own & section) / len(own) + 2 * bool((words - own) & section)
        said = 2 * len(own & sentence.held) / len(own) + bool((words - own) & sentence.held)
        signalled = 0.5 * bool((signs - words) & sentence.held)
        if by_figures and re.search(r"[$€£¥￥]\s?\d|\d ?(?:[美欧万]?元|USD|EUR|dollars|euros)", sentence.text):
            signalled += 2
        # Inside its section, a sentence that repeats the heading's word says no more than its neighbours.
        return (3 + in_section if in_section > 1 else said) + signalled

    # Chinese terms overlap, so one of an aspect's two words is only a third of its terms.
    enough = 1 if aspect.isascii() else 0.6
    on_it = (each for each in column if own and score(each) >= enough)
    return sorted(on_it, key=lambda each: (-score(each), each.place))


def _cell(ranked: list[_Sentence], used: set[str], aspect: str, room: int) -> list[Quote]:
    """The best sentence not yet quoted, and as many more of its passage as there is room for."""
    fresh = [each for each in ranked if each.text not in used] or ranked[:1]
    chosen: dict[int, Quote] = {}
    for sentence in (each for each in fresh if each.source == fresh[0].source):
        text = sentence.text if chosen else clipped(sentence.text, aspect, room)
        if width(text) > room:
            break
        room -= width(text)
        used.add(sentence.text)
        chosen[sentence.place] = Quote(text=text, source=sentence.source.id)
    return [chosen[place] for place in sorted(chosen)]
