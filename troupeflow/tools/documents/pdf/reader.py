"""Reads a PDF's pages with PDFium, which is quick, and with pdfplumber those that may hold a table with gaps."""

import io
import logging
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from itertools import accumulate, groupby, pairwise, takewhile
from typing import Any, NamedTuple

from troupeflow.state.errors import missing_extra
from troupeflow.tools.documents.blocks import Block, Heading, has_values, table_blocks
from troupeflow.tools.documents.pdf.contents import without_contents
from troupeflow.tools.documents.pdf.headings import bookmarks, with_headings
from troupeflow.tools.documents.pdf.lines import Letters, Line, usual_size
from troupeflow.tools.documents.pdf.margins import without_margins
from troupeflow.tools.documents.pdf.paragraphs import Paragraph, Part, finish_sentence, paragraphs, usual_step
from troupeflow.tools.documents.pdf.prices import ends_in_a_price
from troupeflow.tools.documents.pdf.scans import check_readable, is_garbled, is_scan
from troupeflow.tools.documents.pdf.spelling import BREAK, LOWERED, Spelling, spelt
from troupeflow.tools.documents.pdf.unruled import Word, tables_with_gaps

_Table = list[list[str]]
_PDFIUM_IS_SINGLE_THREADED = threading.Lock()
_A_FIGURE = re.compile(r"\W?\d[\d,.]*[%)]?")
_PLAIN = LOWERED | str.maketrans(f"−{BREAK}", "--")
_MOST_EDGES = 3000  # More are a drawing, in which a search for tables takes very long.


class _Page(NamedTuple):
    lines: list[Line]
    unruled: list[_Table]
    is_unread: bool


def pdf_blocks(data: bytes, name: str = "a PDF") -> list[Block]:
    """`name` is what a warning calls the file."""
    try:
        import pypdfium2  # type: ignore[import-untyped]
    except ImportError:
        raise missing_extra("documents", "Reading PDF") from None
    with _PDFIUM_IS_SINGLE_THREADED, closing(pypdfium2.PdfDocument(data)) as pdf:
        read, marks = [_read(page) for page in pdf], bookmarks(pdf)
    pages = _without_false_code([page.lines for page in read])
    check_readable(name, pages, [number for number, page in enumerate(read, 1) if page.is_unread])
    size = usual_size([line for page in pages for line in page])
    pages = without_contents(without_margins(pages, size))
    texts = ["\n".join(line.text for line in page) for page in pages]
    ruled = _ruled_tables(data, [number for number, text in enumerate(texts, 1) if _has_rows(text.translate(LOWERED))])
    step = usual_step(pages)
    parts = [
        list(_parts(page, ruled.get(at + 1, []), read[at].unruled, step))
        for at, page in enumerate(with_headings(pages, marks, size))
    ]
    for page, following in pairwise(parts):
        finish_sentence(page, following, size)
    return list(_blocks(parts, Spelling("\n".join(texts))))


def _read(page: Any) -> _Page:
    with closing(page), closing(page.get_textpage()) as text:
        letters = Letters(text, page.get_bbox())
        if is_garbled(text, letters.text):
            return _Page([], [], is_unread=True)
        found, is_unread = list(letters.lines()), is_scan(page, letters.text)
    rows: list[list[Word]] = []
    for _, words in found:
        if not rows or not _goes_on(rows[-1][-1], words[0]):
            rows.append([])
        rows[-1] += words
    has_figures = any(re.search(r"\d[%)]?$", words[-1].text) for _, words in found)
    tables = list(tables_with_gaps(rows)) if has_figures else []
    return _Page([line for line, _ in found if line.text], tables, is_unread)


