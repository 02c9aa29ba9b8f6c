"""Reads Excel's sheets. MarkItDown does so through pandas, which drops the text "NA" and makes 123 of "00123"."""

import io
import re
from collections.abc import Iterator
from contextlib import closing
from datetime import datetime, time
from typing import Any

from troupeflow.state.errors import missing_extra
from troupeflow.tools.documents.blocks import Block, Heading, table_blocks, under_headings


def sheet_blocks(data: bytes) -> Iterator[Block]:
    try:
        from openpyxl import load_workbook  # type: ignore[import-untyped]
    except ImportError:
        raise missing_extra("documents", "Reading Excel") from None
    parts: list[Block | Heading] = []
    with closing(load_workbook(io.BytesIO(data), read_only=True, data_only=True)) as book:
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some programs write a wrong size, and rows would be lost.
            rows = list(table_blocks([*map(_shown, row)] for row in sheet.rows))
            parts += [Heading(sheet.title, 1), *rows] if rows else []
    return under_headings(parts)


def _shown(cell: Any) -> str:
    value, form = cell.value, cell.number_format or ""
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    if type(value) not in (int, float):
        return "" if value is None else str(value)
    if re.fullmatch("0+", form):  # A code, such as a postcode.
        return f"{value:0{len(form)}.15g}"
    # Excel itself keeps 15 digits, so 0.1 + 0.2 is 0.3.
    return f"{value * 100:.15g}%" if re.search(r"[0#]%(?!\")", form) else f"{value:.15g}"
