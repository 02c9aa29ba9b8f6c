"""Tells a table that starts with data. Taken for a header, its first row would give every cell a false name."""

import re
from itertools import pairwise

from troupeflow.tools.documents.terms import width

NO_FIGURE_YET = re.compile(r"(?i)tb[acd]|n/?a|none|unknown|pending|free|[-—–/?]+|待\w{1,2}|暂?无|未\w{1,2}|面议|免费")
_A_VALUE = re.compile(r"\W{0,3}\d")
_A_FIGURE = re.compile(r"\W{0,3}\d[\d,.]{0,20} ?\S{0,4}")
_A_NUMBER = re.compile(r"\d+(?:[,.]\d+)*")
# Columns are often named by times.
_A_TIME = re.compile(r"(?:19|20)\d\d(?![\d,]| ?[元人])|\d[月日号季QH]")
_A_SENTENCE = re.compile(r"[.。]$")
_A_NAME = 60  # The widest that a column has.
_SAMPLE = 20


def starts_with_data(table: list[list[str]]) -> bool:
    """Whether a cell of the first row is like those under it. In doubt it is a header, as in most tables."""
    first, *rows = table[:_SAMPLE]
    if not rows or len(first) < 2 or not first[0] or _has_a_scale(first[1:]):
        return False
    columns = [[_kind(row[at]) for row in rows if any(row[at : at + 1])] for at in range(1, len(first))]
    kinds = [_kind(cell) for cell in first[1:]]
    if len(first) == 2:  # In a list of properties, each value is of its own kind.
        return bool(kinds[0]) and (kinds[0] in columns[0] or len(set(columns[0])) > 1)
    filled = [
        (cell, kind, below) for cell, kind, below in zip(first[1:], kinds, columns, strict=True) if cell and below
    ]
    if any(_is_a_name(cell) and all("0" in kind for kind in below) for cell, _, below in filled):
        return False
    return any(kind and 2 * below.count(kind) >= len(below) for _, kind, below in filled)


def names_figures(table: list[list[str]]) -> bool:
    """Whether the first row names a column of figures, and has no figure like those under it."""
    first, *rows = table[:_SAMPLE]
    names_one = False
    for at, name in enumerate(first[1:], 1):
        below = [row[at] for row in rows if any(row[at : at + 1])]
        shapes = {_A_NUMBER.sub("0", cell) for cell in below}
        if _A_VALUE.match(name) and _A_NUMBER.sub("0", name) in shapes:
            return False
        may_name = 0 < width(name) <= _A_NAME and not NO_FIGURE_YET.fullmatch(name)
        if may_name and len(below) > 1 and all(map(_A_FIGURE.fullmatch, below)):
            names_one = names_one or not _A_VALUE.match(name) or len(shapes) == 1
    return names_one


def by_place(row: list[str], are_pairs: bool = False) -> str:
    if len(row) == 2 and (are_pairs or not all(row)):
        return ": ".join(filter(None, [row[0].rstrip(":："), row[1]]))
    return "; ".join(cell or "—" for cell in row)  # Without the empty cells, the others would change columns.


def _kind(cell: str) -> str:
    """What stands around a value's digits, such as "$0". Empty for what may name a column."""
    if width(cell) > _A_NAME and _A_SENTENCE.search(cell):
        return "sentence"
    return _A_NUMBER.sub("0", cell) if _A_VALUE.match(cell) and not _A_TIME.search(cell) else ""


def _is_a_name(cell: str) -> bool:
    return not _kind(cell) and not NO_FIGURE_YET.fullmatch(cell)


def _has_a_scale(cells: list[str]) -> bool:
    """As in "Threads | 8 | 16 | 32", "Quantity | 10 | 50 | 100", or the days of a month."""
    numbers = [int(digits) for cell in cells if (digits := cell.removesuffix("%")).isdecimal() and len(cell) < 10]
    steps = list(pairwise(numbers))
    rises = len(steps) > 1 and all(left < right for left, right in steps)
    is_even = len({right - left for left, right in steps}) == 1 or all(right == 2 * left for left, right in steps)
    are_round = len(numbers) == len(cells) and all(number < 5 or not number % 5 for number in numbers)
    return rises and (is_even or are_round or numbers[:2] in ([0, 1], [1, 2]))
