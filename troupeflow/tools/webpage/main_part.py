"""Chooses what to read of a web page: all but its menus, banners and other furniture.

Trafilatura is good at finding an article's prose, but drops headings, cards and tables beside it. So what it finds
only shows where the page's core is, and what must stay.
"""

import re
from dataclasses import dataclass
from html import escape
from typing import Any

from troupeflow.tools.documents.styling import Styling
from troupeflow.tools.documents.terms import width
from troupeflow.tools.webpage.layout import show

_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_NO_TEXT = ("head", "script", "style", "template", "svg", "iframe", "select", "textarea", "video", "audio", "rt")
_BOXES = ("div", "section", "article", "main", "header", "footer", "aside", "ul", "ol", "dl", "form", "center", "body")
_ROLES = re.compile(r"navigation|contentinfo|search|menu(?:bar)?|toolbar|(?:alert)?dialog")
# A page may also be about these things, and name a section or a card after them.
_NAMES = re.compile(
    r"\b(?:(?:top|sub|main|site)?(?:nav|menu)(?:bar|box|igation)?|side ?bar|rail|footer|masthead|(?:bread)?crumbs?|toc"
    r"|pagination|cookies?|consent|modal|popup|share|sharing|social|newsletter|subscribe|sign ?up|log ?in|related"
    r"|recommend(?:ed|ations)|trending|popular|promos?|ads?|advert\w*|comments?)\b"
)
_A_BANNER = re.compile(r"cookie|consent|modal|popup|newsletter|subscribe|sign ?up|log ?in")
_AN_ASIDE = re.compile(r"\b(?:aside|side ?bar|related)\b")
_COMMENTS = re.compile(r"(?<!\S)comment(?:s|-?list)?(?!\S)")
_A_TOOL = re.compile(r"\b(?:editsection|headerlink|linenos?|copy button)\b")
_A_PRICE = re.compile(r"[$€£¥￥] ?\d[\d,.]*+(?! ?[MBmb](?:illion|n)?\b)|\d ?[€元]")
_END_OF_A_CLAUSE = re.compile(r"[.,;:!?|。，；：！？]")
_A_CLAUSE = 20  # In width. Shorter ones are in menus too.


@dataclass
class _Amount:
    """Of what is in an element. Text counts by its width."""

    text: int = 0
    linked: int = 0
    heading: int = 0
    prose: int = 0
    titles: int = 0
    prices: int = 0
    controls: int = 0


def main_part(tree: Any, prose: str) -> str:
    """The HTML that is worth reading of an lxml tree, in which trafilatura found `prose`."""
    return "".join(_Page(tree, prose).html)


