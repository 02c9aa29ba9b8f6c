"""Reads HTML: a saved page, what a Word file is turned into, and the raw HTML that Markdown may hold."""

import re
from collections.abc import Callable
from html.parser import HTMLParser

from troupeflow.tools.documents.blocks import Block, Cell, Heading, raised, standing
from troupeflow.tools.documents.hidden import HIDDEN
from troupeflow.tools.documents.html_tables import page_table
from troupeflow.tools.documents.option_lists import OptionLists
from troupeflow.tools.documents.sentences import unwrap
from troupeflow.tools.documents.site_parts import SiteParts
from troupeflow.tools.documents.styling import Styling

_BLOCK = re.compile(
    r"h[1-6r]|p|div|li|[uod]l|pre|br|d[dt]|summary|blockquote|section|article|header|footer|nav|aside|main|form"
    r"|(?:fig)?caption|option|address"
)
# For each look, the text that says nothing there.
_FILLER = {
    "button": re.compile(r"\W*|\[\w+\]"),
    "line number": re.compile(r" *\d+\s*"),
    "spoken": re.compile(r"(?i)\W*opens? (?:in )?(?:a )?new (?:window|tab)\W*"),
}
_BEFORE_THE_SITE = re.compile(r" [-–—|·] ")
_MOST_IN_A_CELL, _A_NAME = 200, 30
_UNSEEN = ("script", "style", "title", "template")
# Unicode keeps these for a program's own use. They mark the text of a block until it ends.
_STRUCK, _HIDE, _SHOW = "\ufdd0", "\ufdd1", "\ufdd2"
_BOXES_ALONE = re.compile(r"\[[ x]\](?: \[[ x]\])+")  # Their words are in another cell, and nothing pairs them.
_HIDDEN_TEXT = re.compile(f"{_HIDE}([^{_SHOW}]*){_SHOW}")


def saved_page_parts(html: str) -> list[Block | Heading]:
    """If the page marks its main part, the site's menus, dialogs and footer around that are left out."""
    return html_parts(html, is_saved=True)


def html_parts(
    html: str, table: Callable[[list[list[Cell]]], list[Block]] = page_table, *, is_saved: bool = False
) -> list[Block | Heading]:
    reader = _Reader(table)
    reader.feed(html)
    reader.close()
    reader.handle_endtag("table")
    while reader.is_in_a_table:
        reader.handle_endtag("table")
    return _under_its_title(reader.site.left_out_of(reader.parts) if is_saved else reader.parts, reader.title)


def _under_its_title(parts: list[Block | Heading], title: str) -> list[Block | Heading]:
    """If no one heading names the page, its sections such as "Overview" would pass for pages."""
    name = _BEFORE_THE_SITE.split(" ".join(title.split()))[0]
    tops = [part.text for part in parts if isinstance(part, Heading) and part.level == 1]
    return [Heading(name, 0), *parts] if len(tops) > 1 and name not in tops[0] else parts


def _as_it_stands(text: str, hidden: str = r" (hidden: \1) ") -> str:
    text = standing((each, each == _STRUCK) for each in re.split(f"({_STRUCK})", text))
    return _HIDDEN_TEXT.sub(hidden, re.sub(rf"{_SHOW}(\s*){_HIDE}", r"\1", text))


