"""Puts the parts of a web page, an lxml tree, where a browser's user sees them."""

import re
from collections import Counter
from typing import Any

_A_COLUMN = 300  # In characters. A cell with more, in several paragraphs, is a column of the page.
# As on a wide screen, where Tailwind's "hidden md:block" is shown and its "md:hidden" is not.
_HIDES = re.compile(r"(?<!\S)(?:(?:(?:sm|md|lg):)?hidden|hide|d-(?:(?:sm|md|lg)-)?none)(?!\S)")
_SHOWS = re.compile(
    r"(?<!\S)(?:(?!print|dark|max-)[^\s:]+:!?|d-\w\w-)(?:block|inline|flex|grid|table|contents|list-item|line-clamp)"
)
_OPENED_BY_A_CLICK = "preceding-sibling::*[1][descendant-or-self::button]"
_HIDING_STYLE = re.compile(r"(?i)(?<![\w-])(?:display|visibility)\s*:[^;]*;?")
_LABELS_OF_TABS = "//*[contains(@class, 'tabbed-labels')]"  # Material for MkDocs pairs them by order alone.


def lay_out(tree: Any) -> None:
    for button in tree.xpath("//button[ancestor::pre or starts-with(normalize-space(), 'Copy')]"):
        button.drop_tree()
    _hide_what_is_not_shown(tree)
    for formula in tree.xpath("//math[.//annotation]"):  # Its parts would run together, as the 1 and 2 of a half.
        text = formula.findtext(".//annotation")
        formula.clear(keep_tail=True)
        formula.tag, formula.text = "span", text
    for link in tree.xpath("//ul[li[not(.//a)]]/li/a[starts-with(@href, '#')]"):  # This is no table of contents.
        link.drop_tag()
    by_id = {element.get("id"): element for element in tree.xpath("//*[@id]")}
    _place_streamed_parts(by_id)
    _open_panels(tree, by_id)
    for cell in tree.xpath("//thead/tr/td"):
        cell.tag = "th"
    for table in tree.xpath("//table"):
        _undo_if_layout(table)
    for icon in tree.xpath("//*[@aria-label or @title or self::svg][not(self::img)][ancestor::td]"):
        _name_if_alone(icon)


def show(element: Any) -> None:
    element.attrib.pop("hidden", None)
    element.set("style", _HIDING_STYLE.sub("", element.get("style", "")))


def _hide_what_is_not_shown(tree: Any) -> None:
    """Beside the price that is shown, a hidden one or a copy would make a false figure."""
    targets = {it.removeprefix("#") for it in tree.xpath("//@*[contains(name(), 'target')]")}
    for element in tree.xpath("//body//*[@class or @aria-hidden='true']"):
        names = element.get("class", "")
        is_a_copy = element.get("aria-hidden") == "true" and any(map(str.isalnum, element.text_content()))
        if is_a_copy or (_HIDES.search(names) and not _SHOWS.search(names)):
            is_folded = element.get("id") in targets or (element.tag != "span" and element.xpath(_OPENED_BY_A_CLICK))
            if not is_folded and not element.xpath(".//main | .//h1"):  # A dialog hides the page behind it.
                element.set("hidden", "")


def _place_streamed_parts(by_id: dict[str, Any]) -> None:
    """React sends a late part at the end of the page as "S:1", for a script to move to "B:1" or "P:1"."""
    for name, part in by_id.items():
        if not re.fullmatch(r"S:[\da-f]+", name):
            continue
        place = by_id.get(f"B{name[1:]}", by_id.get(f"P{name[1:]}"))
        part.attrib.pop("hidden", None)
        if place is not None and part not in place.iterancestors():
            place.tag, place.text, place[:] = "span", part.text, list(part)
            part.text = None
            place.drop_tag()


def _open_panels(tree: Any, by_id: dict[str, Any]) -> None:
    """What a click shows is read, and a tab's label leads its panel."""
    tabs = {}
    for control in tree.xpath("//*[@aria-controls or @role='tab']"):
        target = control.get("aria-controls") or control.get("data-bs-target") or control.get("href") or ""
        if (panel := by_id.get(target.removeprefix("#"))) is None:
            continue
        show(panel)
        if control.get("role") == "tab":
            tabs[control] = panel
    for labels in tree.xpath(f"{_LABELS_OF_TABS} | //*[@role='tablist']"):
        controls = labels.xpath("label | .//*[@role='tab']")
        panels = labels.xpath("following-sibling::*[1]/*[@role='tabpanel' or contains(@class, 'tabbed-block')]")
        if len(controls) == len(panels):
            tabs = dict(zip(controls, panels, strict=True)) | tabs
    sharing = Counter(tabs.values())
    for control, panel in tabs.items():
        if sharing[panel] > 1 and control.get("aria-selected") != "true":  # A script fills it anew for each tab.
            control.clear(keep_tail=True)
        elif (words := control.text_content().strip()) and not control.xpath(
            "ancestor::h2 | ancestor::h3 | ancestor::h4"
        ):
            label = panel.makeelement("p")
            label.text, label.tail, panel.text = words.rstrip(":：") + ":", panel.text, None
            panel.insert(0, label)
            control.clear(keep_tail=True)


def _undo_if_layout(table: Any) -> None:
    """Read as data, a page's first row would be said again in each of the others."""
    rows = [*table.findall("tr"), *table.findall("*/tr")]
    cells = [cell for row in rows for cell in row.xpath("td | th")]
    has_a_header = any(cell.tag == "th" for cell in cells)
    has_a_column = any(
        len(it.text_content()) > _A_COLUMN and len(it.xpath(".//p | .//br | .//div | .//li")) > 2 for it in cells
    )
    is_one_column = len(cells) == len(rows)
    if (is_one_column and has_a_column) if has_a_header else (is_one_column or has_a_column):
        for element in (table, *rows, *cells):
            element.tag = "div"


def _name_if_alone(icon: Any) -> None:
    """A tick is often a drawing, with its meaning in a label."""
    name = icon.get("aria-label") or icon.get("title") or icon.findtext("title")
    if name and (icon.tag == "svg" or not icon.text_content().strip()):
        icon.clear(keep_tail=True)
        icon.tag = "img"
        icon.set("alt", name)
