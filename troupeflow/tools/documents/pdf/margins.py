"""Takes the page numbers, and the headers and footers that are repeated, off a PDF's pages."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from troupeflow.tools.documents.blocks import unit_in
from troupeflow.tools.documents.pdf.lines import Line, letters_of

_A_PAGE_NUMBER = re.compile(
    r"(?i)(?:\bpage |第 ?)(\d{1,4})(?: ?页)?(?:(?: of | ?/ ?)\d+|\W{0,3}共 ?\d+ ?页)?"
    r"|(?:^|(?<=\s))[-–—(]? ?(\d{1,4})(?:(?: of | ?/ ?)\d+)? ?[-–—)]?$|^(\d{1,4})(?= )"
)
_ROMAN = re.compile(r"(?:^| )(?=[ivx])x{0,3}(?:ix|iv|v?i{0,3})$")
_CLEAR_GAP = 1.7  # From line to line, in sizes of the type.
_MOST_LINES = 4
_Sign = tuple[int, int]  # A height on the page, and how far the printed number is from the page's own.


def without_margins(pages: list[list[Line]], size: float) -> list[list[Line]]:
    """Words that the text does not have too, such as a date, stay where they first stand."""
    edges = [[line for line in _at_the_edges(page) if line.size < 1.25 * size] for page in pages]
    signs = Counter(sign for at, edge in enumerate(edges) for sign in {it for line in edge for it in _signs(line, at)})
    repeats = [_repeated(edge, edges[max(at - 2, 0) : at + 3], pages[at]) for at, edge in enumerate(edges)]
    heights = Counter(height for lines in repeats for height in {round(line.y) for line in lines})
    least = max(2, min(3, len(pages)), len(pages) // 4)
    numbered = {sign for sign, count in signs.items() if count >= least}
    # A chapter's first page may have its number elsewhere, and the preface may count for itself.
    offsets, number_heights = {offset for _, offset in numbered}, {height for height, _ in numbered}
    seen: set[str] = set()
    kept: list[list[Line]] = []
    for at, page in enumerate(pages):
        rests = {line: line.text for line in repeats[at] if heights[round(line.y)] >= least}
        for line in edges[at]:
            for sign, rest in _signs(line, at).items():
                if sign in numbered or (sign[1] in offsets and not rest):
                    rests[line] = rest
            if round(line.y) in number_heights and _ROMAN.search(line.text):
                rests[line] = _ROMAN.sub("", line.text)
        body = "".join(letters_of(it.text) for each in [*kept[-2:], page] for it in each if it not in rests)
        new = {line: rest for line, rest in rests.items() if rest not in seen and _gist(rest) not in body}
        seen.update(rests.values())
        kept.append(
            [
                replace(it, text=new[it], is_aside=True) if it in new else it
                for it in page
                if it in new or it not in rests
            ]
        )
    return kept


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


def _signs(line: Line, page: int) -> dict[_Sign, str]:
    """For each number in it that may be the page's, the rest of the line."""
    return {
        (round(line.y), int(it[1] or it[2] or it[3]) - page): (line.text[: it.start()] + line.text[it.end() :]).strip(
            " |"
        )
        for it in _A_PAGE_NUMBER.finditer(line.text)
        if it[0] == line.text or _stands_apart(it, line, page)
    }


def _stands_apart(number: re.Match[str], line: Line, page: int) -> bool:
    """Unlike the number of a footnote, of "Invoice 1001" or of "Day 2", and unlike a row's figure."""
    if number[1]:
        return not line.text.endswith((".", "。"))
    is_parted = 0 < line.gaps < 3 or "/" in number[0] or bool(re.search(r" [|·•–—-] ", line.text))
    is_a_footnote = bool(number[3]) and line.text.endswith((".", "。")) and not line.text.endswith(" al.")
    return is_parted and not is_a_footnote and int(number[2] or number[3]) <= page + 1


def _repeated(edge: list[Line], near: list[list[Line]], page: list[Line]) -> list[Line]:
    """A table's header, and its unit, are needed on each of its pages."""
    others = {(round(line.y), line.text) for lines in near if lines is not edge for line in lines}
    repeated = (it for it in edge if (round(it.y), it.text) in others and it.gaps < 2 and not unit_in([[it.text]]))
    rows = [line for line in page if line.gaps and line not in edge]
    return [it for it in repeated if not any(0 < it.y - row.y < 3 * it.size for row in rows)]
