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
    if _has_a_header(rows) or form_lines(texts):
        return headed_table(rows)
    lines = (_line(row) for row in unmerged([replace(cell, columns=1) for cell in row] for row in rows) if any(row))
    return [Block(line, "row") for line in lines]


def _has_a_header(rows: list[list[Cell]]) -> bool:
    wide = [row for row in rows if len(row) > 1 and any(cell.text for cell in row[1:])]
    if len(wide) < 2:
        return False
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
    return not any(width(it.text) > _A_NAME or _A_VALUE.match(it.text) or it.text in below for it in first if it.text)


def _line(row: list[str]) -> str:
    if len(row) == 2:
        return ": ".join(filter(None, [row[0].rstrip(":："), row[1]]))
    return "; ".join(cell or "—" for cell in row)  # Without the empty cells, the others would change columns.
