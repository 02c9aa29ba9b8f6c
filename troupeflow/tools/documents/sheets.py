"""Reads Excel's sheets, with each value as its cell shows it."""

import io
import re
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, time
from typing import Any

from troupeflow.state.errors import missing_extra
from troupeflow.tools.documents.blocks import Block, Heading, sheet_tables, under_headings

# Merged cells and hidden rows are known only of a workbook that is loaded whole, which takes 50 times its size.
_LOADED_WHOLE = 5_000_000
_LITERAL = re.compile(r'"[^"]*"|\\.|_.|\[[^\]]*\]')
_CURRENCY = re.compile(r"(?:US|HK|NT)?[$€£¥￥]")


def sheet_blocks(data: bytes) -> Iterator[Block]:
    try:
        from openpyxl import load_workbook  # type: ignore[import-untyped]
    except ImportError:
        raise missing_extra("documents", "Reading Excel") from None
    parts: list[Block | Heading] = []
    whole = load_workbook(io.BytesIO(data), data_only=True) if len(data) < _LOADED_WHOLE else None
    # Read whole, a sheet with one far cell would give millions of empty ones.
    with closing(load_workbook(io.BytesIO(data), read_only=True, data_only=True)) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs write a wrong size, and rows would be lost.
            rows = [[*map(_shown, row)] for row in sheet.rows]
            blocks = list(sheet_tables(_laid_out(rows, whole[sheet.title]) if whole else rows))
            title = sheet.title + " (hidden)" * (sheet.sheet_state != "visible")
            parts += [Heading(title, 1), *blocks] if blocks else []
    return under_headings(parts)


def _laid_out(rows: list[list[str]], sheet: Any) -> list[list[str]]:
    """A merged cell's text in each place that it covers. A title or a note stays one cell."""
    for merged in sheet.merged_cells.ranges:
        left, top, right, bottom = merged.bounds
        first = rows[top - 1] if top <= len(rows) else []
        text, is_alone = "".join(first[left - 1 : left]), len(set(filter(None, first))) == 1
        right = left if is_alone else min(right, max(map(len, rows[top - 1 : bottom + 1]), default=0))
        for row in rows[top - 1 : bottom] if text else ():
            row += [""] * (right - len(row))
            row[left - 1 : right] = [text] * (right - left + 1)
    for number, row in enumerate(rows, 1):
        if any(row) and number in sheet.row_dimensions and sheet.row_dimensions[number].hidden:
            row[next(at for at, text in enumerate(row) if text)] += " (hidden)"
    return rows


def _shown(cell: Any) -> str:
    text = "" if cell.data_type == "e" else as_formatted(cell.value, cell.number_format or "")
    return f"~~{text}~~" if text and cell.font and cell.font.strike else text


def as_formatted(value: object, form: str) -> str:
    """With what its number format adds to its meaning: a currency, per cent, or the zeros of a code."""
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else str(value)
    digits = _LITERAL.sub("", form := form.partition(";")[0])
    number = value * 100 if "%" in digits else value
    # Excel itself keeps 15 digits, so 0.1 + 0.2 is 0.3.
    text = str(number) if isinstance(number, int) else f"{number:.15g}"
    if len(text.partition(".")[2]) > 4 and "0" in digits and "E" not in digits:  # It is the result of a division.
        text = f"{number:.{len(re.findall('[0#]', digits.partition('.')[2]))}f}"
    currency = _CURRENCY.search(form.replace("[$", "["))
    text = text.zfill(len(digits)) if set(digits) == {"0"} else text
    return re.sub(r"(?=\d)", currency[0] if currency else "", text, count=1) + "%" * ("%" in digits)
