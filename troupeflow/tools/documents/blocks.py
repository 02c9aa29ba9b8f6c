"""The parts of a document: paragraphs, lists' items, tables' rows and code, each under its headings."""

import re
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import count, groupby, pairwise, zip_longest
from typing import Literal

from troupeflow.tools.documents.forms import form_lines
from troupeflow.tools.documents.headless import NO_FIGURE_YET, by_place, starts_with_data
from troupeflow.tools.documents.hidden import HIDDEN
from troupeflow.tools.documents.sentences import unwrap

Kind = Literal["prose", "item", "row", "code"]
STRUCK_OUT = "(struck out)"
_IN_A_WORD = re.compile(r"(?:[A-Za-z\d$€£¥￥]|\d[.,])\Z")
_WIDEST_CELL = 100
# A struck-out cell counts, or its row would pass for a header.
_A_NUMBER = re.compile(rf"{re.escape(STRUCK_OUT)}|(?!(?:19|20)\d\d$)\W{{0,3}}\d[\d,.]*%?")
_A_UNIT_NOTE = re.compile(
    r"(?i)\W?(?:(?:金额|货币)?单位[：:] ?[^\s（(]{0,3}[元人吨%]|units?:"
    r"|(?:\w+ )?(?:are )?in (?:thousands|[mb]illions)\b)"
)
_A_TICK = re.compile(r"[✓✔✅√☑]\ufe0f?|:\w*check_mark:")
_NOT_THERE = re.compile(
    r"(?i)\b(?:todo|wip|planned|coming soon|deprecated|removed|unsupported|not (?:yet )?(?:support|implement)ed)\b"
    r"(?! (?!in|for|since|yet|features)[a-z])"
    r"|^\[ \]|[计规]划中|开发中|待(?:开发|实现)|不支持|已(?:废弃|弃用|移除)"
)


@dataclass(frozen=True)
class Block:
    text: str
    kind: Kind = "prose"
    headings: tuple[str, ...] = ()
    page: int | None = None
    depth: int = 0  # How many lists it is in.


@dataclass(frozen=True)
class Heading:
    text: str
    level: int


def under_headings(parts: Iterable[Block | Heading], page: int | None = None) -> Iterator[Block]:
    """Gives each block the headings above it. A heading with nothing under it, as on a title slide, is text too."""
    above: list[Heading] = []
    path: tuple[str, ...] = ()
    bare = False
    for part in parts:
        if not part.text.strip():
            continue
        if isinstance(part, Block):
            yield replace(part, headings=(*path, *part.headings), page=page)
        else:
            if bare and part.level <= above[-1].level:
                yield Block(above[-1].text, headings=path, page=page)
            above = [*(each for each in above if each.level < part.level), part]
            # A page often repeats its front matter's title as its first heading.
            path = tuple(dict.fromkeys(" ".join(each.text.split()) for each in above))
        bare = isinstance(part, Heading)
    if bare:
        yield Block(above[-1].text, headings=path, page=page)


def standing(runs: Iterable[tuple[str, bool]]) -> str:
    """With a note in place of the runs that are struck out, or the words around them could make a false sentence."""
    text = ""
    for words, is_struck in runs:
        if is_struck and (struck := words.strip()):
            before, _, after = words.partition(struck)
            # In a corrected word or number, a note would part what belongs together.
            needs_no_note = text.rstrip().endswith(STRUCK_OUT) or (not before and _IN_A_WORD.search(text[-2:]))
            text += after if needs_no_note else before + STRUCK_OUT + after
        else:
            text += words
    return text


def with_their_status(blocks: Iterable[Block]) -> Iterator[Block]:
    """Items under one such as "Tapes (planned)" start with its words, or they would pass for what a product has."""
    status: Block | None = None
    for block in blocks:
        if status and block.kind == "item" and block.depth > status.depth and block.headings == status.headings:
            yield replace(block, text=f"{status.text.rstrip(':：')}: {block.text}")
            continue
        is_status = block.kind == "item" and len(block.text) < 60 and _NOT_THERE.search(block.text)
        status = block if is_status else None
        yield block


def text_blocks(text: str) -> Iterator[Block]:
    for paragraph in re.split(r"\n\s*\n", text):
        yield Block(unwrap(paragraph))


def raised(before: str, text: str) -> str:
    """What starts a superscript, so that ten to the sixth is not read as 106. In "15th" it is no power."""
    return "^" if before[-1:].isdigit() and re.match(r"[-−+(]?(?:\d|[A-Za-z]\b)", text) else ""


@dataclass(frozen=True)
class Cell:
    text: str
    columns: int = 1
    rows: int = 1
    is_bold: bool = False
    code: str = ""  # With its lines, if the cell holds nothing else.


def unmerged(rows: Iterable[list[Cell]]) -> Iterator[list[str]]:
    """A merged cell's text in each place that it covers. A title across the table stays one cell."""
    above: dict[int, Cell] = {}
    for row in rows:
        placed, at = {column: replace(it, rows=it.rows - 1) for column, it in above.items() if it.rows > 1}, 0
        for cell in row:
            for _ in range(min(cell.columns, _WIDEST_CELL) if len(row) > 1 or placed else 1):
                at = next(column for column in count(at) if column not in placed)
                placed[at] = cell
        above = placed
        yield [placed[column].text if column in placed else "" for column in range(max(placed, default=-1) + 1)]


