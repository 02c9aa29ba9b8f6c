"""Joins a PDF's lines into paragraphs, items, rows and code, by their places and their type."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

from troupeflow.tools.documents.blocks import Block, Heading
from troupeflow.tools.documents.pdf.lines import FULL_WIDTH, Line
from troupeflow.tools.documents.pdf.lists import starts_an_entry, wraps_in_a_column
from troupeflow.tools.documents.pdf.spelling import BREAK
from troupeflow.tools.documents.sentences import sentences, unwrap
from troupeflow.tools.documents.terms import UNSPACED, width

_A_BULLET = re.compile(r"[•●▪■◦○◆►➢\uf0a7\uf0b7\uf06c\uf06e\uf0d8] *(?=\S)")
_STARTS_ANEW = re.compile(
    rf"{_A_BULLET.pattern}|[-–*·] |[⁰¹²³⁴-⁹✓✔✗✘☐☑☒]|\d{{1,2}}(?:\. |、)|[（(][一二三四五六七八九十]+[）)]"
)
_ENDS = re.compile(r"""[.!?:。！？：]["'”’」』）)]*[⁰¹²³⁴-⁹]*$""")
_CHINESE = re.compile(f"[{UNSPACED}\u3000-\u303f\uff00-\uff65“”]")
_LEADER = re.compile(r"(?<=[^\s.]) ?(?:\. ?){5,200}(?=[$€£¥￥]?\d)")
_UNFINISHED = re.compile(rf"\S \S+ [a-z]+$|[{UNSPACED}](?:是|为|用|命令|运行|执行|输入)$")


@dataclass(frozen=True)
class Paragraph:
    block: Block
    first: Line
    last: Line


Part = Paragraph | Block | Heading


