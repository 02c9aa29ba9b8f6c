"""Follows which HTML elements are open, to tell whether text is struck out, hidden, bold or a site's furniture."""

import re

_VOID = re.compile(r"area|base|br|col|embed|hr|img|input|link|meta|param|source|track|wbr")
# A page need not close these. For a tag that starts: what it closes, unless one of the others is nearer.
_CLOSES = {
    **dict.fromkeys(["td", "th"], ("td th", "table")),
    **dict.fromkeys(["dt", "dd"], ("dt dd", "dl")),
    **dict.fromkeys(["p", "div", "ul", "ol", "dl", "table", "pre", "section", "blockquote"], ("p", "td th")),
    **dict.fromkeys(["h1", "h2", "h3", "h4", "h5", "h6"], ("p", "td th")),
    **dict.fromkeys(["thead", "tbody", "tfoot"], ("thead tbody tfoot tr", "table")),
    "tr": ("tr td th", "table"),
    "li": ("li", "ul ol"),
    "option": ("option", "select"),
}
_CONTENTS = {".toc", ".table-of-contents", ".toctree-wrapper"}
_BARS = ("Navigation header", "Navigation footer")  # DocBook's tables, with the titles of the pages before and after.
_BUTTONS = {"a.headerlink", "span.viewcode-link"}  # Sphinx's "¶" and "[source]".
_LINE_NUMBERS = {"span.linenos", "span.lineno", "span.ln"}  # Not "line-number", which may hold a whole line.
_OF_THE_SITE = re.compile(r"\b(?:nav|navigation|search|dialog|contentinfo|popup)\b|footer|copyright")
_DEEPEST = 200  # Tags that are never closed would make each search of them slower.
_STRIKES = re.compile(r"(?i)text-decoration(?:-line)?\s*:[^;]*line-through")
_HIDES = re.compile(r"(?i)(?<![\w-])(?:display\s*:\s*none|visibility\s*:\s*hidden)")
_UNSELECTABLE = re.compile(r"(?i)user-select\s*:\s*none")
_EMBOLDENS = re.compile(r"(?i)(?<![\w-])font-weight\s*:\s*(?:bold|[6-9]00)")
# React streams the parts of a page as hidden elements, with ids such as "S:0", and then shows them.
_ONE_CLICK_AWAY = re.compile(r"(?i)(?<![a-z])tab(?!le)|accordion|collaps|until-found|\bS:[\da-f]+\b")


class Styling:
    def __init__(self) -> None:
        self._open: list[tuple[str, frozenset[str]]] = []
        self._struck_classes = {".line-through", ".text-decoration-line-through"}  # Tailwind's and Bootstrap's.
        self._bold_classes: set[str] = set()

    @property
    def looks(self) -> frozenset[str]:
        """Any of "struck", "hidden", "bold", "menu", "menu link", "line number" and those of `_part_of_the_page`."""
        return self._open[-1][1] if self._open else frozenset()

    def read_sheet(self, css: str) -> None:
        """Only rules for one class count, as editors export them. What a sheet hides, a script often shows."""
        for rule in re.sub(r"(?s)/\*.*?(?:\*/|\Z)|<!--", "", css).split("}"):
            selectors, _, style = rule.partition("{")
            for look, classes in ((_STRIKES, self._struck_classes), (_EMBOLDENS, self._bold_classes)):
                if "{" not in style and look.search(style):
                    classes.update(each.strip() for each in selectors.rpartition(";")[2].split(","))

    def start(self, tag: str, about: dict[str, str]) -> None:
        closed, unless = (names.split() for names in _CLOSES.get(tag, ("", "")))
        for at in reversed(range(len(self._open) if closed else 0)):
            if self._open[at][0] in unless:
                break
            if self._open[at][0] in closed:
                del self._open[at:]
            elif at and "main" in self._open[at][1] - self._open[at - 1][1]:
                break  # What is inside the main part does not end it.
        if not _VOID.fullmatch(tag):
            self._open = [*self._open[-_DEEPEST:], (tag, self.looks | self._looks_of(tag, about))]
        if {"main", "site"} <= self.looks:  # As in class="with-nav": it wraps the page.
            self._open = [(name, looks - {"site"}) for name, looks in self._open]

    def end(self, tag: str) -> None:
        if places := [at for at, (name, _) in enumerate(self._open) if name == tag]:
            del self._open[places[-1] :]

    def end_menu(self) -> None:
        self._open = [(tag, looks - {"menu", "menu link"}) for tag, looks in self._open]

    def _looks_of(self, tag: str, about: dict[str, str]) -> set[str]:
        style = about.get("style", "")
        classes = {f"{element}.{name}" for name in about.get("class", "").split() for element in ("", tag)}
        is_bold = tag in ("b", "strong", "th", "thead") or _EMBOLDENS.search(style) or classes & self._bold_classes
        looks = {"bold"} if is_bold else set()
        if tag in ("s", "del", "strike") or _STRIKES.search(style) or classes & self._struck_classes:
            looks.add("struck")
        if ("hidden" in about or _HIDES.search(style)) and tag not in ("html", "body"):
            names = " ".join(about.get(name, "") for name in ("role", "class", "id", "hidden"))
            looks |= set() if _ONE_CLICK_AWAY.search(names) else {"hidden"}
        if tag == "nav" or about.get("role") == "navigation" or (classes & _CONTENTS and tag not in ("html", "body")):
            looks.add("menu")
        if tag == "a" and "href" in about and "menu" in self.looks and about.get("role") != "tab":
            looks.add("menu link")
        is_a_number = classes & _LINE_NUMBERS or (tag == "span" and _UNSELECTABLE.search(style))
        if (is_a_number and "code" in self.looks) or "div.line-numbers-wrapper" in classes:
            looks.add("line number")
        return looks | _part_of_the_page(tag, about, classes)


def _part_of_the_page(tag: str, about: dict[str, str], classes: set[str]) -> set[str]:
    names = " ".join([tag, *(about.get(name, "") for name in ("role", "class", "id"))])
    parts = {
        "bar": tag == "table" and about.get("summary") in _BARS,
        "button": classes & _BUTTONS,
        "code": tag == "pre",
        "main": "main" in (tag, about.get("role")),
        "site": tag not in ("html", "body") and _OF_THE_SITE.search(names),
        "signature": "dt.sig" in classes,
        "spoken": ".sr-only" in classes,
    }
    return {part for part, is_it in parts.items() if is_it}
