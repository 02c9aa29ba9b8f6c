"""Reads a PDF's pages with PDFium, which is quick, and with pdfplumber those that may hold a table with gaps."""

import io
import logging
import re
import threading
from collections.abc import Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any

from troupeflow.state.errors import missing_extra
from troupeflow.tools.documents.blocks import Block, has_a_figure, table_blocks, text_blocks

_PDFIUM_IS_SINGLE_THREADED = threading.Lock()
_A_FIGURE = re.compile(r"\W?\d[\d,.]*[%)]?")
_MOST_EDGES = 3000  # More are a drawing, in which a search for tables takes very long.


def pdf_blocks(data: bytes) -> list[Block]:
    try:
        import pypdfium2  # type: ignore[import-untyped]
    except ImportError:
        raise missing_extra("documents", "Reading PDF") from None
    with _PDFIUM_IS_SINGLE_THREADED, closing(pypdfium2.PdfDocument(data)) as pdf:
        pages = [_page_text(page) for page in pdf]
    if not any(map(str.strip, pages)):
        raise ValueError("it has no text, as a scan has none; run OCR on it")
    tables = _ruled_tables(data, [number for number, text in enumerate(pages, 1) if _has_rows(text)])
    return [it for number, text in enumerate(pages, 1) for it in _page_blocks(text, tables.get(number, []), number)]


def _page_text(page: Any) -> str:
    with closing(page), closing(page.get_textpage()) as text:
        # PDFium marks a hyphen at the end of a line. In "XR-200" it does not break a word.
        return re.sub("[\x02\ufffe]", "", re.sub("[\x02\ufffe](?=[0-9A-Z])", "-", text.get_text_range()))


def _has_rows(text: str) -> bool:
    """Lines in a row that end in figures. Where all have as many, no cell is empty, unless the header has more."""
    lines = [line.split() for line in ["", *text.splitlines()]]
    counts = [len([*takewhile(_A_FIGURE.fullmatch, reversed(words))]) for words in lines]
    rows = (at for at in range(1, len(lines) - 1) if counts[at] and counts[at + 1])
    return any(
        counts[at] != counts[at + 1] or (not counts[at - 1] and len(lines[at - 1]) > counts[at] + 1) for at in rows
    )


def _ruled_tables(data: bytes, numbers: list[int]) -> dict[int, list[list[list[str]]]]:
    """In a page's plain text, nothing shows which of a row's cells are empty."""
    if not numbers:
        return {}
    import pdfplumber

    # It warns of every odd font, of which the user can mend none.
    logging.getLogger("pdfminer").setLevel(logging.getLogger("pdfminer").level or logging.ERROR)
    tables = {}
    # What only PDFium can read stays plain text.
    with suppress(Exception), pdfplumber.open(io.BytesIO(data), pages=numbers) as pdf:
        for page in pdf.pages:
            with closing(page):
                found = (
                    it
                    for it in (page.extract_tables() if len(page.edges) < _MOST_EDGES else ())
                    if any("" in row for row in it)
                )
                tables[page.page_number] = [[[cell or "" for cell in row] for row in it] for it in found]
    return tables


def _page_blocks(text: str, tables: list[list[list[str]]], page: int) -> Iterator[Block]:
    """A table takes the place of its text, where the two agree."""
    for rows in tables:
        letters = "".join("".join(cell for row in rows for cell in row).split())
        if letters and (found := re.search(r"\s*".join(map(re.escape, letters)), text)):
            yield from text_blocks(text[: found.start()], page)
            yield from (replace(block, page=page) for block in _rows_of(rows))
            text = text[found.end() :]
    yield from text_blocks(text, page)


def _rows_of(rows: list[list[str]]) -> Iterator[Block]:
    """A table that goes on from the last page has no header, so only places can tell its columns."""
    if has_a_figure(rows[0]):
        return (Block("; ".join(" ".join(cell.split()) or "—" for cell in row), "row") for row in rows)
    return table_blocks(rows, starts_with_header=True)
