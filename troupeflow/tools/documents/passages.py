"""Cuts a document into passages of plain text that can be read, and quoted, on their own."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from html.parser import HTMLParser
from itertools import groupby, zip_longest

from markdown_it import MarkdownIt
from markdown_it.token import Token

from troupeflow.state.sources import Source
from troupeflow.state.values import shorten, well_formed
from troupeflow.tools.documents.sentences import sentences, unwrap
from troupeflow.tools.documents.terms import width

HEADING_SEPARATOR = " › "
_FULL_WIDTH = 700
_MAX_WIDTH = 1800
_FRONT_MATTER = re.compile(r"\A---\n(\w[\w -]*:.*?\n)---\n", re.DOTALL)
# What pandas, under MarkItDown, writes for a spreadsheet's empty cells.
_EMPTY_CELL = re.compile(r"NaN|NaT|Unnamed: \d+")
# Other angle brackets, as in List<String> or <name>, are what the writer meant to say.
_FORMATTING = re.compile(r"<!--|</?(?:[abisu]|em|strong|span|font|su[bp]|img|kbd|code|mark|small)[\s/>]", re.IGNORECASE)
_MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])


@dataclass(frozen=True)
class Block:
    """A paragraph, a list's item or a table's row, with the headings above it."""

    text: str
    title: str = ""
    page: int | None = None


def passages(location: str, blocks: Iterable[Block]) -> Iterator[Source]:
    """Short blocks of one section are joined, and long ones are cut between sentences."""
    for (title, page), section in groupby(blocks, key=lambda block: (block.title, block.page)):
        pieces = (piece for block in section for piece in _cut(block.text))
        for text in _packed(pieces, _FULL_WIDTH):
            yield Source(location=location, text=well_formed(text), title=well_formed(title), page=page)


def text_blocks(text: str, page: int | None = None) -> Iterator[Block]:
    for paragraph in re.split(r"\n\s*\n", text):
        yield Block(unwrap(paragraph), page=page)


def markdown_blocks(text: str, page: int | None = None) -> Iterator[Block]:
    if front := _FRONT_MATTER.match(text):
        yield Block(front[1].strip(), page=page)
        text = text[front.end() :]
    headings: dict[str, str] = {}
    title, bare_heading = "", ""
    tokens = iter(_MARKDOWN.parse(text))
    for token in tokens:
        if token.type == "heading_open":
            if bare_heading and token.tag <= max(headings):
                yield Block(bare_heading, title, page)
            bare_heading = _plain(next(tokens))
            headings = {tag: name for tag, name in headings.items() if tag < token.tag} | {token.tag: bare_heading}
            title = shorten(HEADING_SEPARATOR.join(filter(None, headings.values())), 200)
            continue
        for line in _lines(token, tokens):
            bare_heading = ""
            yield Block(line, title, page)
    # A slide may be nothing but its title.
    if bare_heading:
        yield Block(bare_heading, title, page)


def table_lines(rows: Iterable[list[str]]) -> Iterator[str]:
    """Each row with its columns' names, so that it means something away from the header."""
    table = [["" if _EMPTY_CELL.fullmatch(cell) else " ".join(cell.split()) for cell in row] for row in rows]
    table = [row for row in table if any(row)]
    filled = [sum(map(bool, row)) for row in table[:20]]
    # Titles, export notes and the names of groups of columns stand above the header, and fill few cells.
    header = next((at for at, count in enumerate(filled) if 2 * count > max(filled)), 0)
    for at, row in enumerate(table):
        if at != header or len(table) == at + 1:
            named = zip_longest(table[header] if at > header else [], row)
            yield "; ".join(f"{name}: {cell}" if name else cell for name, cell in named if cell)


def _lines(token: Token, rest: Iterator[Token]) -> Iterable[str]:
    match token.type:
        case "inline":
            return [_plain(token)]
        case "fence" | "code_block":
            return [token.content]
        case "html_block":
            return [_HtmlText(token.content).text]
        case "table_open":
            return table_lines(_rows(rest))
    return []


def _rows(tokens: Iterator[Token]) -> Iterator[list[str]]:
    row: list[str] = []
    for token in tokens:
        if token.type == "inline":
            row.append(_plain(token))
        elif token.type == "tr_close":
            yield row
            row = []
        elif token.type == "table_close":
            return


def _plain(inline: Token) -> str:
    parts = []
    for child in inline.children or []:
        if child.type.endswith("break") or (child.type == "html_inline" and child.content.startswith("<br")):
            parts.append("\n")
        elif child.type.startswith("s_"):
            # Struck-out text must not be quoted as if it still held.
            parts.append("~~")
        elif child.type != "html_inline" or not _FORMATTING.match(child.content):
            parts.append(child.content)
    return unwrap("".join(parts))


class _HtmlText(HTMLParser):
    """The words of the raw HTML that Markdown may hold."""

    def __init__(self, html: str) -> None:
        super().__init__()
        self._parts: list[str] = []
        self.feed(html)
        self.close()
        self.text = unwrap(" ".join(self._parts))

    def handle_data(self, data: str) -> None:
        if not self.cdata_elem:
            self._parts.append(data)


def _cut(text: str) -> Iterable[str]:
    if width(text) <= _MAX_WIDTH:
        return [text.strip()]
    step = _MAX_WIDTH // 3
    pieces = (
        piece
        for sentence in sentences(text)
        for piece in (
            [sentence] if width(sentence) <= _MAX_WIDTH else re.findall(f".{{1,{step}}}(?:\\S{{0,30}})", sentence)
        )
    )
    return _packed(pieces, _MAX_WIDTH * 2 // 3)


def _packed(pieces: Iterable[str], limit: int) -> Iterator[str]:
    pack: list[str] = []
    size = 0
    for piece in filter(None, pieces):
        if pack and size + width(piece) > limit:
            yield "\n".join(pack)
            pack, size = [], 0
        pack.append(piece)
        size += width(piece)
    if pack:
        yield "\n".join(pack)
