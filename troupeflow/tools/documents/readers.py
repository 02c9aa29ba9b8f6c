"""Reads a file's bytes, by its kind, into blocks of text."""

import csv
import io
import math
import re
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from troupeflow.state.errors import missing_extra
from troupeflow.tools.documents.blocks import Block, table_blocks, text_blocks
from troupeflow.tools.documents.markdown import markdown_blocks
from troupeflow.tools.documents.sheets import sheet_blocks

_EMPTY_HEADER = re.compile(r"^\|[ |]+\n(\|[ |:-]+\n)(\|.*\n)", re.MULTILINE)
# Left to choose among all encodings, the detector takes half of all short GBK texts for something else.
_ENCODINGS = ["utf_8", "utf_16", "gb18030", "big5", "cp1252"]
_SLIDE = re.compile(r"^<!-- Slide number: \d+ -->$", re.MULTILINE)
_PDFIUM_IS_SINGLE_THREADED = threading.Lock()


def decoded(data: bytes) -> str:
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    # The likeliest comes first, but other text is hardly ever valid UTF-8 by chance.
    match = max(matches, key=lambda each: "utf_8" in each.could_be_from_charset, default=None)
    text = str(match)
    if match is None or text.count("\0") > 1 + len(text) // 100:
        raise ValueError("it is not text in a known encoding; save it as UTF-8")
    return re.sub(r"\r\n?", "\n", text.replace("\0", "")).removesuffix("\n") + "\n"


def pdf_blocks(data: bytes) -> list[Block]:
    # MarkItDown drops the page breaks of any PDF that holds a table, so this calls the PDF library that it brings.
    try:
        import pypdfium2  # type: ignore[import-untyped]
    except ImportError:
        raise missing_extra("documents", "Reading PDF") from None
    with _PDFIUM_IS_SINGLE_THREADED, closing(pypdfium2.PdfDocument(data)) as pdf:
        pages = [_page_text(page) for page in pdf]
    if not any(map(str.strip, pages)):
        raise ValueError("it has no text, as a scan has none; run OCR on it")
    return [block for number, text in enumerate(pages, 1) for block in text_blocks(text, number)]


def _page_text(page: Any) -> str:
    with closing(page), closing(page.get_textpage()) as text:
        # PDFium marks a hyphen at the end of a line.
        return re.sub("[\x02\ufffe]", "", text.get_text_range())


def _converted(converter: str, data: bytes) -> str:
    try:
        from markitdown import StreamInfo, converters
    except ImportError:
        raise missing_extra("documents", "Reading Word, PowerPoint, Excel and HTML") from None
    # The converter is named because MarkItDown, left to choose, reads a damaged file as plain text.
    read = getattr(converters, converter)().convert
    markdown: str = read(io.BytesIO(data), StreamInfo(), sup_symbol="<sup>").markdown
    return markdown


def _converted_blocks(converter: str, data: bytes) -> Iterator[Block]:
    # MarkItDown puts an empty header over a table whose own header is not marked as one.
    return markdown_blocks(_EMPTY_HEADER.sub(r"\2\1", _converted(converter, data)))


def _slide_blocks(data: bytes) -> Iterator[Block]:
    for number, slide in enumerate(_SLIDE.split(_converted("PptxConverter", data))[1:], 1):
        yield from markdown_blocks(slide, number)


def _csv_blocks(data: bytes) -> Iterator[Block]:
    text = decoded(data)

    def rows(delimiter: str) -> Iterator[list[str]]:
        return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)

    def rows_that_agree(delimiter: str) -> int:
        return max(Counter(len(row) for row in islice(rows(delimiter), 50) if len(row) > 1).values(), default=0)

    return table_blocks(rows(max("\t;,", key=rows_that_agree)))


def _rst_blocks(data: bytes) -> list[Block]:
    # Docutils is slow to import, and most folders have no use for it.
    from troupeflow.tools.documents.rst import rst_blocks

    return rst_blocks(decoded(data))


def _old_office_blocks(data: bytes) -> list[Block]:
    raise ValueError("it is in an old Office format; save it as .docx, .pptx or .xlsx")


READERS: dict[str, Callable[[bytes], Iterable[Block]]] = {
    **dict.fromkeys([".md", ".markdown"], lambda data: markdown_blocks(decoded(data))),
    **dict.fromkeys([".txt", ".text"], lambda data: text_blocks(decoded(data))),
    **dict.fromkeys([".html", ".htm"], lambda data: _converted_blocks("HtmlConverter", decoded(data).encode())),
    **dict.fromkeys([".csv", ".tsv"], _csv_blocks),
    **dict.fromkeys([".doc", ".ppt", ".xls"], _old_office_blocks),
    ".mdx": lambda data: markdown_blocks(decoded(data), mdx=True),
    ".rst": _rst_blocks,
    ".pdf": pdf_blocks,
    ".docx": partial(_converted_blocks, "DocxConverter"),
    ".xlsx": sheet_blocks,
    ".pptx": _slide_blocks,
}
READABLE = "Markdown, reStructuredText, text, CSV, PDF, Word, PowerPoint, Excel or HTML"


def read_blocks(file: Path) -> Iterable[Block]:
    # A site that Sphinx built keeps its pages' sources as .rst.txt.
    suffix = ".rst" if file.name.lower().endswith(".rst.txt") else file.suffix.lower()
    return READERS[suffix](file.read_bytes())
