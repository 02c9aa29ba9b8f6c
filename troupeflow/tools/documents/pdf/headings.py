"""Finds a PDF's headings on its pages, by its bookmarks or else by the size of their type."""

import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, pairwise, takewhile
from typing import Any

from troupeflow.tools.documents.blocks import Heading
from troupeflow.tools.documents.pdf.lines import FULL_WIDTH, Line, letters_of
from troupeflow.tools.documents.pdf.spelling import BREAK
from troupeflow.tools.documents.terms import width

_NUMBERING = re.compile(r"(?:chapter|appendix|part|section|附录|第)?[a-z]?[\divx一二三四五六七八九十]*(?:章|节|部分)?")
_OWN_NUMBER = re.compile(r"^[A-Z\d][\d.]* +(?=\S)")
_A_HEADING = re.compile(r"(?:[\d.、]+ *(?![a-z ]))?[^\W\d].{1,150}(?:(?<![.。,，;；])|\b(?:Inc|Ltd|Co|Corp)\.)")
_MOST_LINES = 3
_Place = tuple[int, range, Heading]  # A page, and the lines on it that the heading stands for.


@dataclass(frozen=True)
class Bookmark:
    heading: Heading
    page: int
    y: float | None


def bookmarks(pdf: Any) -> list[Bookmark]:
    from pypdfium2 import raw  # type: ignore[import-untyped]

    found = []
    for mark in pdf.get_toc():
        if (place := mark.get_dest()) and (page := place.get_index()) is not None:
            view, numbers = place.get_view()
            y = numbers[1] if view == raw.PDFDEST_VIEW_XYZ and len(numbers) > 1 else None
            with suppress(UnicodeError):  # A title may be cut in the middle of a character.
                found.append(Bookmark(Heading(mark.get_title(), mark.level), page, y))
    return found


def with_headings(pages: list[list[Line]], marks: list[Bookmark], size: float) -> list[list[Line | Heading]]:
    headed: list[list[Line | Heading]] = [[*page] for page in pages]
    places = _by_bookmarks(pages, marks) or _with_titles(pages, _by_size(pages, size), size)
    places.sort(key=lambda it: (it[1].start, len(it[1])))
    on_top: dict[int, int] = {}
    # Where each page has a title, a line above it is not about the last page's.
    heights = Counter(y for _, y in {(page, round(pages[page][lines[0]].y)) for page, lines, _ in places if lines})
    usual = {height for height, count in heights.items() if count >= max(2, 0.7 * len(pages))}
    for page, lines, heading in reversed(places):
        on_top.pop(page, None)  # Only a page's first heading moves.
        headed[page][lines.start : lines.stop] = [heading]
        if lines:
            first, before = pages[page][lines[0]], pages[page][: lines.start]
            is_brief = len(before) <= _MOST_LINES and all(width(it.text) < FULL_WIDTH for it in before)
            if _is_over(first, before) or (round(first.y) in usual and is_brief):
                on_top[page] = lines.start
    for page, at in on_top.items():
        headed[page].insert(0, headed[page].pop(at))
    return headed


def _is_over(heading: Line, before: list[Line]) -> bool:
    """A slide's title may come last in its page's text."""
    lines = [line for line in before if not line.is_aside]
    return all(line.y < heading.y - heading.size for line in lines) and any(heading.left < it.right for it in lines)


def _by_bookmarks(pages: list[list[Line]], marks: list[Bookmark]) -> list[_Place]:
    """Bookmarks that the pages mostly do not bear out, such as "Slide 1", are no headings."""
    texts = [[letters_of(line.text) for line in page] for page in pages]
    named = [it for it in marks if it.page < len(pages) and letters_of(it.heading.text)]
    places: list[_Place] = []
    for mark in named:
        page, unused = pages[mark.page], texts[mark.page]
        if lines := _lines_of(mark, page, unused):
            unused[lines.start : lines.stop] = [""] * len(lines)
            places.append((mark.page, lines, Heading(_text(page, lines), mark.heading.level)))
        else:
            start = next((at for at, line in enumerate(page) if not mark.y or line.y < mark.y), len(page))
            while start and start < len(page) and not unused[start - 1] and not unused[start]:  # Not inside another.
                start += 1
            places.append((mark.page, range(start, start), mark.heading))
    return places if 2 * sum(bool(lines) for _, lines, _ in places) > len(named) else []


