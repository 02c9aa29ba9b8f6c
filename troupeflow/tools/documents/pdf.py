"""Reads a PDF's pages with PDFium, which is quick, and with pdfplumber those that may hold a table with gaps."""

import io
import logging
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import takewhile
from typing import Any

from troupeflow.state.errors import missing_extra
from troupeflow.tools.documents.blocks import Block, has_values, table_blocks, text_blocks
from troupeflow.tools.documents.unruled import Word, tables_with_gaps

_Table = list[list[str]]
_PDFIUM_IS_SINGLE_THREADED = threading.Lock()
_A_FIGURE = re.compile(r"\W?\d[\d,.]*[%)]?")
_MOST_EDGES = 3000  # More are a drawing, in which a search for tables takes very long.


def pdf_blocks(data: bytes) -> list[Block]:
    try:
        import pypdfium2  # type: ignore[import-untyped]
    except ImportError:
        raise missing_extra("documents", "Reading PDF") from None
    with _PDFIUM_IS_SINGLE_THREADED, closing(pypdfium2.PdfDocument(data)) as pdf:
        pages = [_read(page) for page in pdf]
    if not any(text.strip() for text, _ in pages):
        raise ValueError("it has no text, as a scan has none; run OCR on it")
    ruled = _ruled_tables(data, [number for number, (text, _) in enumerate(pages, 1) if _has_rows(text)])
    return [
        replace(block, page=number)
        for number, (text, unruled) in enumerate(pages, 1)
        for block in _page_blocks(text, ruled.get(number, []), unruled)
    ]


def _read(page: Any) -> tuple[str, list[_Table]]:
    with closing(page), closing(page.get_textpage()) as letters:
        text = letters.get_text_range()
        # Only then is a place in the text also the number of a letter on the page.
        has_places = len(text) == letters.count_chars() and re.search(r"\d[%)]? *\r?$", text, re.MULTILINE)
        tables = list(tables_with_gaps(_lines(text, letters))) if has_places else []
    # PDFium marks a hyphen at the end of a line. In "XR-200" it does not break a word.
    return re.sub("[\x02\ufffe]", "", re.sub("[\x02\ufffe](?=[0-9A-Z])", "-", text)), tables


def _lines(text: str, letters: Any) -> list[list[Word]]:
    lines: list[list[Word]] = []
    for found in re.finditer(r"(\n\s*)?(\S+)", text):
        left, bottom, _, top = letters.get_charbox(found.start(2), loose=True)
        word = Word(found[2], left, bottom, letters.get_charbox(found.end() - 1, loose=True)[2], top)
        if not lines or (found[1] and not _goes_on(lines[-1][-1], word)):
            lines.append([])
        lines[-1].append(word)
    return lines


def _goes_on(last: Word, word: Word) -> bool:
    """PDFium may break a line at a cell of one letter. Longer words that are only level are often a chart's labels."""
    return 1 in (len(last.text), len(word.text)) and last.is_beside(word) and last.right < word.left


def _has_rows(text: str) -> bool:
    """Lines in a row that end in figures. Where all have as many, no cell is empty, unless the header has more."""
    lines = [line.split() for line in ["", *text.splitlines()]]
    counts = [len([*takewhile(_A_FIGURE.fullmatch, reversed(words))]) for words in lines]
    rows = (at for at in range(1, len(lines) - 1) if counts[at] and counts[at + 1])
    return any(
        counts[at] != counts[at + 1] or (not counts[at - 1] and len(lines[at - 1]) > counts[at] + 1) for at in rows
    )


def _ruled_tables(data: bytes, numbers: list[int]) -> dict[int, list[_Table]]:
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
                    if any("" in row for row in it) and sum(sum(map(bool, row)) > 1 for row in it) > 1
                )
                tables[page.page_number] = [[[cell or "" for cell in row] for row in it] for it in found]
    return tables


def _page_blocks(text: str, ruled: list[_Table], unruled: list[_Table]) -> Iterator[Block]:
    return _with_tables(text, ruled, _rows_of, lambda rest: _with_tables(rest, unruled, _by_place, text_blocks))


def _with_tables(
    text: str,
    tables: list[_Table],
    read_table: Callable[[_Table], Iterable[Block]],
    read_text: Callable[[str], Iterable[Block]],
) -> Iterator[Block]:
    """A table takes the place of its text, where the two agree."""
    for rows in tables:
        letters = "".join("".join(cell for row in rows for cell in row).split())
        if letters and (found := re.search(r"(?<!\S)" + r"\s*".join(map(re.escape, letters)) + r"(?!\S)", text)):
            yield from read_text(text[: found.start()])
            yield from read_table(rows)
            text = text[found.end() :]
    yield from read_text(text)


def _rows_of(rows: _Table) -> Iterator[Block]:
    """A table that goes on from the last page has no header, so only places can tell its columns."""
    return _by_place(rows) if has_values(rows[0]) else table_blocks(rows, starts_with_header=True)


def _by_place(rows: _Table) -> Iterator[Block]:
    return (Block("; ".join(" ".join(cell.split()) or "—" for cell in row), "row") for row in rows)
