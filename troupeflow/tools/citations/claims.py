"""Cuts a report into claims: sentences, tables' cells and blocks of code."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from troupeflow.tools.citations.references import FENCE, SLOT

QUOTATION = r'(?<!\d)"[^"\n]{1,600}"|“[^“”\n]{1,600}”|「[^「」\n]{1,600}」'
# A line that starts in lower case goes on from the one before.
_BLOCK = re.compile(rf"{FENCE}|(?P<line>(?:.|\n(?=[a-z]))+)|\n", re.MULTILINE)
_LINE_START = re.compile(
    r"(?:\s*(?:>|#{1,6}\s|[-*+]\s|\d{1,3}[.)]\s))*\s*"
    r"(?:\d{1,2}(?:\.\d{1,2})+\.?\s(?<=#\s\d\.\d\s)|(?<=#\s)\d{1,2}[、.]?\s|\d{1,2}、)?"
)
_ITEM_NUMBER = re.compile(r"^(?:\*\*|__)\d{1,2}[.)、](?!\d)")
_BETWEEN_CELLS = re.compile(r"(\s?(?<!\\)\|\s?)")
_TABLE_RULE = re.compile(r"[\s|:-]*")
_CLOSERS = r"""["”’」)）*_]*"""
_END = re.compile(
    rf"""\\.|`[^`\n]+`|https?://[!-~]*[^\W_]|\b(?:e\.g|i\.e|vs|approx|pp?|[A-Z])\.
    | (?:{QUOTATION})(?<![.!?。！？].)
    | (?P<end>(?:{QUOTATION}|[。！？]|[.!?](?={_CLOSERS}(?:\s|$|{SLOT}))){_CLOSERS}(?:[ ]*{SLOT}\\?)*+(?!\s+[a-z]))\s*
    """,
    re.VERBOSE,
)
_ONLY_CITATIONS = re.compile(rf"(?:[\W_]*(?:sources?|来源))?(?:[^\w⸢]|{SLOT})*", re.I)


@dataclass(frozen=True)
class Statement:
    text: str
    """With a slot for each citation."""
    is_code: bool = False
    is_quoted: bool = False
    """It stands in a block quotation."""
    sources_cell: str = ""

    @property
    def wording(self) -> str:
        return _ITEM_NUMBER.sub("", re.sub(SLOT, " ", self.text))


def statements(text: str) -> Iterator[str | Statement]:
    """The pieces of `text`, in order. Those that are plain text are layout."""
    row = 0
    for block in _BLOCK.finditer(text):
        line = block["line"]
        if block["fence"]:
            yield Statement(block[0], is_code=True)
        elif line is None or _TABLE_RULE.fullmatch(line):
            yield block[0]
        elif line.lstrip().startswith("|"):
            yield from _cells(line, row)
            row += 1
        else:
            row = 0
            start = _LINE_START.match(line)
            assert start is not None
            yield start[0]
            yield from _sentences(line[start.end() :], is_quoted=">" in start[0])


def _cells(line: str, row: int) -> Iterator[str | Statement]:
    pieces = _BETWEEN_CELLS.split(line)
    sources = "".join(cell for cell in pieces[::2] if _ONLY_CITATIONS.fullmatch(cell))
    for at, piece in enumerate(pieces):
        is_row_number = at == 2 and piece.strip(" *.") == str(row)
        yield from [piece] if at % 2 or is_row_number else _sentences(piece, sources_cell=sources)


def _sentences(text: str, *, is_quoted: bool = False, sources_cell: str = "") -> Iterator[str | Statement]:
    start = 0
    for end in [*(found.end() for found in _END.finditer(text) if found["end"]), len(text)]:
        piece, start = text[start:end], end
        if sentence := piece.rstrip():
            yield Statement(sentence, is_quoted=is_quoted, sources_cell=sources_cell)
        yield piece[len(sentence) :]