def _lines_of(mark: Bookmark, page: list[Line], texts: list[str]) -> range:
    """The page may number a heading otherwise than its bookmark does."""
    title = letters_of(_OWN_NUMBER.sub("", mark.heading.text))

    def is_the_heading(span: range) -> bool:
        text = "".join(texts[span.start : span.stop])
        is_large = page[span[0]].size > 0.6 * page[span[-1]].size and not page[span[0]].text.isdecimal()
        is_whole = all(texts[at] for at in span) and (is_large or len(span) == 1)
        return is_whole and text.endswith(title) and bool(_NUMBERING.fullmatch(text.removesuffix(title)))

    ends = (at + 1 for at, text in enumerate(texts) if text and title[-1:] == text[-1])
    spans = (range(start, end) for end in ends for start in range(max(end - _MOST_LINES, 0), end))
    return max(
        filter(is_the_heading, spans),
        key=lambda span: (round(page[span[-1]].size), len(span), -abs(page[span[0]].y - (mark.y or page[0].y))),
        default=range(0),
    )


def _by_size(pages: list[list[Line]], usual: float) -> list[_Place]:
    """A size is that of headings if it is used again, for a few words that lead to text. A chart's labels do not."""
    found: defaultdict[float, list[tuple[int, range, bool]]] = defaultdict(list)
    for number, page in enumerate(pages):
        sizes = [round(2 * line.size) / 2 for line in page]
        for size, group in groupby(range(len(page)), key=sizes.__getitem__):
            places = list(group)
            lines = range(places[0], places[-1] + 1)
            if size > 1.08 * usual and letters_of(_text(page, lines)):
                after = page[lines.stop : lines.stop + _MOST_LINES + 1]
                after = after or (page if _is_over(page[lines.start], page[: lines.start]) else [])
                leads = any(abs(it.size - usual) < 0.05 * usual and not it.is_aside for it in after)
                found[size].append((number, lines, leads and _may_be_a_heading(page, lines)))
    fit = [size for size, all_ in found.items() if sum(it[2] for it in all_) >= max(2, 0.7 * len(all_))]
    first = min(((page, lines.start) for size in fit for page, lines, _ in found[size]), default=None)
    # One that is larger still, such as "Appendix", ends the section before it.
    return [
        (page, lines, Heading(_text(pages[page], lines), -round(2 * size)))
        for size in found
        for page, lines, leads in found[size]
        if first and (page, lines.start) >= first and _may_be_a_heading(pages[page], lines)
        if size in fit or (leads and size > max(fit))
    ]


def _with_titles(pages: list[list[Line]], places: list[_Place], usual: float) -> list[_Place]:
    """Where most pages have a title, as slides do, one that was shrunk to fit or is a sentence still ends the last."""
    tops = {number: lines for number, page in enumerate(pages) if (lines := _large_on_top(page, usual))}
    levels = Counter(heading.level for page, lines, heading in places if tops.get(page) == lines)
    if not levels or 2 * (commonest := levels.most_common(1)[0])[1] < len(pages):
        return places
    first, headed = min(page for page, _, _ in places), {(page, at) for page, lines, _ in places for at in lines}
    return places + [
        (page, lines, Heading(_text(pages[page], lines), commonest[0]))
        for page, lines in tops.items()
        if page > first and not any((page, at) in headed for at in lines)
    ]


def _large_on_top(page: list[Line], usual: float) -> range:
    start = max((at for at, line in enumerate(page) if not line.is_aside), key=lambda at: page[at].y, default=None)
    if start is None or page[start].size <= 1.08 * usual:
        return range(0)
    own = [*takewhile(lambda line: abs(line.size - page[start].size) < 0.25, page[start:])]
    return range(start, start + len(own)) if len(own) <= _MOST_LINES and not any(it.gaps for it in own) else range(0)


def _may_be_a_heading(page: list[Line], lines: range) -> bool:
    """Lines side by side, as over the columns of a table, are none."""
    own = page[lines.start : lines.stop]
    is_plain = all(line.gaps <= line.text[0].isdigit() and not line.is_aside for line in own)
    is_stacked = all(line.y - following.y > line.size / 2 for line, following in pairwise(own))
    return len(own) <= _MOST_LINES and is_plain and is_stacked and bool(_A_HEADING.fullmatch(_text(page, lines)))


def _text(page: list[Line], lines: range) -> str:
    return " ".join(page[at].text for at in lines).replace(f"{BREAK} ", BREAK)
