"""Finds the topics that manuals may have in common, in their own headings."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence

from troupeflow.tools.documents.headings import (
    headings,
    is_a_feature,
    is_furniture,
    is_home_page,
    is_introduction,
    is_on_an_option,
)
from troupeflow.tools.documents.statement import Statement, Statements
from troupeflow.tools.documents.terms import content_of, keywords, name_pattern

_EVERYWHERE = 0.1  # A word in this share of the sentences is only a word.
_MOST_TRIED, _A_LABEL = 150, ":"
_AND = re.compile(r"(?i),? (?:and|or|&|/) |[,，、与和&] ?|（.*?）")


def topics(things: list[str], columns: list[Statements], are_sheets: bool) -> dict[str, tuple[float, str]]:
    """Each short heading or list's label, with how prominent it is, and the section that it is a detail of."""
    names = re.compile("(?i)" + "|".join(name_pattern(thing).pattern for thing in things))
    outlines = [dict(_outline(column, names)) for column in columns]
    found = {head: parent for outline in outlines for head, parent in outline.items()}
    parts = _parts_of_headings(outlines)
    found = dict.fromkeys(parts, "…") | found
    known = set.intersection(*({term for it in column for term in it.held | it.above} for column in columns))
    # Another product's name makes a narrow topic. A label may be an adjective, where a heading has the noun.
    said = [Counter(re.findall(r"(?<=[a-z,] )[A-Za-z]+", " ".join(it.text for it in each))) for each in columns]
    proper = {it for it in found for each in said if each[first := it.partition(" ")[0]] > each[first.lower()]}
    titles = " ".join(dict.fromkeys(it.source.title for column in columns for it in column))
    in_headings = {tuple(keywords(word)): word for word in re.findall(r"\w+(?:ing|ion|ity)\b", titles)}
    ranked = {}
    for topic, parent in found.items():
        is_short = len(topic.split()) <= 3 if topic.isascii() else len(topic) <= 7
        fits = not is_introduction(topic) if are_sheets else not is_furniture(topic) and known >= set(keywords(topic))
        if is_short and re.fullmatch(r"\w.*\w", topic) and content_of(topic) and fits:
            sides, shares = zip(*(_prominence(frozenset(keywords(topic)), each) for each in columns), strict=True)
            is_no_noun = parent == _A_LABEL or topic.endswith("ed")
            name = in_headings.get(tuple(keywords(topic)), topic) if is_no_noun else parts.get(topic, topic)
            if sum(shares) / len(shares) < _EVERYWHERE:
                prominence = min(sides) + sum(sides) / len(sides) + (parent in ("", _A_LABEL)) - 3 * (topic in proper)
                ranked[name[0].upper() + name[1:]] = prominence, parent.strip("…:")
    # Each is then looked up in every sentence, and a large manual has thousands of headings.
    tried = set(sorted(ranked, key=lambda topic: -ranked[topic][0])[:_MOST_TRIED])
    return {topic: ranked[topic] for topic in ranked if topic in tried}


def _parts_of_headings(outlines: list[dict[str, str]]) -> dict[str, str]:
    """Chinese has no spaces, but headings on both sides may start or end alike. Each such part, and what to call it."""
    short = [[each for each in outline if re.fullmatch("[\u3400-\u9fff]{2,7}", each)] for outline in outlines]
    ends = [{end for it in each for n in {2, 3, 4} - {len(it) - 1} for end in (it[:n], it[-n:])} for each in short]
    shared, parts = set.intersection(*ends) if len(ends) > 1 else set(), {}
    for part in sorted(end for end in shared if not any(end in other for other in shared - {end})):
        whole = [[it for it in each if part in it] for each in short]
        if all(any(has(it, part) for each in whole for it in each) for has in (str.startswith, str.endswith)):
            parts[part] = part
        elif all(len(each) == 1 for each in whole):  # It may be half a word, as in 故障转移 and 失效转移.
            parts[part] = " / ".join(dict.fromkeys(each[0] for each in whole))
    return parts


def _prominence(words: frozenset[str], column: Statements) -> tuple[float, float]:
    """A topic is spoken of at length under its heading. Also the share of sentences, after ten, that have its words."""
    near = column.with_any(column.rarest(words))
    mentions = [each for each in near if words <= each.held]
    under = sum(words <= each.above for each in mentions)
    has_a_section = any(words == it.section for it in near)
    advertised = math.log2(1 + min(sum(it.in_front for it in mentions), 3))
    focus = (under + 1) / (len(mentions) + 3)
    share = max(0, len(mentions) - 10) / len(column)
    return min(math.log2(1 + under), 4) + 3 * focus + has_a_section + advertised, share


def _outline(column: Sequence[Statement], names: re.Pattern[str]) -> Iterator[tuple[str, str]]:
    # An option such as "-c FILE" is no topic. Nor is a home page's title, which is the product's name in full.
    sources = (it.source for it in column if not is_on_an_option(it.source))
    paths = [headings(it.title)[is_home_page(it) and bool(names.match(it.title)) :] for it in sources]
    paths += [(_A_LABEL, each.label) for each in column if len(each.label) > 3]
    paths += [(each.text,) for each in column if not each.is_prose and is_a_feature(each.text, each.source)]
    for path in ([name for name in path if not names.fullmatch(name)] for path in dict.fromkeys(paths)):
        for parent, name in zip(["", *path], path, strict=False):
            heads = (each.strip(" :：") for each in _AND.split(" ".join(names.sub("", name).split())))
            yield from ((head, parent) for head in heads if len(head) > 1)
