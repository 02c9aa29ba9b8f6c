"""Finds the topics that manuals may have in common, in their own headings."""

import math
import re
from collections.abc import Iterator, Sequence

from troupeflow.tools.documents.headings import headings, is_a_feature, is_furniture, is_home_page, is_introduction
from troupeflow.tools.documents.statement import Statement
from troupeflow.tools.documents.terms import keywords, name_pattern

_MOST_TRIED = 150
_AND = re.compile(r"(?i),? (?:and|or|&|/) |[,，、与和&] ?|（.*?）")


def topics(things: list[str], columns: list[list[Statement]], are_sheets: bool) -> dict[str, tuple[float, str]]:
    """Each short heading or list's label, with how prominent it is, and the section that it is a detail of."""
    names = re.compile("(?i)" + "|".join(name_pattern(thing).pattern for thing in things))
    outlines = [dict(_outline(column, names)) for column in columns]
    found = {head: parent for outline in outlines for head, parent in outline.items()}
    # Chinese has no spaces, but what headings on both sides end or start with is a word.
    ends = [{end for it in each for n in {2, 3, 4} - {len(it) - 1} for end in (it[:n], it[-n:])} for each in outlines]
    shared = {end for end in set.intersection(*ends) if len(ends) > 1 and re.fullmatch("[\u3400-\u9fff]+", end)}
    found = {end: "…" for end in sorted(shared) if not any(end in other for other in shared - {end})} | found
    known = set.intersection(*({term for it in column for term in it.held | it.above} for column in columns))
    ranked = {}
    for topic, parent in found.items():
        is_short = len(topic.split()) <= 3 if topic.isascii() else len(topic) <= 7
        fits = not is_introduction(topic) if are_sheets else not is_furniture(topic) and known >= set(keywords(topic))
        if is_short and re.fullmatch(r"\w.*\w", topic) and fits:
            sides, everywhere = zip(*(_prominence(frozenset(keywords(topic)), each) for each in columns), strict=True)
            prominence = min(sides) + sum(sides) / len(sides) + (not parent) - 5 * sum(everywhere)
            ranked[topic[0].upper() + topic[1:]] = prominence, parent.strip("…")
    # Each is then looked up in every sentence, and a large manual has thousands of headings.
    least = min(sorted(prominence for prominence, _ in ranked.values())[-_MOST_TRIED:], default=0)
    return {topic: ranked[topic] for topic in ranked if ranked[topic][0] >= least}


def _prominence(words: frozenset[str], column: Sequence[Statement]) -> tuple[float, bool]:
    """A topic is spoken of at length under its heading. A word that is as common elsewhere is only a word."""
    mentions = [each for each in column if words <= each.held]
    under = sum(words <= each.above for each in mentions)
    has_a_section, is_advertised = (
        any(words == it.section for it in column),
        any(it.in_front for it in mentions),
    )
    is_everywhere = len(mentions) > 10 + len(column) / 10
    focus = (under + 1) / (len(mentions) + 3)
    return min(math.log2(1 + under), 4) + 3 * focus + has_a_section + is_advertised, is_everywhere


def _outline(column: Sequence[Statement], names: re.Pattern[str]) -> Iterator[tuple[str, str]]:
    # A home page's title is the product's name in full, and no topic.
    paths = [
        headings(it.source.title)[is_home_page(it.source) and bool(names.match(it.source.title)) :] for it in column
    ]
    paths += [(each.label,) for each in column if len(each.label) > 3]
    paths += [(each.text,) for each in column if not each.is_prose and is_a_feature(each.text, each.source)]
    for path in ([name for name in path if not names.fullmatch(name)] for path in dict.fromkeys(paths)):
        for parent, name in zip(["", *path], path, strict=False):
            yield from ((head.strip(), parent) for head in _AND.split(names.sub("", name)) if len(head.strip()) > 1)
