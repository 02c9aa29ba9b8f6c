"""Mends what typesetting did to a PDF's words: hyphens at the margin, raised digits and look-alike characters."""

import re
import unicodedata
from collections import Counter

from troupeflow.tools.documents.pdf.prices import AFTER, BEFORE
from troupeflow.tools.documents.terms import UNSPACED

BREAK = "\ufffe"  # PDFium's mark for a hyphen at the end of a line.
RAISED = str.maketrans("0123456789+-−–", "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻")
LOWERED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", "0123456789+-")
# A font may draw a character and its radical with one shape, and then name the radical. Unicode relates only some.
_RADICALS = str.maketrans(
    "⺠⻁⻄⻅⻆⻉⻋⻓⻔⻘⻙⻚⻛⻜⻝⻢⻣⻤⻥⻦⻧⻨⻩⻬⻮⻰⻳", "民虎西见角贝车长门青韦页风飞食马骨鬼鱼鸟卤麦黄齐齿龙龟"
)
_LOOK_ALIKE = re.compile("[\u2f00-\u2fd5\uf900-\ufb06]")
_NO_LETTER = re.compile("[\x00-\x08\x0e-\x1f]")
_UP = "[⁰¹²³⁴-⁹]"
_CENTS = rf"[.,]? ?(?P<cents>{_UP}{{2}})(?!{_UP}| (?:thousand|[mb]illion))"
_WHOLE = r"(?<![\d.,])\d+(?:[.,]\d{3})*"
_WITH_CENTS = [
    re.compile(rf"(?P<whole>{BEFORE} ?{_WHOLE}){_CENTS}(?P<sign>)"),
    re.compile(rf"(?P<whole>{_WHOLE}){_CENTS}(?P<sign> ?{AFTER})"),
    re.compile(rf"(?P<whole>{_WHOLE})(?P<sign>€)(?P<cents>{_UP}{{2}})(?!{_UP})"),
]
_A_FRACTION = re.compile(rf"(?<=\d)({_UP}) ?[/⁄](?=\d)")
# Nobody raises a price, a year or a figure such as 4,500 to a power.
_A_MARKED_FIGURE = re.compile(rf"({BEFORE} ?\d[\d,.]*|\b(?:19|20)\d\d|\d(?:,|\.\d{{3}}\.)\d{{3}})({_UP}+)")
_A_POWER = re.compile(rf"(?<=\d)[⁺⁻]?{_UP}+(?:[.,]{_UP}+)*")
# After a letter or two, as in m², it is no footnote's mark.
_A_MARK = re.compile(rf"(?:^|(?<=[^\W\d]{{3}})|(?<=[{UNSPACED}.,;:%”’。，；：）])(?<!米)){_UP}+", re.MULTILINE)
_A_LENGTH = re.compile(r"(?:\d|\bper|/) ?(?:inch(?:es)?|feet|foot|(?:\w+i|kilo)?met(?:er|re)s?|miles?|yards?|sec)$")


def with_ligatures(text: str) -> str:
    """Old TeX fonts give them as control characters. Each stays one character, so places in the text hold."""
    return re.sub("(?<=[A-Za-z])[\x1b-\x1f]|[\x1b-\x1f](?=[a-z])", lambda it: "ﬀﬁﬂﬃﬄ"[ord(it[0]) - 0x1B], text)


def spelt(text: str) -> str:
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
    return _LOOK_ALIKE.sub(lambda it: unicodedata.normalize("NFKC", it[0]), _NO_LETTER.sub("", text)).translate(
        _RADICALS
    )


def _as_a_mark(raised: re.Match[str]) -> str:
    is_a_unit = raised[0] in "²³" and _A_LENGTH.search(raised.string, max(raised.start() - 20, 0), raised.start())
    return raised[0] if is_a_unit else f"[^{raised[0].translate(LOWERED)}]"


class Spelling:
    """The rest of a document shows whether a hyphen at the margin belongs to its word, and which numbers are notes."""

    def __init__(self, text: str) -> None:
        text = text.lower().replace(f"{BREAK}\n", BREAK)
        self._words = Counter(re.findall(rf"[\w{BREAK}]+", text))
        marks = re.findall(rf"(?:^|(?<=[a-z{UNSPACED}]))[.,。，]?({_UP}{{1,2}})", text, re.MULTILINE)
        self._footnotes = {int(mark.translate(LOWERED)) + later for mark in marks for later in (0, 1)}
        self._pairs = Counter(re.findall(r"\b(\w+)-(?=(\w+))", text))

    def mended(self, text: str) -> str:
        if BREAK in text:
            text = re.sub(rf"\b(\w+){BREAK}(?=(\w+))", lambda it: it[1] + "-" * self._has_a_hyphen(*it.groups()), text)
        text = text.replace(BREAK, "-")
        if not re.search(_UP, text):
            return text
        for pattern in _WITH_CENTS:
            text = pattern.sub(self._with_cents, text)
        text = _A_FRACTION.sub(lambda it: f" {it[1].translate(LOWERED)}/", text)
        text = _A_MARKED_FIGURE.sub(lambda it: f"{it[1]}[^{it[2].translate(LOWERED)}]", text)
        return _A_MARK.sub(_as_a_mark, _A_POWER.sub(lambda it: "^" + it[0].translate(LOWERED), text))

    def _with_cents(self, price: re.Match[str]) -> str:
        if (cents := price["cents"].translate(LOWERED))[0] != "0" and int(cents) in self._footnotes:
            return price[0]
        written = price[0].removeprefix(price["whole"])[0]
        point = written if written in ".," else "," if "." in price["whole"] else "."
        return price["whole"] + point + cents + price["sign"]

    def _has_a_hyphen(self, start: str, end: str) -> bool:
        if re.match("[0-9A-Z]", end):  # As in "XR-200".
            return not (start + end).isupper() or not self._words[(start + end).lower()]
        start = start.lower()
        whole, parted = self._words[start + end], self._pairs[start, end]
        are_words = all(len(it) > 3 and self._words[it] for it in (start, end))
        return parted > whole or (are_words and not whole)