def _with_one_header(table: list[list[str]]) -> list[list[str]]:
    """Under a name that spans columns, a second row may name each of them."""
    if len(table) < 3 or len(table[0]) != len(table[1]):
        return table
    groups, names, first = table[:3]
    # Saved as CSV, a merged cell leaves empty ones.
    has_gaps = "" in groups[1:] and all(names[1:]) and not has_a_figure(names) and has_a_figure(first)
    is_merged = any(left and left == right for left, right in pairwise(groups))
    if not has_gaps and not (is_merged and (groups[0] == names[0] or not (groups[0] or has_a_figure(names)))):
        return table
    groups = [next(filter(None, groups[at::-1]), "") for at in range(len(groups))] if has_gaps else groups
    return [[" ".join(dict.fromkeys(both)).strip() for both in zip(groups, names, strict=True)], *table[2:]]


def sheet_tables(rows: Iterable[list[str]], hidden_columns: Container[int] = ()) -> Iterator[Block]:
    """After an empty row, words over numbers are the header of another table, perhaps under its title."""
    groups = [list(group) for is_filled, group in groupby(rows, key=any) if is_filled]
    table: list[list[str]] = []
    for group in groups:
        wide = [row for row in group[:5] if sum(map(bool, row)) > 1]
        is_headed = [*map(has_a_figure, wide[:2])] == [False, True] and not any(map(NO_FIGURE_YET.fullmatch, wide[0]))
        # One number such as 2000 is as likely an amount as a year, unless a title or the corner shows a header.
        if table and is_headed and wide[0] is group[0] and wide[0][0] not in ("", table[0][0]):
            is_headed = sum(map(str.isdecimal, wide[0])) != 1
        if table and has_a_figure(table[-1]) and is_headed and _filled(wide[0]) >= _filled(wide[1]):
            yield from table_blocks(table, hidden_columns=hidden_columns)
            table = []
        table += group
    yield from table_blocks(table, hidden_columns=hidden_columns)


def _filled(row: list[str]) -> int:
    return max((at for at, cell in enumerate(row, 1) if cell), default=0)


def has_a_figure(row: list[str]) -> bool:
    """Unlike a header, which may have years."""
    return any(map(_A_NUMBER.fullmatch, row))


def has_values(row: list[str]) -> bool:
    """Figures, or only what stands in for them. In "Free | Pro", the first is a name."""
    return has_a_figure(row) or (any(row[1:]) and all(map(NO_FIGURE_YET.fullmatch, filter(None, row[1:]))))


def table_blocks(
    rows: Iterable[list[str]],
    *,
    starts_with_header: bool = False,
    is_sure: bool = False,
    hidden_columns: Container[int] = (),
) -> Iterator[Block]:
    """Each row with its columns' names and their unit, so that it means something away from the header.

    `is_sure` says that the document itself marks a header.
    """
    given = list(rows)
    table = [row for row in ([" ".join(cell.split()) for cell in row] for row in given) if any(row)]
    if starts_with_header and given[:1] == [["", ""]]:  # Two columns with no names are a list of terms.
        yield from (Block(": ".join(filter(None, row)), "item") for row in table)
        return
    filled = [0 if any(map(_A_UNIT_NOTE.match, row)) else sum(map(bool, row)) for row in table[:20]]
    # Titles, export notes and the names of groups of columns stand above the header, and fill few cells.
    header = next((at for at, cells in enumerate(filled) if 2 * cells > max(filled)), 0)
    if starts_with_header and given and given[0][:1] == [""] and all(given[0][1:]):
        header = 0
    unit = unit_in(table[:header])
    labelled = [_labelled(row, hidden_columns) for row in table]
    lines = form_lines(labelled)
    if table and not (lines or is_sure) and starts_with_data(table[header:]):
        titles = ("; ".join(dict.fromkeys(filter(None, row))) for row in labelled[:header])
        lines = [*titles, *(by_place(row, are_pairs=True) for row in labelled[header:])]
    if lines:
        yield from (Block(line, "row", unit) for line in lines)
        return
    table[header:] = _with_one_header(table[header:])
    for at, row in enumerate(table):
        if at > header and any(map(_A_TICK.fullmatch, row)):  # Beside a tick, an empty cell says no.
            row = [
                cell or "—" * (bool(name) or starts_with_header)
                for name, cell in zip_longest(table[header], row, fillvalue="")
            ]
        if at != header or len(table) == at + 1:
            row = _labelled(row, hidden_columns)
            named = zip_longest(table[header] if at > header else [], row if at >= header else dict.fromkeys(row))
            yield Block("; ".join(f"{name}: {cell}" if name else cell for name, cell in named if cell), "row", unit)


def unit_in(titles: Iterable[list[str]]) -> tuple[str, ...]:
    return tuple(cell for row in titles for cell in row if _A_UNIT_NOTE.match(cell))[:1]


def _labelled(row: list[str], hidden_columns: Container[int]) -> list[str]:
    return [f"{cell} {HIDDEN}" if cell and at in hidden_columns else cell for at, cell in enumerate(row)]
