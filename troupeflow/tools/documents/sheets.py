"""Reads Excel's sheets, with each value as its cell shows it."""

import io
import re
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, time
from typing import Any
from xml.etree import ElementTree

from troupeflow.state.errors import missing_extra
from troupeflow.tools.documents.blocks import Block, Heading, sheet_tables, standing, under_headings
from troupeflow.tools.documents.hidden import HIDDEN, HIDDEN_ROW

_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_HIDDEN_ROW = re.compile(rb'<(?:\w+:)?row(?=[^>]* hidden="[1t])[^>]* r="(\d+)"')
_HIDDEN_COLUMNS = re.compile(rb'<(?:\w+:)?col(?=[^>]* hidden="[1t])(?=[^>]* min="(\d+)")[^>]* max="(\d+)"')
_STRIKES = re.compile(rb"<(?:\w+:)?strike\b")
_LITERAL = re.compile(r'"[^"]*"|\\.|_.|\[[^\]]*\]')
# Each comma after the digits divides by 1000, for a heading such as "in thousands". Before a unit, the value is right.
_SCALED = re.compile(r"[^0#?<>=]*[#0,.]*[#0](,+)(?:_.| )*")
_CURRENCY = re.compile(r"[A-Z]{0,2}[$€£¥￥₹₩₽]|\b[A-Z]{3}\b")


def sheet_blocks(data: bytes) -> Iterator[Block]:
    try:
        from openpyxl.reader.excel import ExcelReader  # type: ignore[import-untyped]
    except ImportError:
        raise missing_extra("documents", "Reading Excel") from None
    parts: list[Block | Heading] = []
    # Loaded whole, a workbook takes 50 times its size. Read row by row, only its XML tells what is merged or hidden.
    reader = ExcelReader(io.BytesIO(data), read_only=True, data_only=True, rich_text=True)
    reader.read()
    files = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
    with closing(reader.wb) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs write a wrong size, and rows would be lost.
            xml = reader.archive.read(files[sheet.title])
            inline = _inline_runs(xml)
            rows = [[_shown(cell, inline) for cell in row] for row in sheet.rows]
            hidden = {at for first, last in _HIDDEN_COLUMNS.findall(xml) for at in range(int(first) - 1, int(last))}
            blocks = list(sheet_tables(_laid_out(rows, xml), hidden))
            title = sheet.title + f" {HIDDEN}" * (sheet.sheet_state != "visible")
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
            row[next(at for at, text in enumerate(row) if text)] += f" {HIDDEN_ROW}"
    return rows


def _inline_runs(xml: bytes) -> dict[str, Any]:
    """By cell. Read row by row, text that is kept in the sheet itself loses its fonts."""
    from openpyxl.cell.rich_text import CellRichText  # type: ignore[import-untyped]

    cells = ElementTree.fromstring(xml).iterfind(".//{*}c[{*}is]") if _STRIKES.search(xml) else ()
    return {cell.get("r", ""): [*CellRichText.from_tree(cell.find("{*}is"))] for cell in cells}


def _shown(cell: Any, inline: dict[str, Any]) -> str:
    if cell.value is None or cell.data_type == "e":
        return ""
    # Text in several fonts is a list of runs. One with no font of its own has the cell's.
    value = inline.get(cell.coordinate, cell.value) if inline else cell.value
    runs = value if isinstance(value, list) else [as_formatted(value, cell.number_format or "")]
    return standing((str(run), bool(getattr(run, "font", cell.font).strike)) for run in runs)


def as_formatted(value: object, form: str) -> str:
    """With what its number format adds to its meaning: a currency, per cent, or the zeros of a code."""
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    if isinstance(value, bool) or not isinstance(value, int | float):
        return "" if value is None else str(value)
    digits = _LITERAL.sub("", form := form.partition(";")[0])
    scaled = _SCALED.fullmatch(form)
    number = value * 100 if "%" in digits else value / 1000 ** len(scaled[1]) if scaled else value
    # Excel itself keeps 15 digits, so 0.1 + 0.2 is 0.3.
    text = str(number) if isinstance(number, int) else f"{number:.15g}"
    if len(text.partition(".")[2]) > 4 and "0" in digits and "E" not in digits:  # It is the result of a division.
        text = f"{number:.{len(re.findall('[0#]', digits.partition('.')[2]))}f}"
        text = text if float(text) else f"{number:.4g}"
    currency = _CURRENCY.search(re.sub(r"\[\$|\[[^$\]]*\]|\\", "", form))
    text = text.zfill(len(digits)) if set(digits) == {"0"} else text
    return re.sub(r"(?=\d)", currency[0] if currency else "", text, count=1) + "%" * ("%" in digits)
