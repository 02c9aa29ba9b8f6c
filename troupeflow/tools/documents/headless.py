"""Tells a table that starts with data. Taken for a header, its first row would give every cell a false name."""

import re
from itertools import pairwise

from troupeflow.tools.documents.terms import width

NO_FIGURE_YET = re.compile(r"(?i)tb[acd]|n/?a|none|unknown|pending|free|[-—–/?]+|待\w{1,2}|暂?无|未\w{1,2}|面议|免费")
_A_VALUE = re.compile(r"\W{0,3}\d")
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
    """As in "Threads | 8 | 16 | 32", or the days of a month."""
    numbers = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 10]
    steps = list(pairwise(numbers))
    rises = len(steps) > 1 and all(left < right for left, right in steps)
    is_even = len({right - left for left, right in steps}) == 1 or all(right == 2 * left for left, right in steps)
    return rises and (is_even or numbers[:2] in ([0, 1], [1, 2]))
