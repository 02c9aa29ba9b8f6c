"""The lines of a PDF's page, with what PDFium knows of their places and their type."""

import ctypes
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

from troupeflow.tools.documents.pdf.spelling import BREAK, RAISED, spelt, with_ligatures
from troupeflow.tools.documents.pdf.unruled import Word
from troupeflow.tools.documents.terms import width

FULL_WIDTH = 50  # No column of prose is narrower, in letters.
_TYPEWRITER = re.compile(
    rb"(?i)mono(?!type)|courier|typewriter|consol|menlo|monaco|nimbusmon|(?:cm|sf)\w{0,2}tt|txtt|(?<!uni)code"
)
_MAY_BE_RAISED = re.compile(r"[-−–+]?\d+")
_CHINESE = "\u2e80"
_CHINESE_PROSE = re.compile("[^#%/]*[，。：；、]")  # Not in a comment.
_CELL_GAP = 1.5  # In sizes of the type. The spaces of a justified line are narrower.


@dataclass(frozen=True)
class Line:
    text: str
    left: float
    right: float
    y: float
    size: float
    first_word: float = 0  # Its width.
    gaps: int = 0  # Such as part a table's cells.
    apart: tuple[str, ...] = ()  # The first and the last word, if a gap parts them from the rest.
    inset: float = 0  # From the top or the bottom of the page, as a share of its height.
    room: float = 0  # To the right edge of the page.
    is_code: bool = False
    is_aside: bool = False


class _Letter(NamedTuple):
    x: float
    y: float
    size: float
    turn: complex  # From the page's directions to those of its line.


