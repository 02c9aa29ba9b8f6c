"""Finds the figures in a text, so that "$1,200" and "1200 dollars" are the same, and "$14" and "14 days" are not."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

_UNITS = {
    "dollar": r"\$|dollars?|usd|美元|美金",
    "euro": "€|euros?|eur|欧元",
    "pound": "£|gbp|英镑",
    "yuan": "¥|yuan|yen|rmb|cny|jpy|日元|元|块钱",
    "percent": "%|per ?cent",
    "millisecond": "milliseconds?|ms|毫秒",
    "second": "seconds?|secs?|(?<=\\d)s|秒",
    "minute": "minutes?|mins?|分钟",
    "hour": "hours?|hrs?|(?<=\\d)h|个?小时",
    "day": "(?:business |working |calendar )?days?|(?<=\\d)d|天|个?(?:工作|自然)?日",
    "week": "weeks?|周|个?星期",
    "month": "months?|个月",
    "year": "years?|年",
    "level": "级",
    "times": "倍",
    **{f"{size}b": f"{size}i?b" for size in "kmgtp"},
}
_UNIT = re.compile(rf"\+?[ -]?(?:{'|'.join(f'(?P<{name}>{forms})' for name, forms in _UNITS.items())})(?![a-z])", re.I)
_SIGN = r"[$€£¥]|(?<![a-z])(?:usd|eur|gbp|rmb|cny)|百分之"
_SCALES = {
    "hundred": 2,
    "k": 3,
    "thousand": 3,
    "million": 6,
    "billion": 9,
    "千": 3,
    "万": 4,
    "百万": 6,
    "千万": 7,
    "亿": 8,
}
_ONES = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ENGLISH = {word: n for n, word in enumerate(_ONES.split())} | {word: n * 10 for n, word in enumerate(_TENS.split(), 2)}
_CHINESE = {digit: n for n, digit in enumerate("零一二三四五六七八九")} | {"两": 2}
_PLACES = {"十": 10, "百": 100, "千": 1000}
_FIGURE = re.compile(
    rf"""(?:(?P<sign>{_SIGN})[ ]?)?
    (?: (?P<version>\d+(?:\.\d+){{2,}})
      | (?P<digits>(?:\d{{1,3}}(?:,\d{{3}})+(?!\d)|\d+)(?:\.\d+)?)
      | (?<![a-z])(?P<english>(?:{"|".join(_TENS.split())})[ -](?:{"|".join(_ONES.split()[1:10])})|{"|".join(_ENGLISH)})
        (?![a-z])
      | (?P<chinese>[一二两三四五六七八九十][零一二两三四五六七八九十百千]*) )
    (?:(?:[ ](?!k))?(?P<scale>{"|".join(sorted(_SCALES, key=len, reverse=True))})(?![a-z]))?""",
    re.VERBOSE | re.IGNORECASE,
)
# A word after a number may be what it counts. These only lead on to the rest of a range, a list or a price.
_COUNTED = re.compile(r" ?(?!(?:to|and|or|per|a|an|for|in)\b|[至到和或每])[^\W\d_]", re.I)
_A_YEAR = re.compile(r"(?:19|20)\d\d ?年")
_MARKUP = re.compile(r"[*`\\]")
# Numbers that only put a text in order, indexes and intervals, and addresses.
_NO_FIGURE = re.compile(
    r"(?<![a-z])(?:step|table|figure|option|part|phase|page|pp?\.|步骤|方案|[表图])[ ]?\d{1,3}(?![\d.]?\d)"
    r"|第 ?\d{1,3} ?[步页点章节]|(?:^|(?<=[\s:：;；(（]))\d{1,2}[)）]|\b(?:1st|2nd|3rd)\b"
    r"|\[[\d ,;:–-]+\]|https?://[!-~]+",
    re.I,
)
_IN_A_NAME = re.compile(r"[a-z_]$(?<!\bv)(?<!\bx)", re.I)
_SOMETHING = "something"


@dataclass(frozen=True)
class Figure:
    text: str
    value: Decimal | str
    unit: str | None
    """One of those known here, `_SOMETHING` for any other, or `None` for a bare number."""

    @property
    def is_measure(self) -> bool:
        return self.unit in _UNITS and not _A_YEAR.fullmatch(self.text)

    def may_come_from(self, unit: str | None) -> bool:
        """Whether a passage that has the same value, with `unit`, bears this out."""
        return unit in (None, self.unit) or not self.is_measure


def figures_in(text: str) -> Iterator[Figure]:
    """Every number that a passage holds, in digits or in words."""
    return (figure for _, figure in _read(_plain(text)))


def figures_claimed(text: str) -> Iterator[Figure]:
    """Those that state something: not the 3 of "S3", nor the "two" of "the two products"."""
    plain = _NO_FIGURE.sub(" ", _plain(text))
    for found, figure in _read(plain):
        before = plain[max(found.start() - 2, 0) : found.start()]
        if found["english"] or found["chinese"]:
            if figure.is_measure and figure.value != 1 and not before.endswith("第"):
                yield figure
        elif figure.is_measure or not _IN_A_NAME.search(before):
            yield figure


def _plain(text: str) -> str:
    return _MARKUP.sub("", unicodedata.normalize("NFKC", text))


def _read(text: str) -> Iterator[tuple[re.Match[str], Figure]]:
    for found in _FIGURE.finditer(text):
        after = None if found["sign"] else _UNIT.match(text, found.end())
        if named := after or _UNIT.match((found["sign"] or "").replace("百分之", "%")):
            unit = named.lastgroup
        else:
            unit = _SOMETHING if _COUNTED.match(text, found.end()) else None
        yield found, Figure(text[found.start() : (after or found).end()], _value(found), unit)


def _value(found: re.Match[str]) -> Decimal | str:
    if found["version"]:
        return found["version"]
    if found["english"]:
        number = Decimal(sum(_ENGLISH[word] for word in re.split("[ -]", found["english"].lower())))
    else:
        number = Decimal(found["digits"].replace(",", "") if found["digits"] else _chinese(found["chinese"]))
    return number.scaleb(_SCALES[found["scale"].lower()]) if found["scale"] else number


def _chinese(numeral: str) -> int:
    total = digit = 0
    for character in numeral:
        if character in _PLACES:
            total, digit = total + (digit or 1) * _PLACES[character], 0
        else:
            digit = _CHINESE[character]
    return total + digit
