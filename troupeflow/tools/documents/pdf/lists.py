"""Tells the lines of a PDF's list that has no bullets, such as a price list, from those of a paragraph."""

import re
from itertools import pairwise, takewhile

from troupeflow.tools.documents.pdf.lines import FULL_WIDTH, Line
from troupeflow.tools.documents.pdf.prices import A_PRICE, ends_in_a_price
from troupeflow.tools.documents.terms import width

_ENDS_IN_FIGURES = re.compile(r"(?:[\d.][%)]?|[-–]) \W?\d[\d.,e+-]*(?<=\d)[%)]?$")
_ENDS_IN_A_FIGURE = re.compile(r" \d[\d.,]*(?<=\d)%?$")
_A_LETTERED_ITEM = re.compile(r"\(?(?:[a-z]|[ivx]{2,4})[.)] ")
_LEADS_ON = re.compile(r"\b(?:an?|the|of|to|in|on|at|by|as|for|from|with|and|or|not|is|are|than|that)$")
_PROSE = re.compile(rf"^[a-z]|。|[a-z]{{3}}\. |[.,;!?，、；！？\ufffe][\W⁰¹²³⁴-⁹]*$|{_LEADS_ON.pattern}")
_ENDS_A_SENTENCE = re.compile(r"\w[.!?](?: [A-Z]|$)")
_NARROWEST_COLUMN = 25  # In letters.
_MOST_LINES = 12
_PAGE_MARGIN = 90  # In points.


def starts_an_entry(lines: list[Line], at: int) -> bool:
    """Joined to the line before, its name would stand beside that line's price."""
    pair = [line.text for line in lines[at - 1 : at + 1]]
    return (
        all(_ENDS_IN_FIGURES.search(text[-40:]) for text in pair)
        or all(width(text) < FULL_WIDTH and _ENDS_IN_A_FIGURE.search(text) for text in pair)
        or any(all(map(is_marked, pair)) for is_marked in (ends_in_a_price, A_PRICE.match, _A_LETTERED_ITEM.match))
        or _is_a_stack(lines[at - 1 : at + _MOST_LINES])
    )


def wraps_in_a_column(line: Line, following: Line) -> bool:
    """A brochure's lines are as short as a list's, and a name or a price may start one."""
    is_a_sentence = line.text[0].islower() and line.text[-1].islower() and _ENDS_A_SENTENCE.search(following.text)
    return width(line.text) >= _NARROWEST_COLUMN and bool(_LEADS_ON.search(line.text) or is_a_sentence)


def _is_a_stack(lines: list[Line]) -> bool:
    """The first stops well short of the page's edge, and none of the stack reads as part of a sentence."""
    first, second = lines[:2]
    if first.room < _PAGE_MARGIN + second.first_word + first.size or abs(first.left - second.left) > first.size / 2:
        return False
    under = [line for _, line in takewhile(lambda it: 0 < it[0].y - it[1].y < 1.8 * first.size, pairwise(lines))]
    return bool(under) and not any(_PROSE.search(line.text) for line in [first, *under])
