"""Tells which of the compared things each part of a claim is about."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from troupeflow.tools.citations.claims import CODE_SPAN, QUOTATION, Statement
from troupeflow.tools.documents.terms import has_name, name_pattern

_BEFORE_A_SUBJECT = (
    r"(?:^|[,;:，；：]|\b(?:and|but|while|whereas)\b|[而但]|其中|方面)[^\w`'\"“‘「『]{0,8}(?:the |for |[对至]于)?"
)
_AN_AMOUNT = r"(?<![\d.,$€£¥])[$€£¥]?\d[\d.,]{0,20}(?: ?(?:[kmgt]i?b|%)| [a-z]+s)?(?: ?(?:per |an? |/)[a-z]+){0,2}"
_IN_TURN = re.compile(r"respectively|分别", re.IGNORECASE)
_AGAINST_THE_OTHER = re.compile(
    r"\b(?:vs|versus|against|compared (?:to|with)|instead of|rather than|rival|latter)\b|后者|对手", re.IGNORECASE
)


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
    starts = _subjects_at(wording, compared)
    if _IN_TURN.search(wording) or (statement.is_quoted and starts):
        starts = [at for at in starts if not at]
    for start, end in zip([0, *starts], [*starts, len(wording)], strict=True):
        if piece := wording[start:end]:
            subjects = named(piece) if start in starts else headed and headed | named(piece)
            against = _AGAINST_THE_OTHER.search(piece)
            has_figure = against and re.search(r"\d", piece[against.end() :])
            yield replace(statement, text=piece), set() if has_figure else subjects


def _subjects_at(wording: str, compared: Sequence[str]) -> list[int]:
    name = "(?:" + "|".join(name_pattern(each).pattern for each in compared) + ")"
    # "Acme and Bolt" is one subject, and a quotation is never cut.
    passed = rf"{name}\W{{0,4}}(?:and|or)\W{{1,4}}{name}|{CODE_SPAN}|{QUOTATION}"
    # As in "$4 for Acme", "the price of Acme is", "Acme ($4)" and "Acme's $4".
    with_its_figure = (
        rf"{_AN_AMOUNT} for {name}(?!['’]s| (?:users|customers))|\bof {name} (?:is|starts)\b"
        rf"|{name}(?: ?[(（]|['’]s |的 ?)[$€£¥]?\d"
    )
    subject = rf"{_BEFORE_A_SUBJECT}(?={name})|(?={with_its_figure})(?:{name}|.)"
    found = re.finditer(rf"(?P<subject>{subject})|{passed}", wording, re.IGNORECASE)
    return [each.start() for each in found if each["subject"] is not None]
