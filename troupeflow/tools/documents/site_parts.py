"""Follows which parts of a saved page are the site's and not the page's own: its menus, dialogs, bars and footer."""

import re

from troupeflow.tools.documents.blocks import Block, Heading

# A footer or a dialog may have the small print: a footnote, an amount, the terms of a price, or a whole paragraph.
_SMALL_PRINT = re.compile(
    r"(?i)^[*†]|[$€£¥]|\d ?(?:%|[kmgt]b\b|(?:hour|day|month)s?\b|元|天|小时)|\b(?:prices|tax|vat\b|billed)"
    r"|\bunder .{1,40} licen[cs]e|[含增][值税]|价格[均为以不]|^.{160}|[\u3400-\u9fff，]{40}"
)
# As "Table of contents" or "目录". More words, a number or a full stop may be a notice.
_A_LABEL = re.compile(r"(?!.*[\u3400-\u9fff]{5})(?:\[[ x]\] ?)*(?:[^\s\d.。!！]+(?: |$)){0,4}")
_SKIP_LINK = re.compile(r"(?i)skip to (?:main )?content|跳转至")


class SiteParts:
    def __init__(self) -> None:
        self._main_start: int | None = None
        self._spans: list[slice] = []
        self._span_start: int | None = None
        self._in_menus: list[bool] = []  # For each part. Outside a menu, a few words may be a status or a plan's name.
        self._is_in_a_menu = False

    def follow(self, looks: frozenset[str], count: int, is_between_parts: bool) -> None:
        """After each tag, with the `count` of parts so far. What holds the main part is no menu, dialog or footer."""
        self._in_menus += [self._is_in_a_menu] * (count - len(self._in_menus))
        self._is_in_a_menu = "menu" in looks
        if "main" in looks:
            self._main_start = count if self._main_start is None else self._main_start
            self._span_start = None
        elif "site" in looks and self._span_start is None and is_between_parts:
            self._span_start = count
        elif "site" not in looks and self._span_start is not None:
            self._spans.append(slice(self._span_start, count))
            self._span_start = None

    def left_out_of(self, parts: list[Block | Heading]) -> list[Block | Heading]:
        """Nothing is left out unless the page marks its main part."""
        if self._main_start is None:
            return parts
        spans = (span for span in self._spans if not any(_SMALL_PRINT.search(it.text) for it in parts[span]))
        out = {at for span in spans for at in range(span.start, span.stop)}
        headings = ((at, it) for at, it in enumerate(parts) if isinstance(it, Heading) and at >= self._main_start)
        title_at, title = next(headings, (0, None))
        if title and title.level == 1:  # Otherwise the page's title and tagline may stand above the main part.
            above = enumerate(zip(parts[:title_at], self._in_menus, strict=False))
            out |= {at for at, (part, in_menu) in above if (_A_LABEL if in_menu else _SKIP_LINK).fullmatch(part.text)}
        return [part for at, part in enumerate(parts) if at not in out]
