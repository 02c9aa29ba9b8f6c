"""Cuts a report into claims: sentences, tables' cells and blocks of code."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from troupeflow.tools.citations.dates import MONTH
from troupeflow.tools.citations.references import FENCE, SLOT

CODE_SPAN = r"(?<![\\`])(?:``(?:[^`\n]|`(?!`))+``|`[^`\n]+`)"
QUOTATION = (
    r'(?<!\d)"[^"\n]{1,600}"|“[^“”\n]{1,600}”|「[^「」\n]{1,600}」|『[^『』\n]{1,600}』'
    # A single mark inside a word is an apostrophe, and one after a key holds a printed dict's value.
    r"|(?:‘|(?<![^\s(])(?<!': )')(?=[^\W\d])(?:[^‘’'\n]|['’](?=[a-z])){1,600}['’](?![a-z])"
)
# A line that starts in lower case goes on from the one before.
_BLOCK = re.compile(rf"{FENCE}|(?P<line>.+(?:\n(?=[a-z]).+)*)|\n", re.MULTILINE)
_LINE_START = re.compile(r"(?:\s*(?:>|#{1,6}\s+(?:\d{1,2}(?:\.\d{1,2})*[.、\s])?|[-*+]\s|\d{1,3}[.)]\s|\d{1,2}、))*\s*")
# In "a || b" the bars are an operator that the writer did not escape.
_BETWEEN_CELLS = re.compile(r"(\s?(?<!\\)(?<!\w \|)(?!(?<=\w )\|\| )\|\s?)")
_TABLE_RULE = re.compile(r"[\s|:-]*")
_CLOSERS = r"""["”’」)）*_]*"""
_END = re.compile(
    rf"""\\.|{CODE_SPAN}|https?://[!-~]*[^\W_]
    | \b(?:e\.g|i\.e|vs|approx|pp?|[A-Z]|Mrs?|Ms|Dr|Prof|St|Mt)\.
    | \b(?:(?=\w{{3,4}}\.)(?:{MONTH})|No|Fig|Vol|ca?)\.(?=[ ]\d)
    | (?:^|<br[ ]?/?>|[;；]|(?<=。))[ *]{{0,3}}\d{{1,2}}\.(?!\d) | [:：][ ]?1\.(?=[ ].{{1,200}}[ ;；。>]2\.[ ])
    | (?:{QUOTATION})(?<![.!?。！？].)
    | (?P<end>(?:{QUOTATION}|[。！？]|[.!?](?={_CLOSERS}(?:\s|$|{SLOT}))){_CLOSERS}(?:[ ]*{SLOT}\\?)*+(?!\s+[a-z]))\s*
    """,
    re.VERBOSE,
)
_A_RULE_IS_NEXT = re.compile(r"\n[ :-]*-[ :]*\|[ |:-]*$", re.MULTILINE)
_CREDIT_AFTER_A_QUOTATION = re.compile(rf"(?:\n>.*){{0,20}}?\n\n?(?:> ?)?((?:[—–]|--).{{0,200}}{SLOT}.*)")
_LABEL = re.compile(r"\*\*[^*]{1,60}\*\*[:：]?|[^.。,，]{1,60}[:：]")
_BELOW_ALL_HEADINGS = 7
_ONLY_CITATIONS = re.compile(rf"(?:[\W_]*(?:sources?|来源))?(?:[^\w⸢]|{SLOT})*", re.I)


@dataclass(frozen=True)
class Statement:
    text: str = ""
    """With a slot for each citation."""
    is_code: bool = False
    is_quoted: bool = False
    """It stands in a block quotation."""
    is_heading: bool = False
    """Of a section, a column or a row."""
    heads: str = ""
    """The heading that it stands under or, for a cell, what its row and its column are called."""
    cell_names: tuple[str, ...] = ()
    """The headings of a cell's row and column."""
    above: tuple[str, ...] = ()
    """All the headings, labels and outer items that it stands under, the nearest first."""
    sources_cell: str = ""
    """Citations that stand apart: in a cell of its row, or in the line after its block quotation."""

    @property
    def wording(self) -> str:
        return re.sub(SLOT, " ", self.text)


def statements(text: str) -> Iterator[str | Statement]:
    """The pieces of `text`, in order. Those that are plain text are layout."""
    rows: list[list[str]] = []
    heading = ""
    outline: list[tuple[int, str]] = []
    for block in _BLOCK.finditer(text):
        line = block["line"]
        if block["fence"]:
            yield Statement(block[0], is_code=True)
        elif line is None or _TABLE_RULE.fullmatch(line):
            rows = [] if text[block.start() - 1 : block.end()] == "\n\n" else rows
            yield block[0]
        elif (has_edge := line.lstrip().startswith("|")) or (
            "|" in line and (rows or _A_RULE_IS_NEXT.match(text, block.end()))
        ):
            rows.append(([] if has_edge else ["", ""]) + _BETWEEN_CELLS.split(line))
            yield from _cells(rows)
        else:
            rows, start = [], _LINE_START.match(line)
            assert start is not None
            yield start[0]
            words = line[start.end() :]
            depth = start[0].count("#") or _BELOW_ALL_HEADINGS + len(start[0].replace("\t", "    "))
            outline = [each for each in outline if each[0] < depth]
            if "#" in start[0]:
                heading = _name(words)
                yield from _sentences(words, Statement(is_heading=True))
            else:
                above = tuple(name for _, name in reversed(outline))
                credit = _CREDIT_AFTER_A_QUOTATION.match(text, block.end()) if ">" in start[0] else None
                like = Statement(is_quoted=">" in start[0], heads=heading, above=above)
                yield from _sentences(words, replace(like, sources_cell=credit[1]) if credit else like)
            if "#" in start[0] or _LABEL.fullmatch(words.strip()):
                outline.append((depth, _name(words)))


def _cells(rows: list[list[str]]) -> Iterator[str | Statement]:
    """Of the last row. In each row, cells and the bars between them take turns."""
    header, row = rows[0], rows[-1]
    sources = "".join(cell for cell in row[::2] if _ONLY_CITATIONS.fullmatch(cell))
    is_numbered = row[2].strip(" *.") == str(len(rows) - 1)
    first = 4 if is_numbered else 2
    for at, piece in enumerate(row):
        if at % 2 or at < first:
            yield piece
        elif row is header or at == first:
            yield from _sentences(piece, Statement(is_heading=True, sources_cell=sources))
        else:
            names = tuple(filter(None, map(_name, [row[first], *header[at : at + 1]])))
            yield from _sentences(piece, Statement(heads=", ".join(names), cell_names=names, sources_cell=sources))


def _name(heading: str) -> str:
    return re.sub(SLOT, "", heading).strip(" *")


def _sentences(text: str, like: Statement) -> Iterator[str | Statement]:
    start = 0
    for end in [*(found.end() for found in _END.finditer(text) if found["end"]), len(text)]:
        piece, start = text[start:end], end
        if sentence := piece.rstrip():
            yield replace(like, text=sentence)
        yield piece[len(sentence) :]
