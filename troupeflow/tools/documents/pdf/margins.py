"""Takes the page numbers, and the headers and footers that are repeated, off a PDF's pages."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise

from troupeflow.tools.documents.blocks import unit_in
from troupeflow.tools.documents.pdf.lines import Line, letters_of
from troupeflow.tools.documents.pdf.prices import A_PRICE

_A_PAGE_NUMBER = re.compile(
    r"(?i)(?:\bpage |第 ?)(\d{1,4})(?: ?页)?(?:(?: of | ?/ ?)\d+|\W{0,3}共 ?\d+ ?页)?"
    r"|(?:^|(?<=\s))[-–—(]? ?(\d{1,4})(?:(?: of | ?/ ?)\d+)? ?[-–—)]?$|^(\d{1,4})(?= )"
)
_ROMAN = re.compile(r"(?:^| )(?=[ivx])x{0,3}(?:ix|iv|v?i{0,3})$")
_TERMS_OF_SALE = re.compile(
    r"(?i)\b(?:prices|amounts|VAT|GST|(?:[ie][nx]cl\S*|plus|before) (?:\w+ )?tax(?:es)?)\b|含.{0,3}(?:税|运费)|价格均"
)
_A_FIELD = re.compile(r"(?!Appendix|Chapter|Part|Section)[^\d:：]{1,30}(?:: |：)\S")
# In shares of the page's height. TeX sets a page's number far inside.
_MARGIN, _NUMBER_MARGIN = 0.12, 0.2
_CLEAR_GAP = 1.7  # From line to line, in sizes of the type.
_MOST_LINES = 4
_Sign = tuple[int, int]  # A height on the page, and how far the printed number is from the page's own.


def without_margins(pages: list[list[Line]], size: float) -> list[list[Line]]:
    """A running line stays where it first stands, and wherever it comes back after another, unless it is a heading."""
    edges = [
        [it for it in _at_the_edges(page) if it.size < 1.25 * size and it.inset < _NUMBER_MARGIN] for page in pages
    ]
    found = [{line: _signs(line, at, len(pages)) for line in edge} for at, edge in enumerate(edges)]
    signs = Counter(sign for page in found for sign in {it for own in page.values() for it in own})
    repeats = [_repeated(edge, edges[max(at - 2, 0) : at + 3], pages[at]) for at, edge in enumerate(edges)]
    heights = Counter(height for lines in repeats for height in {round(line.y) for line in lines})
    least = max(2, min(3, len(pages)), len(pages) // 4)
    numbered = {sign for sign, count in signs.items() if count >= least}
    # A chapter's first page may have its number elsewhere, and the preface may count for itself.
    offsets, number_heights = {offset for _, offset in numbered}, {height for height, _ in numbered}
    running: list[dict[Line, str]] = []
    for at, edge in enumerate(edges):
        rests = {line: line.text for line in repeats[at] if heights[round(line.y)] >= least}
        for line in edge:
            for sign, rest in found[at][line].items():
                if sign in numbered or (sign[1] in offsets and not rest):
                    rests[line] = rest
            if round(line.y) in number_heights and _ROMAN.search(line.text):
                rests[line] = _ROMAN.sub("", line.text)
        running.append(rests)
    return list(_without_repeats(pages, running, size))


def _without_repeats(pages: list[list[Line]], running: list[dict[Line, str]], size: float) -> Iterator[list[Line]]:
    """`running` has each page's running lines, with what is left of them without the page's number."""
    texts = [set(rests.values()) for rests in running]
    # The others may stand on every second page, as in a book.
    steady = {text for page, following in pairwise(texts) for text in page & following}
    body = [[line for line in page if line not in rests] for page, rests in zip(pages, running, strict=True)]
    for at, (page, rests) in enumerate(zip(pages, running, strict=True)):
        said = {text for back in (1, 2) if back <= at for text in texts[at - back] if back == 1 or text not in steady}
        near = [line for lines in body[max(at - 2, 0) : at + 1] for line in lines] if rests else []
        titles = "".join(letters_of(line.text) for line in near if line.size > 1.08 * size)
        new = {
            line: replace(line, text=rest, is_aside=True)
            for line, rest in rests.items()
            if _is_about_its_page(rest, line.size > 0.95 * size) or not (rest in said or _gist(rest) in titles)
        }
        yield [new.get(line, line) for line in page if line in new or line not in rests]


def _is_about_its_page(text: str, is_full_size: bool) -> bool:
    """Such as "Prices exclude VAT", or "In stock: yes" on a sheet for each product."""
    return bool(A_PRICE.search(text) or _TERMS_OF_SALE.search(text) or (is_full_size and _A_FIELD.match(text)))


def _gist(text: str) -> str:
    return re.sub("^(?:chapter|appendix)", "", letters_of(text))


def _at_the_edges(page: list[Line]) -> Iterator[Line]:
    """The first and the last lines, if a gap parts them from the rest."""
    downwards = sorted(page, key=lambda line: -line.y)
    for lines in (downwards, downwards[::-1]) if len(page) > 1 else ():
        for at, line in enumerate(lines[1 : _MOST_LINES + 1], 1):
            if abs(line.y - lines[at - 1].y) > _CLEAR_GAP * min(line.size, lines[at - 1].size):
                yield from lines[:at]
                break


def _signs(line: Line, page: int, pages: int) -> dict[_Sign, str]:
    """For each number in it that may be the page's, the rest of the line."""
    return {
        (round(line.y), int(it[1] or it[2] or it[3]) - page): (line.text[: it.start()] + line.text[it.end() :]).strip(
            " |"
        )
        for it in _A_PAGE_NUMBER.finditer(line.text)
        if it[0] == line.text or _stands_apart(it, line, page, pages)
    }


def _stands_apart(number: re.Match[str], line: Line, page: int, pages: int) -> bool:
    """Unlike the number of a footnote, of "Invoice 1001" or of "Day 2", and unlike a row's figure."""
    if number[1]:
        return not line.text.endswith((".", "。"))
    total = number[0].partition("/")[2].strip(" -–—)")
    beside = line.text[number.end() :][:3] if number[3] else line.text[: number.start(2)][-3:]
    is_alone = line.gaps < 3 and any(word in line.apart for word in number[0].split())
    is_parted = is_alone or (total and int(total[:5]) <= pages) or re.fullmatch(r" [|·•–—-] ", beside)
    is_a_footnote = bool(number[3]) and line.text.endswith((".", "。")) and not line.text.endswith(" al.")
    return bool(is_parted) and not is_a_footnote and int(number[2] or number[3]) <= page + 1


def _repeated(edge: list[Line], near: list[list[Line]], page: list[Line]) -> list[Line]:
    """A table's header, and its unit, are needed on each of its pages."""
    others = {(round(line.y), line.text) for lines in near if lines is not edge for line in lines}
    outer = (it for it in edge if it.inset < _MARGIN)
    repeated = (it for it in outer if (round(it.y), it.text) in others and it.gaps < 2 and not unit_in([[it.text]]))
    rows = [line for line in page if line.gaps and line not in edge]
    return [it for it in repeated if not any(0 < it.y - row.y < 3 * it.size for row in rows)]