def _without_false_code(pages: list[list[Line]]) -> list[list[Line]]:
    """A document that is nearly all in a typewriter's letters is not code, nor is a line of a bill."""
    lines = [line for page in pages for line in page]
    is_typed = sum(len(line.text) for line in lines if line.is_code) >= 0.7 * sum(len(line.text) for line in lines)

    def is_text(line: Line) -> bool:
        return is_typed or (ends_in_a_price(line.text) and not re.search(r"\$\d$", line.text))  # Not "echo $1".

    return [[replace(it, is_code=False) if it.is_code and is_text(it) else it for it in page] for page in pages]


def _blocks(pages: list[list[Part]], spelling: Spelling) -> Iterator[Block]:
    """A heading holds from page to page. One with nothing under it is text too."""
    above: list[Heading] = []
    parts = [(number, part) for number, page in enumerate(pages, 1) for part in page]
    for at, (number, part) in enumerate(parts):
        if isinstance(part, Heading):
            above = [*(it for it in above if it.level < part.level), replace(part, text=spelling.mended(part.text))]
            later = (parts[each][1] for each in range(at + 1, len(parts)))
            text = (it for it in later if not (isinstance(it, Paragraph) and it.first.is_aside))
            following = next(text, part)
            if not isinstance(following, Heading) or following.level > part.level:
                continue
        block = Block(part.text) if isinstance(part, Heading) else part if isinstance(part, Block) else part.block
        if block.text:
            headings = (*(it.text for it in above), *block.headings)
            yield replace(block, text=spelling.mended(block.text), headings=headings, page=number)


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


def _parts(page: list[Line | Heading], ruled: list[_Table], unruled: list[_Table], step: float) -> Iterator[Part]:
    def without_rules(lines: list[Line]) -> Iterator[Part]:
        return _with_tables(lines, unruled, _by_place, lambda rest: paragraphs(rest, step))

    for _, alike in groupby(page, key=type):
        group = list(alike)
        yield from (it for it in group if isinstance(it, Heading))
        yield from _with_tables([it for it in group if isinstance(it, Line)], ruled, _rows_of, without_rules)


def _with_tables(
    lines: list[Line],
    tables: list[_Table],
    read_table: Callable[[_Table], Iterable[Block]],
    read_text: Callable[[list[Line]], Iterable[Part]],
) -> Iterator[Part]:
    """A table takes the place of its text, where the two agree."""
    text, start = "\n".join(line.text for line in lines), 0
    for rows in tables:
        cells = [[spelt(cell) for cell in row] for row in rows]
        letters = "".join("".join(cell for row in cells for cell in row).split())
        pattern = re.compile(r"(?<!\S)" + r"\s*".join(map(re.escape, letters.translate(_PLAIN))) + r"(?!\S)")
        if letters and (found := pattern.search(text.translate(_PLAIN), start)):
            yield from read_text(_between(lines, start, found.start()))
            yield from read_table(_written_as(cells, text[found.start() : found.end()]))
            start = found.end()
    yield from read_text(_between(lines, start, len(text)))


def _written_as(rows: _Table, text: str) -> _Table:
    """Only the text shows which digits are raised."""
    letters = iter("".join(text.split()))
    rows = [[re.sub(r"\S", lambda _: next(letters), cell) for cell in row] for row in rows]
    return [[re.sub(rf"{BREAK}\s+", BREAK, cell) for cell in row] for row in rows]


def _between(lines: list[Line], start: int, end: int) -> list[Line]:
    places = accumulate((len(line.text) + 1 for line in lines), initial=0)
    cut = ((line, line.text[max(start - at, 0) : max(end - at, 0)]) for line, at in zip(lines, places, strict=False))
    return [line if text == line.text else replace(line, text=text.strip()) for line, text in cut if text.strip()]


def _rows_of(rows: _Table) -> Iterator[Block]:
    """A table that goes on from the last page has no header, so only places can tell its columns."""
    return _by_place(rows) if has_values(rows[0]) else table_blocks(rows, starts_with_header=True)


def _by_place(rows: _Table) -> Iterator[Block]:
    return (Block("; ".join(" ".join(cell.split()) or "—" for cell in row), "row") for row in rows)
