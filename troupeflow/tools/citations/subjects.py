"""Tells which of the compared things each part of a claim is about."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from troupeflow.tools.citations.claims import Statement
from troupeflow.tools.citations.quotations import CODE_SPAN, QUOTATION
from troupeflow.tools.documents.terms import has_name, name_pattern

_BEFORE_A_SUBJECT = (
    r"(?:^|[,;:，；：]|\b(?:and|but|while|whereas)\b|[而但]|其中|方面)[^\w`'\"“‘「『]{0,8}"
    r"(?:by default |(?:in|by) (?:contrast|comparison) |currently |相比之下 ?|默认情况下 ?|根据文档 ?|目前 ?)?"
    r"(?:the |(?:for|in|^with) (?=[^\s,]+,)|[对至]于 ?|使用 ?(?=[!-~]+ ?(?:需|要求|必须|时))"
    r"|在 ?(?=[^\s,，]+ ?[中里]))?"
)
_AN_AMOUNT = (
    r"(?<![\d.,$€£¥])[$€£¥]?\d[\d.,]{0,20}(?: ?(?:[kmgt]i?b|%|[万美]?元)| [a-z]+s)?(?: ?(?:per |an? |/)[a-z]+){0,2}"
)
_IN_TURN = re.compile(r"respectively|分别", re.IGNORECASE)
_AGAINST_THE_OTHER = re.compile(
    r"\b(?:vs|versus|against|compared (?:to|with)|instead of|rather than|unlike the)\b.{0,80}\d"
    r"|\b(?:rival|competitor|counterpart|latter|the other(?=[^\w ]|$| (?:one|tool|product)))\b|后者|对手|竞品"
    # That a thing lacks what the other has is shown by the other's passage.
    r"|(?:\b(?:ha(?:s|ve) no|no equivalent of|avoids?|lacks?)|(?:not|n['’]t) (?:need|require|have|use)"
    r"|[不无][需必]要?|不要求|避免|没有|未[找提][到及]?) ?(?:the |an? )?(?-i:[A-Z][A-Za-z]* ?)?\W?\d",
    re.I,
)
_BOTH = re.compile(
    rf"\W*(?:both\b|[两二]者[都均])"
    rf"(?:{CODE_SPAN}|{QUOTATION}|(?!: |\b(?:but|(?:al)?though|while)\b)[^;(—；：（但])*+",
    re.I,
)
_A_PRONOUN = re.compile(
    r"It (?:also |only )?(?:costs|is|charges|has|offers|includes|allows|starts|uses|needs|requires|defaults|supports"
    r"|keeps|stores|runs)\b|Its |它(?!比|们)|其(?![他它中余实次])"
)
# Chinese leaves out a subject that stays the same. A sentence that weighs the things has another.
_NO_SUBJECT = re.compile(
    r"(?!.*(?:[两二三各]者|[两各][家款个种]|其[他它余]|另一|分别|平均|[比则都均]|最[便贵快慢]))"
    r"(?:(?:此外|另外|同时)，)?(?:\d{4} ?年|每|按|还(?!是)|也(?!就)|并|支持|可(?![见是能])|提供|最多|默认)"
)


class Subject:
    """The thing that a report is speaking of, from one claim to the next."""

    def __init__(self, compared: Sequence[str]) -> None:
        self._compared, self._last = compared, list[str]()

    def above(self, statement: Statement) -> Statement:
        """If the claim goes on about that thing, it stands under the thing's name, as under a heading."""
        wording, is_a_cell = statement.wording, statement.heads and not statement.above
        goes_on = not is_a_cell and (_A_PRONOUN.match(wording) or (statement.follows and _NO_SUBJECT.match(wording)))
        same = self._last if goes_on else []
        named = [name for name in self._compared if has_name(wording, name)]
        starts_it = len(named) == 1 and name_pattern(named[0]).match(wording.lstrip("* "))
        self._last = named if starts_it else [] if named else same
        return replace(statement, above=(*same, *statement.above))


def clauses(statement: Statement, compared: Sequence[str]) -> Iterator[tuple[Statement, set[str]]]:
    """The claim, cut where a thing becomes the subject, with the things that each piece may be about.

    In "cheaper than Acme", Acme is not the subject. A piece with no subject is about what its headings name.
    """

    def named(text: str) -> set[str]:
        return {name for name in compared if has_name(text, name)}

    if not compared or statement.is_code:
        yield statement, set()
        return
    wording = statement.wording
    headed = next(filter(None, map(named, [*statement.above[:1], statement.heads, *statement.above[1:]])), set())
    starts, ends = _subjects_at(wording, compared)
    if _IN_TURN.search(wording) or (statement.is_quoted and starts):
        starts, ends = [at for at in starts if not at], []
    if both := _BOTH.match(wording):  # What follows the first clause mostly says how the two differ.
        ends.append(both.end())
    for start, end in pairwise(sorted({0, *starts, *ends, len(wording)})):
        piece = wording[start:end]
        subjects = named(piece) if start in starts else set() if start else headed and headed | named(piece)
        yield replace(statement, text=piece), set() if _AGAINST_THE_OTHER.search(piece) else subjects


def is_of_both(clause: str, compared: Sequence[str]) -> bool:
    """Whether it says the same of two things. With one name in it, "both" means two parts of that thing."""
    if len(compared) != 2 or not _BOTH.match(clause) or _IN_TURN.search(clause) or _AGAINST_THE_OTHER.search(clause):
        return False
    return sum(has_name(clause, name) for name in compared) != 1


def _subjects_at(wording: str, compared: Sequence[str]) -> tuple[list[int], list[int]]:
    """Where a thing becomes the subject, and where one that only stands with its figure stops being that."""
    name = "(?:" + "|".join(name_pattern(each).pattern for each in compared) + ")"
    # "Acme and Bolt" is one subject, and a quotation is never cut.
    passed = rf"{name}\W{{0,4}}(?:and|or)\W{{1,4}}{name}|{CODE_SPAN}|{QUOTATION}"
    # As in "$4 for Acme", "in Acme is $4", "Acme ($4)" and "Acme's $4".
    with_its_figure = (
        rf"(?:{_AN_AMOUNT} for|(?<!\bof ){_AN_AMOUNT} in) {name}(?=\s*(?:[,.;]|and\b(?! {name})|but\b|$))"
        rf"|\b(?:of|in|for) {name} (?:is|are|starts at|defaults to) (?>{_AN_AMOUNT})(?! (?:for|in) {name})"
        rf"|{name}(?:['’]s |的 ?){_AN_AMOUNT}|{name} ?[(（]{_AN_AMOUNT}\s*[)）]"
    )
    pattern = rf"(?P<subject>{_BEFORE_A_SUBJECT}(?={name}))|(?P<paired>{with_its_figure})|{passed}"
    found = list(re.finditer(pattern, wording, re.IGNORECASE))
    subjects = {it.end(): it.start() for it in found if it["subject"] is not None}
    paired = [it for it in found if it["paired"] and it.start() not in subjects]
    return [*subjects.values(), *(it.start() for it in paired)], [it.end() for it in paired]
