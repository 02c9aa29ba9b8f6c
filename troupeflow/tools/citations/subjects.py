"""Tells which of the compared things each part of a claim is about."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from troupeflow.tools.citations.claims import CODE_SPAN, QUOTATION, Statement
from troupeflow.tools.documents.terms import has_name, name_pattern

_BEFORE_A_SUBJECT = r"(?:^|[,;:，；：]|\b(?:and|but|while|whereas)\b|[而但])[^\w`'\"“‘「『]{0,8}(?:the )?"
_IN_TURN = re.compile(r"respectively|分别", re.IGNORECASE)
_AGAINST_THE_OTHER = re.compile(r"\b(?:vs|versus|against|compared (?:to|with)|rival|latter)\b|后者|对手", re.IGNORECASE)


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
            yield replace(statement, text=piece), set() if _AGAINST_THE_OTHER.search(piece) else subjects


def _subjects_at(wording: str, compared: Sequence[str]) -> list[int]:
    name = "(?:" + "|".join(name_pattern(each).pattern for each in compared) + ")"
    # "Acme and Bolt" is one subject, and a quotation is never cut.
    passed = rf"{name}\W{{0,4}}(?:and|or)\W{{1,4}}{name}|{CODE_SPAN}|{QUOTATION}"
    found = re.finditer(rf"(?P<subject>{_BEFORE_A_SUBJECT}(?={name}))|{passed}", wording, re.IGNORECASE)
    return [each.start() for each in found if each["subject"] is not None]
