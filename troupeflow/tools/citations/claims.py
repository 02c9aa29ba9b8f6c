"""Cuts a report into claims: sentences, tables' cells and blocks of code."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import takewhile, zip_longest

from troupeflow.tools.citations.credits import CREDIT, after_links, ends_in_links, gives_sources, without_credits
from troupeflow.tools.citations.dates import MONTH
from troupeflow.tools.citations.quotations import CODE_SPAN, QUOTATION, is_a_callout, quotations_in
from troupeflow.tools.citations.references import FENCE, SLOT

# A line that starts in lower case goes on from the one before.
_BLOCK = re.compile(rf"{FENCE}|(?P<line>.+(?:\n(?=[a-z]).+)*)|\n", re.MULTILINE)
_SECTION_NUMBER = (
    r"\d{1,2}(?:\.\d{1,2})*+(?:[.、]|\s(?![万亿倍]|(?:[mb]illion|thousand|percent|days|hours|months|years)\b))"
)
_LINE_START = re.compile(rf"(?:\s*(?:>|#{{1,6}}\s+(?:{_SECTION_NUMBER})?|[-*+]\s|\d{{1,3}}[.)]\s|\d{{1,2}}、))*\s*")
# In "a || b" the bars are an operator that the writer did not escape.
_BETWEEN_CELLS = re.compile(r"(\s?(?<!\\)(?<!\w \|)(?!(?<=\w )\|\| )\|\s?)")
_TABLE_RULE = re.compile(r"[\s|:-]*")
_CLOSER = r"""["”’」)）*_]"""
_END = re.compile(
    rf"""\\.|{CODE_SPAN}|https?://[!-~]*[^\W_]
    | \b(?:e\.g|i\.e|vs|approx|pp?|[A-Z]|Mrs?|Ms|Dr|Prof|St|Mt)\.
    | \b(?:(?=\w{{3,4}}\.)(?:{MONTH})|No|Fig|Vol|ca?)\.(?=[ ]\d)
    | (?:^|<br[ ]?/?>|[;；]|(?<=。))[ *]{{0,3}}\d{{1,2}}\.(?!\d) | [:：][ ]?1\.(?=[ ].{{1,200}}[ ;；。>]2\.[ ])
    | (?:{QUOTATION})(?<![.!?。！？].)
    | (?P<end>(?:{QUOTATION}|[。！？]|[.!?](?={_CLOSER}*(?:\s|$|{CREDIT})))
              (?:(?!{CREDIT}){_CLOSER})*(?:[ ]*{CREDIT}[.。]?)*+(?!\s+[a-z]))\s*
    """,
    re.VERBOSE,
)
_A_RULE_IS_NEXT = re.compile(r"\n[ :-]*-[ :]*\|[ |:-]*$", re.MULTILINE)
_REST_OF_A_QUOTATION = re.compile(rf"(?:\n[ ]*>.*)*(?:\n\n?(?:[—–]|--).{{0,200}}{SLOT}.*)?")
_A_DASH_AND_A_CREDIT = re.compile(r"\n[> ]*(?:[—–]|--).*")
_LABEL = re.compile(r"\*\*[^*]{1,60}\*\*[:：]?|[^.。,，]{1,60}[:：]")
_BELOW_ALL_HEADINGS = 7


@dataclass(frozen=True)
class Statement:
    text: str = ""
    """With a slot for each citation."""
    is_code: bool = False
    is_quoted: bool = False
    """It stands in a block quotation."""
    is_verbatim: bool = False
    """All its words are given as a source's: its block quotation is no callout, and has no quotation marks."""
    is_heading: bool = False
    """Of a section, a column or a row."""
    follows: bool = False
    """A sentence of its line or its cell is before it."""
    heads: str = ""
    """The heading that it stands under or, for a cell, what its row and its column are called."""
    cell_names: tuple[str, ...] = ()
    """The headings of a cell's row and column."""
    above: tuple[str, ...] = ()
    """All the headings, labels and outer items that it stands under, the nearest first."""
    cited_apart: str = ""
    """Text whose citations count if it has none: of its row's cell of sources, or of its block quotation."""

    @property
    def wording(self) -> str:
        return re.sub(SLOT, " ", self.text)

    @property
    def has_a_citation(self) -> bool:
        return bool(_slots(self.text, self.cited_apart))

    @property
    def without_credit(self) -> str:
        return without_credits(self.text)


def statements(text: str) -> Iterator[str | Statement]:
    """The pieces of `text`, in order. Those that are plain text are layout."""
    rows: list[list[str]] = []
    heading = ""
    outline: list[tuple[int, str]] = []
    quotation, quotation_end = Statement(), 0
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
            opened = ""
            if "#" in start[0]:
                heading, like = _name(words), Statement(is_heading=True)
            else:
                if ">" in start[0]:
                    if block.start() >= quotation_end:
                        quotation, quotation_end = _block_quotation(text, block)
                        # Only the first line is surely quoted. A later one may be a translation or a comment.
                        if not is_a_callout(words) and not _LABEL.fullmatch(words.strip()):
                            opened = text[block.start() : quotation_end]
                    like = quotation = Statement(is_quoted=True) if is_a_callout(words) else quotation
                else:
                    like = Statement()
                like = replace(like, heads=heading, above=tuple(name for _, name in reversed(outline)))
            yield from _up_to_the_citation(_sentences(words, like), _slots(opened))
            if "#" in start[0] or _LABEL.fullmatch(words.strip()):
                outline.append((depth, _name(words)))


def _up_to_the_citation(pieces: Iterator[str | Statement], slots: str) -> Iterator[str | Statement]:
    """Gives `slots` to the sentences before the first that has its own."""
    for piece in pieces:
        if isinstance(piece, Statement) and slots and not _slots(piece.text):
            yield replace(piece, cited_apart=slots)
        else:
            slots = slots if isinstance(piece, str) else ""
            yield piece


def _block_quotation(text: str, first_line: re.Match[str]) -> tuple[Statement, int]:
    """What its sentences have in common, and where it ends."""
    rest = _REST_OF_A_QUOTATION.match(text, first_line.end())
    assert rest is not None
    whole = first_line[0] + rest[0]
    quoted = takewhile(lambda line: not is_a_callout(line.lstrip("> ")), whole.split("\n"))
    credit = _slots(*_A_DASH_AND_A_CREDIT.findall(whole))
    return Statement(is_quoted=True, is_verbatim=not any(map(quotations_in, quoted)), cited_apart=credit), rest.end()


def _cells(rows: list[list[str]]) -> Iterator[str | Statement]:
    """Of the last row. In each row, cells and the bars between them take turns."""
    header, row = rows[0], rows[-1]
    columns = zip_longest(row[::2], header[: len(row) : 2], fillvalue="")
    sources = _slots(*(cell for cell, column in columns if gives_sources(cell, _name(column))))
    is_numbered = row[2].strip(" *.") == str(len(rows) - 1)
    first = 4 if is_numbered else 2
    for at, piece in enumerate(row):
        if at % 2 or at < first:
            yield piece
        elif row is header or at == first:
            yield from _sentences(piece, Statement(is_heading=True, cited_apart=sources))
        else:
            names = tuple(filter(None, map(_name, [row[first], *header[at : at + 1]])))
            yield from _sentences(piece, Statement(heads=", ".join(names), cell_names=names, cited_apart=sources))


def _slots(*texts: str) -> str:
    return "".join(dict.fromkeys(slot for text in texts for slot in re.findall(SLOT, text)))


def _name(heading: str) -> str:
    return re.sub(SLOT, "", heading).strip(" *")


def _sentences(text: str, like: Statement) -> Iterator[str | Statement]:
    start, links_follow_claims = 0, ends_in_links(text)
    for stop in [*(found.end() for found in _END.finditer(text) if found["end"]), len(text)]:
        if stop < start:  # It is in a link's words.
            continue
        end = after_links(text, stop, links_follow_claims=links_follow_claims)
        piece = text[start:end]
        if sentence := piece.rstrip():
            yield replace(like, text=sentence, follows=start > 0)
        yield piece[len(sentence) :]
        start = end
