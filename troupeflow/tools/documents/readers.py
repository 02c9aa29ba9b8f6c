"""Reads a file's bytes, by its kind, into blocks of text."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from charset_normalizer import from_bytes

from troupeflow.tools.documents.blocks import Block, sheet_tables, text_blocks, under_headings
from troupeflow.tools.documents.html import saved_page_parts
from troupeflow.tools.documents.markdown import markdown_blocks
from troupeflow.tools.documents.pdf.reader import pdf_blocks
from troupeflow.tools.documents.sheets import sheet_blocks
from troupeflow.tools.documents.slides import slide_blocks
from troupeflow.tools.documents.word import word_blocks

# Left to choose among all encodings, the detector takes half of all short GBK texts for something else.
_ENCODINGS = ["utf_8", "utf_16", "gb18030", "big5", "cp1252"]


def decoded(data: bytes) -> str:
    matches = from_bytes(data, cp_isolation=_ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    # The likeliest comes first, but other text is hardly ever valid UTF-8 by chance.
    match = max(matches, key=lambda each: "utf_8" in each.could_be_from_charset, default=None)
    text = str(match)
    if match is None or text.count("\0") > 1 + len(text) // 100:
        raise ValueError("it is not text in a known encoding; save it as UTF-8")
    return re.sub(r"\r\n?", "\n", text.replace("\0", "")).removesuffix("\n") + "\n"


def _csv_blocks(data: bytes) -> Iterator[Block]:
    text = decoded(data)

    def rows(delimiter: str) -> Iterator[list[str]]:
        return csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)

    def rows_that_agree(delimiter: str) -> int:
        return max(Counter(len(row) for row in islice(rows(delimiter), 50) if len(row) > 1).values(), default=0)

    return sheet_tables(rows(max("\t;,", key=rows_that_agree)))


def _rst_blocks(data: bytes) -> list[Block]:
    # Docutils is slow to import, and most folders have no use for it.
    from troupeflow.tools.documents.rst import rst_blocks

    return rst_blocks(decoded(data))


def _old_office_blocks(data: bytes) -> list[Block]:
    raise ValueError("it is in an old Office format; save it as .docx, .pptx or .xlsx")


READERS: dict[str, Callable[[bytes], Iterable[Block]]] = {
    **dict.fromkeys([".md", ".markdown"], lambda data: markdown_blocks(decoded(data))),
    **dict.fromkeys([".txt", ".text"], lambda data: text_blocks(decoded(data))),
    **dict.fromkeys([".html", ".htm"], lambda data: under_headings(saved_page_parts(decoded(data)))),
    **dict.fromkeys([".csv", ".tsv"], _csv_blocks),
    **dict.fromkeys([".doc", ".ppt", ".xls"], _old_office_blocks),
    ".mdx": lambda data: markdown_blocks(decoded(data), mdx=True),
    ".rst": _rst_blocks,
    ".pdf": pdf_blocks,
    ".docx": word_blocks,
    ".xlsx": sheet_blocks,
    ".pptx": slide_blocks,
}
READABLE = "Markdown, reStructuredText, text, CSV, PDF, Word, PowerPoint, Excel or HTML"


def read_blocks(file: Path) -> Iterable[Block]:
    # A site that Sphinx built keeps its pages' sources as .rst.txt.
    suffix = ".rst" if file.name.lower().endswith(".rst.txt") else file.suffix.lower()
    data = file.read_bytes()
    return pdf_blocks(data, str(file)) if suffix == ".pdf" else READERS[suffix](data)
