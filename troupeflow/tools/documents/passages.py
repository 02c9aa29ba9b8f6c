"""Packs a document's blocks into passages that can be read, and quoted, on their own.

A passage is plain text with a line for each paragraph, item or row. Items start with "- ", indented if they are in a
list within a list, and code is fenced.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from troupeflow.state.sources import Source
from troupeflow.state.text import shorten, well_formed
from troupeflow.tools.documents.blocks import Block, with_their_status
from troupeflow.tools.documents.questions import is_a_question
from troupeflow.tools.documents.sentences import sentences
from troupeflow.tools.documents.terms import width

HEADING_SEPARATOR = " › "
_SCRAP_WIDTH = 60
_SHORT_WIDTH = 120
_FULL_WIDTH = 700
_MAX_WIDTH = 1800
_FENCED = re.compile(r"^(`{3,})\n.*?\n\1$", re.MULTILINE | re.DOTALL)
_ROW = re.compile(r"[^:;.。]{1,40}: .*; [^:;.。]{1,40}: ")


def passages(location: str, blocks: Iterable[Block]) -> Iterator[Source]:
    """Short blocks of one section are joined, and long ones are cut between sentences or lines."""
    titles_of: defaultdict[tuple[str, int | None], dict[str, int]] = defaultdict(dict)
    for (headings, page), section in groupby(_without_scraps(with_their_status(blocks)), key=_section):
        title = well_formed(shorten(HEADING_SEPARATOR.join(headings), 200))
        for text in _joined(_groups(section)):
            copy = (titles := titles_of[text, page]).setdefault(title, len(titles))
            yield Source(location=location, text=well_formed(text) + _blank(copy), title=title, page=page)


def text_lines(passage: str) -> list[str]:
    """A passage's paragraphs, items and rows, without its code."""
    return [line for line in _FENCED.sub("", passage).splitlines() if line.strip()]


def is_item(line: str) -> bool:
    return line.lstrip().startswith("- ")


def pieces(passage: str, limit: int) -> list[str]:
    """A passage in runs of whole sentences, each up to about `limit` in width."""
    return list(_packed(sentences(passage), limit)) or [passage]


def is_row(line: str) -> bool:
    return bool(_ROW.match(line))


def _blank(copy: int) -> str:
    """An id leaves the title out. The same words under another heading get their own id from other white space."""
    return "\n" + f"{copy:b}".replace("0", "\t").replace("1", " ") if copy else ""


def _section(block: Block) -> tuple[tuple[str, ...], int | None]:
    return block.headings, block.page


def _without_scraps(blocks: Iterable[Block]) -> Iterator[Block]:
    """Sections of a few words that follow one another go to their common heading, each led by its own."""

    def parent_if_scrap(section: list[Block]) -> object:
        text = "".join(block.text for block in section)
        is_scrap = len(section[0].headings) > 1 and width(text) < _SCRAP_WIDTH and not text.endswith((".", "。"))
        return is_scrap and (section[0].headings[:-1], section[0].page)

    sections = (list(section) for _, section in groupby(blocks, key=_section))
    for are_scraps, alike in groupby(sections, key=parent_if_scrap):
        run = list(alike)
        for section in run:
            if are_scraps and len(run) > 1:
                *above, own = section[0].headings
                yield replace(section[0], text=f"{own}:", kind="prose", headings=tuple(above))
                yield from (replace(block, headings=tuple(above)) for block in section if block.text != own)
            else:
                yield from section


def _groups(section: Iterable[Block]) -> Iterator[str]:
    """What belongs together: a paragraph with the list, table, code or answer that it leads to."""
    group: list[str] = []
    for block in section:
        leads_on = group and group[-1].endswith((":", "：")) and width(group[-1]) < _FULL_WIDTH
        answers = group and is_a_question(group[-1]) and not is_a_question(block.text)
        if block.kind == "prose" and not (leads_on or answers):
            yield from _packed(group, _FULL_WIDTH * 3 // 2)
            group = []
        group += _cut(block)
    yield from _packed(group, _FULL_WIDTH * 3 // 2)


def _joined(groups: Iterable[str]) -> list[str]:
    """Packs groups to the usual size. A line or two is too little to stand alone, and joins its neighbour."""
    texts: list[str] = []
    for text in _packed(groups, _FULL_WIDTH):
        sizes = (width(texts[-1]), width(text)) if texts else (_MAX_WIDTH,)
        if min(sizes) < _SHORT_WIDTH and sum(sizes) < _MAX_WIDTH:
            texts[-1] += "\n" + text
        else:
            texts.append(text)
    return texts


def _cut(block: Block) -> list[str]:
    if block.kind == "code":
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block.text))])
        lines = (piece for line in block.text.splitlines() if line.strip() for piece in _stretches(line.rstrip()))
        return [f"{fence}\n{code}\n{fence}" for code in _packed(lines, _FULL_WIDTH)]
    text = ("  " * (block.depth - 1) + "- " if block.kind == "item" else "") + block.text.strip()
    if width(text) <= _MAX_WIDTH:
        return [text] if text else []
    return list(_packed((piece for each in sentences(text) for piece in _stretches(each)), _MAX_WIDTH * 2 // 3))


def _stretches(line: str) -> list[str]:
    return [line] if width(line) < _MAX_WIDTH - 20 else re.findall(f".{{1,{_MAX_WIDTH // 3}}}\\S{{0,30}}", line)


def _packed(pieces: Iterable[str], limit: int) -> Iterator[str]:
    pack: list[str] = []
    size = 0
    for piece in filter(None, pieces):
        if pack and size + width(piece) > limit:
            yield "\n".join(pack)
            pack, size = [], 0
        pack.append(piece)
        size += width(piece) + 1
    if pack:
        yield "\n".join(pack)
