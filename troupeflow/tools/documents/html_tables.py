"""Reads an HTML table. Unlike a Word file's, a page's seldom has a header that is not marked as one."""

import re
from dataclasses import replace
from itertools import takewhile

from troupeflow.tools.documents.blocks import Block, Cell, table_blocks, unit_in, unmerged
from troupeflow.tools.documents.forms import form_lines
from troupeflow.tools.documents.headless import by_place, names_figures
from troupeflow.tools.documents.hidden import HIDDEN
from troupeflow.tools.documents.terms import width

_A_VALUE = re.compile(r"(?!(?:19|20)\d\d ?年?$)\W*\d|\W+$|(?i:yes|no)$")
_HIDDEN_CELL = re.compile(r"(?s)\(hidden: ((?:(?!\(hidden: ).)*)\)")
_A_PERIOD = re.compile(r"[^$€£¥￥]{0,20}(?<![\d.])(?:19|20)\d\d(?:[AEF]| ?[QH]\d| ?[年(（/-].{0,10})?")
_ENDS_IN_A_UNIT = re.compile(r"^[^\W\d].*[(（][^()（）]{1,12}[)）]$")
_A_LAST_COLUMN = re.compile(
    r"(?:Description|Meaning|Explanation|Purpose|Return|Result|Example|Default|Note|Comment|Remark)s?"
    r"|说明|描述|含义|备注|用途|示例|默认值|职[务位]"
)
_A_NAME = 40  # The widest that a column has.


def page_table(rows: list[list[Cell]]) -> list[Block]:
    """Where the header is in doubt, cells get no names, which is better than wrong ones."""
    if code := _numbered_code(rows):
        return [Block(code, "code")]
    texts = [row for row in unmerged(rows) if any(row)]
    if not texts or _has_a_header(rows) or form_lines(texts):
        return headed_table(rows)
    are_pairs = any(_is_a_pair(*row) for row in rows if len(row) == 2)
    unit = unit_in(takewhile(lambda row: sum(map(bool, row)) == 1, texts))
    lines = (
        # A second line would pass for another row.
        by_place([" ".join(cell.split()) for cell in row] if sum(map(bool, row)) > 1 else row, are_pairs)
        for row in unmerged(map(_with_needed_spans, rows))
        if any(row)
    )
    return [Block(line, "row", unit) for line in lines]


def _numbered_code(rows: list[list[Cell]]) -> str:
    """Highlighters lay code out as one row, with the numbers of its lines in the first cell."""
    *before, last = rows[0] if len(rows) == 1 and rows[0] else [Cell("")]
    return last.code if all(not it.text or "".join(it.code.split()).isdecimal() for it in before) else ""


def _with_needed_spans(row: list[Cell]) -> list[Cell]:
    """A merged cell is repeated only where the cells after it would otherwise change columns."""
    needed = len(row) - 1 if len(row) > 2 else 0
    return [*row[:needed], *(replace(cell, columns=1) for cell in row[needed:])]


def headed_table(rows: list[list[Cell]]) -> list[Block]:
    """A table that is hidden as a whole is labelled once."""
    is_hidden = all(_HIDDEN_CELL.fullmatch(cell.text) for row in rows for cell in row if cell.text)
    if is_hidden:
        rows = [[replace(cell, text=_HIDDEN_CELL.sub(r"\1", cell.text)) for cell in row] for row in rows]
    first = next((row for row in rows if len(row) > 1), [])
    is_marked = all(cell.is_bold for cell in first if cell.text)
    blocks = table_blocks(unmerged(_with_labels_marked(rows)), starts_with_header=True, is_sure=is_marked)
    return [replace(it, headings=(*it.headings, HIDDEN)) if is_hidden else it for it in blocks]


def _with_labels_marked(rows: list[list[Cell]]) -> list[list[Cell]]:
    """A header is bold all through. Where bold and plain cells take turns, the bold ones are a form's labels."""
    wide = [row for row in rows if len(row) > 1]
    if len(wide) < 2 or any([it.is_bold for it in row] != [True, False] * (len(row) // 2) for row in wide[:2]):
        return rows
    return [[_as_a_label(cell) if len(row) > 1 and not at % 2 else cell for at, cell in enumerate(row)] for row in rows]


def _as_a_label(cell: Cell) -> Cell:
    return replace(cell, text=cell.text.rstrip(":：") + ":") if cell.is_bold else cell


def _has_a_header(rows: list[list[Cell]]) -> bool:
    wide = [row for row in rows if len(row) > 1 and any(cell.text for cell in row[1:])]
    if len(wide) < 2:  # A single column may have one too.
        return not wide and [row[0].is_bold for row in rows if row][:2] == [True, False]
    first, *others = wide
    if all(cell.is_bold for cell in first if cell.text):
        return True
    if len(first) == 2:  # As pairs, they read well without one, unless it has their unit.
        return bool(_ENDS_IN_A_UNIT.search(first[1].text)) and all(_A_VALUE.match(row[1].text) for row in others)
    if all(_A_PERIOD.fullmatch(cell.text) for cell in first[1:] if cell.text):  # Accounts have empty cells between.
        return not any(_A_PERIOD.fullmatch(cell.text) for cell in others[0][1:])
    if [cell.is_bold for cell in first] == [True, False] * (len(first) // 2):  # A form's labels and values.
        return True
    if names_figures([*unmerged(wide)]):
        return True
    if first[0].is_bold or not all(cell.text for cell in first[1:]):
        return False
    below = {cell.text for row in others for cell in row}
    is_data = any(width(it.text) > _A_NAME or _A_VALUE.match(it.text) or it.text in below for it in first if it.text)
    return not is_data and (any(map(_A_VALUE.match, below)) or bool(_A_LAST_COLUMN.fullmatch(first[-1].text)))


def _is_a_pair(label: Cell, value: Cell) -> bool:
    """Two columns of names may as well be two lists."""
    is_a_label = label.is_bold or label.text.endswith((":", "："))
    return is_a_label or bool(_A_VALUE.match(value.text)) or width(value.text) > _A_NAME
