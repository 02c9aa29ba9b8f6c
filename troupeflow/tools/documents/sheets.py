"""Reads Excel's sheets, with each value as its cell shows it."""

import io
import re
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, time
from typing import Any

from troupeflow.state.errors import missing_extra
from troupeflow.tools.documents.blocks import Block, Heading, sheet_tables, under_headings

_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_HIDDEN_ROW = re.compile(rb'<(?:\w+:)?row(?=[^>]* hidden="[1t])[^>]* r="(\d+)"')
_LITERAL = re.compile(r'"[^"]*"|\\.|_.|\[[^\]]*\]')
_CURRENCY = re.compile(r"[A-Z]{0,2}[$€£¥￥₹₩₽]|\b[A-Z]{3}\b")


def sheet_blocks(data: bytes) -> Iterator[Block]:
    try:
        from openpyxl.reader.excel import ExcelReader  # type: ignore[import-untyped]
    except ImportError:
        raise missing_extra("documents", "Reading Excel") from None
    parts: list[Block | Heading] = []
    # Loaded whole, a workbook takes 50 times its size. Read row by row, only its XML tells what is merged or hidden.
    reader = ExcelReader(io.BytesIO(data), read_only=True, data_only=True)
    reader.read()
    files = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
    with closing(reader.wb) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs write a wrong size, and rows would be lost.
            rows = [[*map(_shown, row)] for row in sheet.rows]
            blocks = list(sheet_tables(_laid_out(rows, reader.archive.read(files[sheet.title]))))
            title = sheet.title + " (hidden)" * (sheet.sheet_state != "visible")
            parts += [Heading(title, 1), *blocks] if blocks else []
    return under_headings(parts)


def _laid_out(rows: list[list[str]], xml: bytes) -> list[list[str]]:
    """A merged cell's text in each place that it covers. A title or a note stays one cell."""
    from openpyxl.utils import range_boundaries  # type: ignore[import-untyped]

    for merged in _MERGED.findall(xml):
        left, top, right, bottom = range_boundaries(merged.decode())
        first = rows[top - 1] if top <= len(rows) else []
        text, is_alone = "".join(first[left - 1 : left]), len(set(filter(None, first))) == 1
        right = left if is_alone else min(right, max(map(len, rows[top - 1 : bottom + 1]), default=0))
        for row in rows[top - 1 : bottom] if text else ():
            row += [""] * (right - len(row))
            row[left - 1 : right] = [text] * (right - left + 1)
    for number in map(int, _HIDDEN_ROW.findall(xml)):
        if number <= len(rows) and any(row := rows[number - 1]):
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
        text = text if float(text) else f"{number:.4g}"
    currency = _CURRENCY.search(re.sub(r"\[\$|\[[^$\]]*\]|\\", "", form))
    text = text.zfill(len(digits)) if set(digits) == {"0"} else text
    return re.sub(r"(?=\d)", currency[0] if currency else "", text, count=1) + "%" * ("%" in digits)
