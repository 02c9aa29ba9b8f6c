"""Mends what typesetting did to a PDF's words: hyphens at the margin, raised digits and look-alike characters."""

import re
import unicodedata
from collections import Counter

from troupeflow.tools.documents.terms import UNSPACED

BREAK = "\ufffe"  # PDFium's mark for a hyphen at the end of a line.
RAISED = str.maketrans("0123456789-−", "⁰¹²³⁴⁵⁶⁷⁸⁹⁻⁻")
LOWERED = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")
# A font may draw a character and its radical with one shape, and then name the radical. Unicode relates only some.
_RADICALS = str.maketrans(
    "⺠⻁⻄⻅⻆⻉⻋⻓⻔⻘⻙⻚⻛⻜⻝⻢⻣⻤⻥⻦⻧⻨⻩⻬⻮⻰⻳", "民虎西见角贝车长门青韦页风飞食马骨鬼鱼鸟卤麦黄齐齿龙龟"
)
_LOOK_ALIKE = re.compile("[\u2f00-\u2fd5\uf900-\ufb06]")
_NO_LETTER = re.compile("[\x00-\x08\x0e-\x1f]")
_A_POWER = re.compile(r"(?<=\d)⁻?[⁰¹²³⁴-⁹]+")
# After a letter or two, as in m², it is no footnote's mark.
_A_MARK = re.compile(rf"(?:^|(?<=[^\W\d]{{3}})|(?<=[{UNSPACED}.,;:%”’。，；：）])(?<!米))[⁰¹²³⁴-⁹]+", re.MULTILINE)


def with_ligatures(text: str) -> str:
    """Old TeX fonts give them as control characters. Each stays one character, so places in the text hold."""
    return re.sub("(?<=[A-Za-z])[\x1b-\x1f]|[\x1b-\x1f](?=[a-z])", lambda it: "ﬀﬁﬂﬃﬄ"[ord(it[0]) - 0x1B], text)


def spelt(text: str) -> str:
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
    return _LOOK_ALIKE.sub(lambda it: unicodedata.normalize("NFKC", it[0]), _NO_LETTER.sub("", text)).translate(
        _RADICALS
    )


class Spelling:
    """The rest of a document shows whether a hyphen at the margin belongs to its word."""

    def __init__(self, text: str) -> None:
        text = text.lower().replace(f"{BREAK}\n", BREAK)
        self._words = Counter(re.findall(rf"[\w{BREAK}]+", text))
        self._pairs = Counter(re.findall(r"\b(\w+)-(?=(\w+))", text))

    def mended(self, text: str) -> str:
        if BREAK in text:
            text = re.sub(rf"\b(\w+){BREAK}(?=(\w+))", lambda it: it[1] + "-" * self._has_a_hyphen(*it.groups()), text)
        text = _A_POWER.sub(lambda it: "^" + it[0].translate(LOWERED), text.replace(BREAK, "-"))
        return _A_MARK.sub(lambda it: f"[^{it[0].translate(LOWERED)}]", text)

    def _has_a_hyphen(self, start: str, end: str) -> bool:
        if re.match("[0-9A-Z]", end):  # As in "XR-200".
            return not (start + end).isupper() or not self._words[(start + end).lower()]
        start = start.lower()
        whole, parted = self._words[start + end], self._pairs[start, end]
        are_words = all(len(it) > 3 and self._words[it] for it in (start, end))
        return parted > whole or (are_words and not whole)
