"""Puts the parts of a web page, an lxml tree, where a browser's user sees them."""

import re
from typing import Any

_A_COLUMN = 300  # In characters. A cell with more, in several paragraphs, is a column of the page.
_LABELS_OF_TABS = "//*[contains(@class, 'tabbed-labels')]"  # Material for MkDocs pairs them by order alone.


def lay_out(tree: Any) -> None:
    for button in tree.xpath("//button[ancestor::pre or starts-with(normalize-space(), 'Copy')]"):
        button.drop_tree()
    by_id = {element.get("id"): element for element in tree.xpath("//*[@id]")}
    _place_streamed_parts(by_id)
    _open_panels(tree, by_id)
    for cell in tree.xpath("//thead/tr/td"):
        cell.tag = "th"
    for table in tree.xpath("//table"):
        _undo_if_layout(table)
    for icon in tree.xpath("//*[@aria-label or @title or self::svg][not(self::img)][ancestor::td]"):
        _name_if_alone(icon)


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
        panel.attrib.pop("hidden", None)
        panel.attrib.pop("style", None)
        if control.get("role") == "tab":
            tabs[control] = panel
    for labels in tree.xpath(f"{_LABELS_OF_TABS} | //*[@role='tablist']"):
        controls = labels.xpath("label | .//*[@role='tab']")
        panels = labels.xpath("following-sibling::*[1]/*[@role='tabpanel' or contains(@class, 'tabbed-block')]")
        if len(controls) == len(panels):
            tabs = dict(zip(controls, panels, strict=True)) | tabs
    for control, panel in tabs.items():
        if (words := control.text_content().strip()) and not control.xpath(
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
    if len(cells) == len(rows) or (not has_a_header and has_a_column):
        for element in (table, *rows, *cells):
            element.tag = "div"


def _name_if_alone(icon: Any) -> None:
    """A tick is often a drawing, with its meaning in a label."""
    name = icon.get("aria-label") or icon.get("title") or icon.findtext("title")
    if name and (icon.tag == "svg" or not icon.text_content().strip()):
        icon.clear(keep_tail=True)
        icon.tag = "img"
        icon.set("alt", name)
