"""Finds the tables of a PDF's page that have no lines, by where their words stand."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

_A_FIGURE = re.compile(r"[-−+(]?[$€£¥￥]? ?[-−(]?\d[\d,.]* ?%?\)?")
_NO_FIGURE = re.compile(r"(?i)n[/.]?a\.?|[-—–]+")
_LEAST_GAP = 0.8  # Between cells, in heights of a line. A space is a third of that.
_CLEAR_GAP = 2


@dataclass(frozen=True)
class Word:
    text: str
    left: float
    bottom: float
    right: float
    top: float

    @property
    def height(self) -> float:
        return self.top - self.bottom

    def is_over(self, other: "Word") -> bool:
        return self.left < other.right and other.left < self.right

    def is_beside(self, other: "Word") -> bool:
        return self.bottom < other.top and other.bottom < self.top


def tables_with_gaps(lines: list[list[Word]]) -> Iterator[list[list[str]]]:
    """Only those with an empty cell, since plain lines tell the rest as well."""
    words = [word for line in lines for word in line]
    above: list[Word] = []
    rows: list[list[Word]] = []
    for cells in [*map(_cells, lines), []]:
        wide = next((row for row in rows if len(row) > 1), above)
        # A label alone, such as "Current assets", does not end the table.
        if _is_a_row(cells) or (len(cells) == 1 and len(wide) > 1 and cells[0].right < wide[1].left):
            rows.append(cells)
            continue
        while rows and len(rows[-1]) == 1:
            rows.pop()
        if rows and (table := _table(above, rows, words)):
            yield table
        above, rows = cells, []


def _cells(line: list[Word], gap: float = _LEAST_GAP) -> list[Word]:
    cells: list[Word] = []
    for word in line:
        # In accounts, a currency's sign stands far from its figure.
        if cells and (word.left - cells[-1].right < gap * word.height or cells[-1].text in "$€£¥￥"):
            cells[-1] = replace(cells[-1], text=f"{cells[-1].text} {word.text}", right=max(word.right, cells[-1].right))
        else:
            cells.append(word)
    return cells


def _is_a_row(cells: list[Word]) -> bool:
    """Unlike a header, which may have years."""
    values = (it.text for it in cells[1:] if not re.fullmatch(r"(?:19|20)\d\d", it.text))
    return any(_A_FIGURE.fullmatch(text) or _NO_FIGURE.fullmatch(text) for text in values)


def _columns(rows: list[list[Word]]) -> list[Word]:
    columns: list[Word] = []
    for cell in sorted((cell for row in rows for cell in row), key=lambda it: it.left):
        if columns and columns[-1].is_over(cell):
            columns[-1] = replace(columns[-1], right=max(cell.right, columns[-1].right))
        else:
            columns.append(cell)
    return columns


def _table(above: list[Word], lines: list[list[Word]], words: list[Word]) -> list[list[str]]:
    rows = [line for line in lines if len(line) > 1]
    header = [above] if _is_the_header(above, lines[0][0], rows) else []
    columns = _columns(header + rows)
    # Cells that are out of line would pass for more columns.
    if len(columns) < 3 or not any(_fills(row, columns) for row in header + rows):
        return []
    gaps = [(row[0], column) for row in rows for column in columns[1:] if not any(map(column.is_over, row))]
    if not gaps or any(sum(map(column.is_over, row)) > 1 for row in rows for column in columns):
        return []
    # A cell of several lines is not in its row's line of text.
    if any(it.is_over(column) and it.is_beside(first) for first, column in gaps for it in words):
        return []
    return [_placed(line, columns) if len(line) > 1 else [line[0].text] for line in header + lines]


def _is_the_header(line: list[Word], first: Word, rows: list[list[Word]]) -> bool:
    # The order of a page's text need not be that in which it stands.
    if len(line) < 2 or not 0 < line[0].bottom - first.bottom < 4 * first.height:
        return False
    columns = _columns([line, *rows])
    # Only the header shows a column that is empty all through, but a wide space in a name must not pass for one.
    return _fills(line, columns) and (len(columns) <= len(_columns(rows)) or _cells(line, _CLEAR_GAP) == line)


def _fills(row: list[Word], columns: list[Word]) -> bool:
    """One cell in each column. The corner may be empty."""
    return all(sum(map(column.is_over, row)) == 1 for column in columns[1:])


def _placed(row: list[Word], columns: list[Word]) -> list[str]:
    return [" ".join(cell.text for cell in row if cell.is_over(column)) for column in columns]