def usual_step(pages: list[list[Line]]) -> float:
    """From line to line within a paragraph, in sizes of the type."""
    pairs = (pair for page in pages for pair in pairwise(page))
    steps = sorted((a.y - b.y) / a.size for a, b in pairs if a.size and a.y > b.y and _is_cut_off(a, b))
    return max(steps[len(steps) // 2], 1.2) if steps else 1.5


def paragraphs(lines: list[Line], step: float) -> list[Paragraph]:
    """A command on a line of its own may be part of a sentence, which would say nothing without it."""
    found: list[Paragraph] = []
    for it in _as_laid_out(lines, step):
        if found and _completes(it, last := found[-1]):
            found[-1] = Paragraph(replace(last.block, text=f"{last.block.text} {it.block.text}"), last.first, it.last)
        else:
            found.append(it)
    return found


def _completes(paragraph: Paragraph, last: Paragraph) -> bool:
    if last.block.kind != "prose" or last.last.is_aside:
        return False
    if last.last.is_code:
        return paragraph.block.kind == "prose" and paragraph.block.text[0].islower()
    is_one_command = paragraph.block.kind == "code" and paragraph.first is paragraph.last
    return is_one_command and bool(_UNFINISHED.search(last.block.text[-40:]))


def _as_laid_out(lines: list[Line], step: float) -> Iterator[Paragraph]:
    for is_code, alike in groupby(_marked(lines, step), key=lambda line: line.is_code):
        group = list(alike)
        if is_code:
            yield Paragraph(Block("\n".join(line.text for line in group), "code"), group[0], group[-1])
            continue
        starts = [0, *(at for at in range(1, len(group)) if not _runs_on(group, at, step)), len(group)]
        yield from _nested(_paragraph(group[start:end]) for start, end in pairwise(starts))


def finish_sentence(page: list[Part], following: list[Part], size: float) -> None:
    """Moves the end of a sentence to the page on which it starts, past any footnotes."""

    def is_text(part: Part) -> bool:
        return not isinstance(part, Paragraph) or not (part.last.is_aside or part.last.size < 0.93 * size)

    end = next((at for at in reversed(range(len(page))) if is_text(page[at])), None)
    start = next((at for at, part in enumerate(following) if is_text(part)), None)
    if end is None or start is None:
        return
    last, first = page[end], following[start]
    if isinstance(last, Paragraph) and isinstance(first, Paragraph) and _is_cut_off(last.last, first.first):
        rest = next(sentences(first.block.text))
        if _ENDS.search(rest[-8:]):
            whole = last.block.text
            page[end] = replace(last, block=replace(last.block, text=whole + _seam(whole, rest) + rest))
            following[start] = replace(first, block=replace(first.block, text=first.block.text[len(rest) :].strip()))


def _marked(lines: list[Line], step: float) -> Iterator[Line]:
    """A name or an address in a sentence may fill a line, and is no block of code."""
    before: Line | None = None
    for line in lines:
        is_open = before and not before.is_code and width(before.text) >= FULL_WIDTH and not _ENDS.search(before.text)
        is_inline = before and is_open and _is_under(before, line, step) and line.left < before.left + line.size / 2
        before = replace(line, is_code=False) if line.is_code and is_inline else line
        yield before


def _is_cut_off(line: Line, following: Line) -> bool:
    """Whether the words alone show that a sentence goes on."""
    is_prose = not any(it.is_code or it.gaps or it.is_aside for it in (line, following))
    goes_on = following.text[0].islower() or bool(_CHINESE.match(following.text))
    is_open = width(line.text) >= FULL_WIDTH and not _ENDS.search(line.text[-8:])
    return is_prose and goes_on and is_open and _are_alike(line, following)


def _are_alike(line: Line, other: Line) -> bool:
    return abs(line.size - other.size) <= 0.13 * line.size


def _is_under(line: Line, following: Line, step: float) -> bool:
    return 0 < line.y - following.y < 1.2 * step * max(line.size, following.size)


def _runs_on(lines: list[Line], at: int, step: float) -> bool:
    line, following = lines[at - 1 : at + 1]
    is_bracketed = line.text.count("(") > line.text.count(")")
    if line.is_aside or following.is_aside or (_STARTS_ANEW.match(following.text) and not is_bracketed):
        return False
    if starts_an_entry(lines, at):
        return False
    if following.gaps:
        return _is_under(line, following, step) and _wraps_in_its_cell(line, following)
    # A row's last cell may go on under itself, and a clause under its number.
    if line.gaps > _is_open(line) and following.left < line.left + line.size:
        return False
    if line.text.endswith(BREAK) and _are_alike(line, following):
        return True
    if not _is_under(line, following, step) or not _are_alike(line, following):
        is_near = line.y - following.y < 2 * step * line.size  # Also at the top of the next column.
        return is_near and _is_cut_off(line, following) and not _has_room(lines, at)
    if _has_room(lines, at):
        return False
    if line.text.endswith((".", "。")) and width(line.text) >= FULL_WIDTH:
        if following.text[0].islower():
            return line.text.endswith(("e.g.", "i.e.", "etc."))
        return abs(following.left - line.left) < line.size / 2 and following.right < line.right + line.size
    return wraps_in_a_column(line, following) or "\n" not in unwrap(f"{line.text}\n{following.text}")


def _wraps_in_its_cell(line: Line, row: Line) -> bool:
    """The rest of the row then follows the cell's last line."""
    is_cut = line.text.endswith(BREAK) or (_is_open(line) and row.text[0].islower())
    return is_cut and (row.left > line.left + line.size if line.gaps else abs(row.left - line.left) < line.size)


def _has_room(lines: list[Line], at: int) -> bool:
    """Whether the line before ends so early that this one's first word would have fitted."""
    line, following = lines[at - 1 : at + 1]
    near = (it for it in lines[max(at - 2, 0) : at + 1] if abs(it.y - line.y) < 4 * line.size)
    margin = max((it.right for it in near if _are_alike(line, it)), default=line.right)
    # The longest line may stick out, with an address that cannot be broken.
    slack = (margin - line.left) / 5 if _is_open(line) else 0
    return line.right + following.first_word + max(3 * line.size, slack) < margin


def _is_open(line: Line) -> bool:
    """Whether it is long and ends in the middle of a sentence, not in a stop or in a cell's figure."""
    return width(line.text) >= FULL_WIDTH and (line.text[-1].isalpha() or line.text[-1] in ",，、/")


def _paragraph(lines: list[Line]) -> Paragraph:
    text = lines[0].text + "".join(_seam(a.text, b.text) + b.text for a, b in pairwise(lines))
    text = _LEADER.sub(": ", text)  # Or the dots would end a sentence between a name and its figure.
    bullet = _A_BULLET.match(text)
    block = (
        Block(text[bullet.end() :], "item")
        if bullet
        else Block(text, "row" if any(it.gaps for it in lines) else "prose")
    )
    return Paragraph(block, lines[0], lines[-1])


def _nested(found: Iterable[Paragraph]) -> Iterator[Paragraph]:
    """An item is under the one before it if it starts further right. Only there is a dash surely a bullet."""
    lefts: list[float] = []
    for paragraph in found:
        block, line = paragraph.block, paragraph.first
        above = [left for left in lefts if line.size / 2 < line.left - left < 6 * line.size]
        if above and re.match(r"[-–*∗o] (?!\d)", block.text):
            block = Block(block.text[2:], "item")
        lefts = [*above, line.left] if block.kind == "item" else above
        yield replace(paragraph, block=replace(block, depth=len(lefts)) if block.kind == "item" else block)


def _seam(text: str, following: str) -> str:
    return "" if text.endswith(BREAK) or (_CHINESE.match(text[-1]) and _CHINESE.match(following)) else " "