class _Page:
    def __init__(self, tree: Any, prose: str) -> None:
        self._prose = {clause for line in prose.splitlines() for clause in _clauses(line.removeprefix("- "))}
        self._amounts: dict[Any, _Amount] = {}
        self._all_prose = self._measure(tree).prose
        outwards = [it for it, amount in self._amounts.items() if amount.prose > self._all_prose * 2 / 3]
        self._core = next((it for it in outwards if it.tag in _BOXES), tree)
        for element in outwards:  # Many pages are hidden until a script has run.
            show(element)
        self.html = [f"<style>{sheet}</style>" for sheet in tree.xpath("//style/text()")]  # They strike out prices.
        self._write(tree, set())

    def _measure(self, element: Any) -> _Amount:
        amount = _Amount(titles=element.tag == "h1", controls=element.tag in ("button", "input"))
        if element.tag not in _NO_TEXT:
            for text in _own_texts(element):
                amount.text += width("".join(text.split()))
                amount.prose += sum(width(each) for each in _clauses(text) if each in self._prose)
                amount.prices += bool(_A_PRICE.search(text))
            for inner in map(self._measure, element):
                for name, size in vars(inner).items():
                    vars(amount)[name] += size
        if element.tag == "a" and element.get("href"):
            amount.linked = amount.text
        elif element.tag == "table" and amount.linked < amount.text * 0.95:  # Links with data beside them.
            amount.linked = 0
        elif element.tag in _HEADINGS:
            amount.heading = amount.text
            amount.linked = 0 if element.xpath(".//a[starts-with(@href, '#')]") else amount.linked
        self._amounts[element] = amount
        return amount

    def _write(self, element: Any, within: set[str]) -> None:
        """`within` has any of "core", "aside", "text" and "line"."""
        within = within | {"core"} if element is self._core else within
        if element.tag in _NO_TEXT or self._is_left_out(element, within):
            self.html.append("<div></div>" if element.tag in _BOXES else "")
            return
        if self._interrupts_the_text(element):
            within = within | {"aside"}
        # The text goes on after an aside, and not under its heading.
        tag = "p" if "aside" in within and element.tag in _HEADINGS else element.tag
        about = "".join(f' {name}="{escape(value)}"' for name, value in element.items())
        gap = " " if element.tag in ("button", "label") else ""
        self.html.append(f"{gap}<{tag}{about}>{escape(element.text or '')}")
        within = within - {"line"} | ({"line"} if any(_own_texts(element)) else set())
        within |= {"text"} if element.tag in ("p", "pre", "code", "table", *_HEADINGS) else set()
        for child in element:
            self._write(child, within)
            self.html.append(escape(child.tail or ""))
        self.html.append(f"</{tag}>{gap}" if tag != "br" else "")

    def _interrupts_the_text(self, element: Any) -> bool:
        if (after := element.getnext()) is None or self._amounts.get(after, _Amount()).heading:
            return False
        amount = self._amounts[element]
        is_small = amount.prose <= self._all_prose / 5 and not amount.titles
        return is_small and 0 < amount.heading < amount.text and bool(_AN_ASIDE.search(_names(element)))

    def _is_left_out(self, element: Any, within: set[str]) -> bool:
        amount = self._amounts[element]
        if not amount.text or amount.prose > min(amount.text, self._all_prose) / 5:
            return False
        if _is_hidden(element):  # A switch may show a block of prices. The reader labels it as hidden.
            return not (amount.prices and "core" in within and element.tag in (*_BOXES, "p", "table"))
        if _A_TOOL.search(_names(element)):
            return True
        if element.tag in ("nav", "dialog", "noscript") or _ROLES.fullmatch(element.get("role", "")):
            return True
        if "text" in within or element.tag in _HEADINGS or ("line" in within and element.tag not in _BOXES):
            return False
        return self._is_furniture(element, amount, "core" in within)

    def _is_furniture(self, element: Any, amount: _Amount, is_in_core: bool) -> bool:
        name = _NAMES.search(_names(element))
        # In the core, a section may be about comments, and then has that word only as its id.
        if name and name[0].startswith("comment") and (not is_in_core or _COMMENTS.search(element.get("class", ""))):
            return True
        # Without its heading, a text would pass for part of the section before.
        is_a_heading = amount.heading > amount.text * 0.7 and len(element.xpath("h1|h2|h3|h4|h5|h6|*/h2|*/h3")) == 1
        if amount.prices or amount.titles or is_a_heading:
            return False
        if name and amount.linked > amount.text / 4:
            return True
        if element.tag == "ul" and not amount.linked and self._amounts[element.getparent()].prices:
            return False  # The features on a price card.
        if name and (not is_in_core or element.getparent().tag == "body"):
            return not amount.heading or bool(amount.controls and _A_BANNER.search(_names(element)))
        if is_in_core or element.tag not in (*_BOXES, "p", "table"):
            return False
        return element.tag == "form" or amount.linked > amount.text / 2


def _own_texts(element: Any) -> list[str]:
    return [text for text in (element.text, *(child.tail for child in element)) if text and not text.isspace()]


def _clauses(text: str) -> list[str]:
    return [each for each in _END_OF_A_CLAUSE.split("".join(text.split())) if width(each) >= _A_CLAUSE]


def _is_hidden(element: Any) -> bool:
    styling = Styling()
    styling.start(element.tag, dict(element.items()))
    return "hidden" in styling.looks


def _names(element: Any) -> str:
    """The words of its tag, classes and id."""
    names = f"{element.tag} {element.get('class', '')} {element.get('id', '')}"
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[^A-Za-z]+", " ", names).lower()
