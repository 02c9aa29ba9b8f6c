"""Reads HTML: a saved page, what a Word file is turned into, and the raw HTML that Markdown may hold."""

import re
from html.parser import HTMLParser

from troupeflow.tools.documents.blocks import Block, Cell, Heading, raised, table_blocks, unmerged
from troupeflow.tools.documents.sentences import unwrap

_BLOCK = re.compile(
    r"h[1-6r]|p|div|li|[uod]l|pre|br|d[dt]|summary|blockquote|section|article|header|footer|nav|aside|main|form"
    r"|(?:fig)?caption|option|address"
)
_MOST_IN_A_CELL, _A_NAME = 200, 30
_UNSEEN = ("script", "style", "title", "template")
_STRUCK_OUT = ("s", "del", "strike")


def html_parts(html: str) -> list[Block | Heading]:
    reader = _Reader()
    reader.feed(html)
    reader.close()
    reader.handle_endtag("table")
    while reader.is_in_a_table:
        reader.handle_endtag("table")
    return reader.parts


class _Reader(HTMLParser):
    """A page need not close its cells, items and paragraphs, so the start of one ends the last too."""

    def __init__(self) -> None:
        super().__init__()
        self.parts: list[Block | Heading] = []
        self._text = self._linked = self._image = ""
        self._inside = ""  # A heading, a `pre` or an `li` that has had no text yet.
        self._depth = 0
        self._open: dict[str, str] = {}  # The tag that began what is unseen, struck out, raised or a link in the page.
        self._rows: list[list[Cell]] | None = []  # In Markdown, an empty line may part a table from its rows.
        self._around: list[tuple[list[list[Cell]], list[int], str, int]] = []  # The tables that this one is in.
        self._spans: list[int] | None = None  # Of the open cell.

    @property
    def is_in_a_table(self) -> bool:
        return bool(self._rows or self._around)

    def handle_data(self, data: str) -> None:
        if "unseen" not in self._open:
            self._text += (raised(self._text, data) if self._open.pop("raised", "") else "") + data
            self._linked += data if "link" in self._open else ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        about = {name: value or "" for name, value in attrs}
        if tag == "table":
            self._start_table()
        elif tag in ("tr", "td", "th") and self._rows is not None:
            self._end_cell()
            self._rows += [[]] if tag == "tr" or not self._rows else []
            spans = (about.get(name, "") for name in ("colspan", "rowspan"))
            self._spans = None if tag == "tr" else [max(int(it), 1) if it.isdecimal() else 1 for it in spans]
        elif _BLOCK.fullmatch(tag) or tag in ("tr", "td", "th"):
            self._end_block(tag)
            self._depth += tag in ("ul", "ol")
            self._inside = tag if re.fullmatch(r"h\d|pre|li", tag) and not self._spans else self._inside
        self._note(tag, about)

    def _note(self, tag: str, about: dict[str, str]) -> None:
        if tag in _UNSEEN or tag == "sup" or (tag == "a" and about.get("href", "").startswith("#")):
            self._open[{"sup": "raised", "a": "link"}.get(tag, "unseen")] = tag
        if (tag in _STRUCK_OUT or "line-through" in about.get("style", "")) and "struck" not in self._open:
            self._open["struck"], self._text = tag, self._text + "~~"
        self._image += about.get("alt", "") if tag == "img" and self._spans else ""  # A tick is often an image.

    def handle_endtag(self, tag: str) -> None:
        self._text += "~~" if self._open.get("struck") == tag else ""
        self._open = {what: began for what, began in self._open.items() if began != tag}
        if tag in ("td", "th", "table"):
            self._end_cell()
        elif _BLOCK.fullmatch(tag):
            self._end_block(tag)
            self._depth -= tag in ("ul", "ol") and self._depth > 0
            self._inside = "" if tag == self._inside else self._inside
        if tag == "table":
            self._end_table()

    def _start_table(self) -> None:
        if self._spans and self._rows:
            self._around.append((self._rows, self._spans, self._text, len(self.parts)))
            self._spans, self._text = None, ""
        elif self._rows:
            self._end_table()
            self._start_table()  # Perhaps in a cell of the table around that one.
            return
        self._end_cell()
        self._rows = []

    def _end_table(self) -> None:
        """A table in another is the text of a cell. But around a large one, one with no header lays out the page."""
        self.parts += table_blocks(unmerged(self._rows or []), starts_with_header=True)
        self._rows = None
        if self._around:
            rows, spans, before, start = self._around.pop()
            inner = " / ".join(part.text for part in self.parts[start:])
            has_a_header = len(rows) > 1 and len(rows[0]) > 1 and all(0 < len(it.text) < _A_NAME for it in rows[0])
            if rows and (has_a_header or len(inner) < _MOST_IN_A_CELL):
                self._rows, self._spans, self._text, self.parts[start:] = rows, spans, f"{before} {inner} ", []
            else:
                texts = [*(cell.text for row in rows for cell in row), unwrap(before, flowing=True)]
                self.parts[start:start] = map(Block, texts)
                self._around += [([], spans, "", len(self.parts))] if rows else []  # Its own end is still to come.

    def _end_cell(self) -> None:
        if self._spans and self._rows:
            self._rows[-1].append(Cell(unwrap(self._text, flowing=True) or self._image, *self._spans))
            self._text = self._linked = self._image = ""
        self._spans = None
        self._end_block("p")

    def _end_block(self, tag: str) -> None:
        if self._spans or (tag in ("br", "div") and self._inside not in ("", "li")):
            self._text += "\n" if self._inside == "pre" else " "
            return
        raw, linked, self._text, self._linked = self._text, self._linked, "", ""
        if not (text := unwrap(raw, flowing=True)).strip("~"):
            return
        if self._inside == "pre":
            self.parts.append(Block(raw, "code"))
        elif self._inside.startswith("h"):
            anchor = linked if len(linked) == 1 and not linked.isalnum() else ""  # Such as "¶".
            self.parts.append(Heading(text.removesuffix(anchor).removeprefix(anchor), int(self._inside[1])))
        elif not (self._inside and raw.strip() == linked.strip()):  # As the lines of a table of contents are.
            self.parts.append(Block(text, "item" if self._inside else "prose", depth=self._depth))
        self._inside = self._inside if self._inside == "pre" else ""