class _Reader(HTMLParser):
    """A page need not close its cells, items and paragraphs, so the start of one ends the last too."""

    def __init__(self, table: Callable[[list[list[Cell]]], list[Block]]) -> None:
        super().__init__()
        self._table = table
        self.parts: list[Block | Heading] = []
        self.site = SiteParts()
        self.title = self._text = self._linked = self._image = ""
        self._inside = ""  # A heading, a `pre` or an `li` that has had no text yet.
        self._depth = 0
        self._open: dict[str, str] = {}  # The tag that began what is unseen, raised or a link in the page.
        self._styling, self._lists = Styling(), OptionLists()
        self._cell_looks: set[frozenset[str]] = set()  # Of each piece of text in the open cell.
        self._rows: list[list[Cell]] | None = []  # In Markdown, an empty line may part a table from its rows.
        self._around: list[tuple[list[list[Cell]], list[int], str, int]] = []  # The tables that this one is in.
        self._spans: list[int] | None = None  # Of the open cell.

    @property
    def is_in_a_table(self) -> bool:
        return bool(self._rows or self._around)

    def _follow_the_site(self) -> None:
        self.site.follow(self._styling.looks, len(self.parts), not (self.is_in_a_table or self._text.strip()))

    def handle_data(self, data: str) -> None:
        if self._open.get("unseen") == "style":
            self._styling.read_sheet(data)
        elif self._open.get("unseen") == "title":
            self.title = self.title or data  # Later ones are those of drawings.
        elif any(_FILLER[look].fullmatch(data) for look in self._styling.looks & _FILLER.keys()):
            return
        elif "unseen" not in self._open and "bar" not in self._styling.looks:
            data = self._marked((raised(self._text, data) if self._open.pop("raised", "") else "") + data)
            self._text += data
            self._linked += data if "link" in self._open or "menu link" in self._styling.looks else ""
            self._cell_looks |= {self._styling.looks} if data.strip() else set()

    def _marked(self, text: str) -> str:
        if not text.strip():
            return text
        if "struck" in self._styling.looks:
            return text.replace(text.strip(), _STRUCK)
        return text.replace(text.strip(), f"{_HIDE}{text.strip()}{_SHOW}") if "hidden" in self._styling.looks else text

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
        leads_on = about.get("href", "").startswith("#") and about.get("role") != "tab"
        if tag in _UNSEEN or tag == "sup" or (tag == "a" and leads_on):
            self._open[{"sup": "raised", "a": "link"}.get(tag, "unseen")] = tag
        self._styling.start(tag, about)
        self._lists.start(tag)
        self._follow_the_site()
        if tag == "input" and about.get("type") == "checkbox" and self._inside != "pre":
            self._text += self._marked(" [x] " if "checked" in about else " [ ] ")
        if tag == "img" and self._spans and "bar" not in self._styling.looks:
            self._image += about.get("alt", "")  # A tick is often an image.

    def handle_endtag(self, tag: str) -> None:
        self._open = {what: began for what, began in self._open.items() if began != tag}
        if tag in ("td", "th", "table"):
            self._end_cell()
        elif _BLOCK.fullmatch(tag):
            self._end_block(tag)
            self._depth -= tag in ("ul", "ol") and self._depth > 0
            self._inside = "" if tag == self._inside else self._inside
        if tag == "table":
            self._end_table()
        self._styling.end(tag)
        self._lists.end(tag)
        self._follow_the_site()

    def _start_table(self) -> None:
        if self._spans and self._rows:
            self._around.append((self._rows, self._spans, self._text, len(self.parts)))
            self._spans, self._text = None, ""
        elif self._rows:
            self._end_cell()
            self._end_table()
            self._start_table()  # Perhaps in a cell of the table around that one.
            return
        self._end_cell()
        self._rows = []

    def _end_table(self) -> None:
        """A table in another is the text of a cell. But around a large one, one with no header lays out the page."""
        self.parts += map(self._lists.under_its_option, self._table(self._rows or []))
        self._rows = None
        if self._around:
            rows, spans, before, start = self._around.pop()
            inner = " / ".join(part.text for part in self.parts[start:])
            has_a_header = len(rows) > 1 and len(rows[0]) > 1 and all(0 < len(it.text) < _A_NAME for it in rows[0])
            if rows and (has_a_header or len(inner) < _MOST_IN_A_CELL):
                self._rows, self._spans, self._text, self.parts[start:] = rows, spans, f"{before} {inner} ", []
            else:
                texts = [*(cell.text for row in rows for cell in row), unwrap(_as_it_stands(before), flowing=True)]
                self.parts[start:start] = map(Block, texts)
                self._around += [([], spans, "", len(self.parts))] if rows else []  # Its own end is still to come.

    def _end_cell(self) -> None:
        if self._spans and self._rows:
            text = unwrap(_as_it_stands(self._text), flowing=True) or self._image
            text = "" if _BOXES_ALONE.fullmatch(text) else text
            looks = frozenset.intersection(*self._cell_looks or [frozenset()])
            code = _as_it_stands(self._text) if "code" in looks else ""
            self._rows[-1].append(Cell(text, self._spans[0], self._spans[1], "bold" in looks, code))
            self._text = self._linked = self._image = ""
        self._spans, self._cell_looks = None, set()
        self._end_block("p")

    def _end_block(self, tag: str) -> None:
        if self._spans or (tag in ("br", "div") and self._inside not in ("", "li")):
            self._text += "\n" if tag == "pre" or "code" in self._styling.looks else " "
            return
        raw, linked, self._text, self._linked = self._text, self._linked, "", ""
        # As for a slide, the label of a whole block is in its title, where no cut can part it from the text.
        is_hidden = not _HIDDEN_TEXT.sub("", raw).strip() and not self._inside.startswith("h")
        said, label = (_as_it_stands(raw, r"\1"), (HIDDEN,)) if is_hidden else (_as_it_stands(raw), ())
        if (text := unwrap(said, flowing=True)).strip("~") in ("", "[ ]", "[x]"):  # A box alone opens a menu.
            return
        only_links = "".join(raw.split()) == "".join(linked.split())
        if self._inside == "pre":
            self.parts.append(self._lists.under_its_option(Block(said, "code", label)))
        elif self._inside.startswith("h"):
            anchor = linked if len(linked) == 1 and not linked.isalnum() else "¶"
            self.parts.append(Heading(text.removesuffix(anchor).removeprefix(anchor), int(self._inside[1])))
        elif not (only_links and (self._inside or "menu" in self._styling.looks)):  # As in a table of contents.
            is_code = "signature" in self._styling.looks and "(" in text
            block = Block(text, "code" if is_code else "item" if self._inside else "prose", label, depth=self._depth)
            self.parts.append(self._lists.under_its_option(block))
            if "menu" in self._styling.looks and text.endswith((".", ":", "。", "：")):
                self._styling.end_menu()  # Prose shows that it was never closed, or wraps the page.
        self._inside = self._inside if self._inside == "pre" else ""