class Letters:
    """A page's text. A place in it is also the number of a letter on the page."""

    def __init__(self, page: Any, bounds: tuple[float, float, float, float]) -> None:
        from pypdfium2 import raw  # type: ignore[import-untyped]

        self._pdfium, self._page = raw, page.raw
        self._corners = [complex(x, y) for x in bounds[::2] for y in bounds[1::2]]
        self._box, self._matrix = raw.FS_RECTF(), raw.FS_MATRIX()
        self._x, self._y, self._font = ctypes.c_double(), ctypes.c_double(), ctypes.create_string_buffer(128)
        text, count = page.get_text_range(), page.count_chars()
        if len(text) != count:
            text = "".join(chr(min(raw.FPDFText_GetUnicode(self._page, at), 0x10FFFF)) for at in range(count))
        self.text: str = with_ligatures(text.replace("\x02", BREAK))

    def _words(self, start: int, end: int) -> list[Word]:
        return [self._word(it[0], start + it.start()) for it in re.finditer(r"\S+", self.text[start:end])]

    def lines(self) -> Iterator[tuple[Line, list[Word]]]:
        for start, end in self._spans():
            words = self._words(start, end)
            yield self._line(start, end, words), words

    def _spans(self) -> list[tuple[int, int]]:
        """PDFium breaks a line around a letter that is raised, lowered or alone in a cell, and not after a hyphen."""
        spans: list[tuple[int, int]] = []
        for found in re.finditer(rf"\S(?:[^\r\n{BREAK}]*\S)?", self.text):
            start, end = found.span()
            if spans:
                last, first = self._letter(spans[-1][1] - 1), self._letter(start)
                size = max(last.size, first.size)
                is_shifted = abs(last.y - first.y) < 0.6 * size and 0 < first.x - last.x < 1.6 * size
                is_alone = 1 in (len(found[0].split()[0]), len(self.text[slice(*spans[-1])].split()[-1]))
                if is_shifted or (is_alone and abs(last.y - first.y) < 0.1 * size and first.x > last.x):
                    start = spans.pop()[0]
            spans.append((start, end))
        return spans

    def _line(self, start: int, end: int, words: list[Word]) -> Line:
        text = self._text(start, end)
        samples = [at for at in sorted({start + (end - 1 - start) * n // 6 for n in range(7)}) if self.text[at].strip()]
        letters = [self._letter(at) for at in samples]
        _, y, size, turn = sorted(letters, key=lambda it: it.size)[len(letters) // 2]
        corners = [corner * turn for corner in self._corners]
        bottom, *_, top = sorted(corner.imag for corner in corners)
        gaps = [b.left - a.right > _CELL_GAP * size for a, b in pairwise(words)]
        # Chinese has no typewriter's letters, and may be broken after any character.
        latin = [at for at in samples if self.text[at] < _CHINESE]
        return Line(
            text,
            left=letters[0].x,
            right=letters[-1].x + size / 2,
            y=y,
            size=size,
            first_word=words[0].right - words[0].left if words[0].text.isascii() else 2 * size,
            gaps=sum(gaps),
            apart=tuple(words[at].text for at in (0, -1) if gaps and gaps[at]),
            inset=min(y - bottom, top - y) / (top - bottom or 1),
            room=max(corner.real for corner in corners) - letters[-1].x - size / 2,
            is_code=start in latin and all(map(self._is_typed, latin)) and not _CHINESE_PROSE.match(text),
        )

    def _text(self, start: int, end: int) -> str:
        def as_it_stands(number: re.Match[str]) -> str:
            places = range(start + number.start(), start + number.end())
            before = next((at for at in range(places[0] - 1, start - 1, -1) if self.text[at].strip()), None)
            after = next((at for at in range(places[-1] + 1, end) if self.text[at].strip()), None)
            beside = [at for at in (before, places[0], after) if at is not None]
            base = max(map(self._letter, beside), key=lambda it: it.size)
            # The cents of a price may be small and yet stand on the line.
            lowest = (
                -0.03 if len(places) > 2 and self._letter(places[-1]).size < 0.7 * self._letter(places[0]).size else 0.2
            )
            return "".join(self.text[at].translate(RAISED if self._is_over(at, base, lowest) else {}) for at in places)

        text = _MAY_BE_RAISED.sub(as_it_stands, self.text[start:end])
        return " ".join(spelt(re.sub(r"\r\n(?=[⁻⁰¹²³⁴-⁹.,;)])", "", text)).split())

    def _is_over(self, at: int, base: _Letter, lowest: float) -> bool:
        letter = self._letter(at)
        return letter.size < 0.9 * base.size and lowest < (letter.y - base.y) / base.size < 0.7

    def _letter(self, at: int) -> _Letter:
        """Its place is measured along its own line, so that a page on its side is read like any other."""
        self._pdfium.FPDFText_GetCharOrigin(self._page, at, self._x, self._y)
        self._pdfium.FPDFText_GetMatrix(self._page, at, self._matrix)
        matrix = self._matrix
        along = complex(matrix.a, matrix.b) or 1
        turn = abs(along) / along
        place = complex(self._x.value, self._y.value) * turn
        size = abs(self._pdfium.FPDFText_GetFontSize(self._page, at)) * math.hypot(matrix.c, matrix.d)
        return _Letter(place.real, place.imag, size, turn)

    def _word(self, text: str, at: int) -> Word:
        box = self._box
        self._pdfium.FPDFText_GetLooseCharBox(self._page, at, box)
        left, bottom, top = box.left, box.bottom, box.top
        self._pdfium.FPDFText_GetLooseCharBox(self._page, at + len(text) - 1, box)
        return Word(text, left, bottom, box.right, top)

    def _is_typed(self, at: int) -> bool:
        size = self._pdfium.FPDFText_GetFontInfo(self._page, at, self._font, len(self._font), None)
        return 0 < size <= len(self._font) and bool(_TYPEWRITER.search(self._font.value.rpartition(b"+")[2]))


def usual_size(lines: list[Line]) -> float:
    """That of the type in which most of the prose is set. Diagrams may have more letters, but in short lines."""
    long = [line for line in lines if width(line.text) >= FULL_WIDTH and not line.is_code and not line.gaps]
    sizes = sorted(line.size for line in (long if len(long) > 2 else lines))
    return sizes[len(sizes) // 2] if sizes else 0


def letters_of(text: str) -> str:
    """What is left to compare when spaces and punctuation may differ."""
    return re.sub(r"[\W_]", "", text).casefold()
