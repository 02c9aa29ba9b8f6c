"""Reads a web page's table. Unlike a document's, it often has no header."""

import re
from dataclasses import replace

from troupeflow.tools.documents.blocks import Block, Cell, unmerged
from troupeflow.tools.documents.forms import form_lines
from troupeflow.tools.documents.html import headed_table
from troupeflow.tools.documents.terms import width

_A_VALUE = re.compile(r"(?!(?:19|20)\d\d ?年?$)\W*\d|\W+$|(?i:yes|no)$")
_A_NAME = 40  # The widest that a column has.


def table(rows: list[list[Cell]]) -> list[Block]:
    """Where the header is in doubt, cells get no names, which is better than wrong ones."""
    texts = [row for row in unmerged(rows) if any(row)]
    if not texts or _has_a_header(rows) or form_lines(texts):
        return headed_table(rows)
    are_pairs = any(_is_a_pair(*row) for row in rows if len(row) == 2)
    lines = (
        _line(row, are_pairs)
        for row in unmerged([replace(cell, columns=1) for cell in row] for row in rows)
        if any(row)
    )
    return [Block(line, "row") for line in lines]


def _has_a_header(rows: list[list[Cell]]) -> bool:
    wide = [row for row in rows if len(row) > 1 and any(cell.text for cell in row[1:])]
    if len(wide) < 2:  # A single column may have one too.
        return not wide and [row[0].is_bold for row in rows if row][:2] == [True, False]
    first, *others = wide
    if all(cell.is_bold for cell in first if cell.text):
        return True
    if len(first) == 2:  # As pairs, they read well with or without one.
        return False
    if [cell.is_bold for cell in first] == [True, False] * (len(first) // 2):  # A form's labels and values.
        return True
    if first[0].is_bold or not all(cell.text for cell in first[1:]):
        return False
    below = {cell.text for row in others for cell in row}
    is_data = any(width(it.text) > _A_NAME or _A_VALUE.match(it.text) or it.text in below for it in first if it.text)
    return not is_data and any(map(_A_VALUE.match, below))


def _is_a_pair(label: Cell, value: Cell) -> bool:
    """Two columns of names may as well be two lists."""
    is_a_label = label.is_bold or label.text.endswith((":", "："))
    return is_a_label or bool(_A_VALUE.match(value.text)) or width(value.text) > _A_NAME


def _line(row: list[str], are_pairs: bool) -> str:
    if len(row) == 2 and (are_pairs or not all(row)):
        return ": ".join(filter(None, [row[0].rstrip(":："), row[1]]))
    return "; ".join(cell or "—" for cell in row)  # Without the empty cells, the others would change columns.
