"""Finds the figures in a text, so that "$1,200" and "1200 dollars" are the same, and "$14" and "14 days" are not."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal

from troupeflow.tools.citations.dates import dates_claimed, dates_held
from troupeflow.tools.citations.numerals import IN_CHINESE, IN_ENGLISH, SCALES, value_of

_UNITS = {
    "dollar": r"\$|dollars?|usd|美元|美金",
    "euro": "€|euros?|eur|欧元",
    "pound": "£|gbp|英镑",
    "yuan": "¥|yuan|yen|rmb|cny|jpy|日元|人民币|元|块钱",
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
    "times": "倍|(?<=\\d)[x×](?! ?\\d)|times(?= (?:more|less|as|[a-z]+er)\\b)",
    "discount": "折(?![叠线算])",
    "tenths": "成(?![员本为功熟绩长果立])",
    **{f"{size}b": f"{size}i?b" for size in "kmgtp"},
}
_UNIT = re.compile(rf"\+?[ -]?(?:{'|'.join(f'(?P<{name}>{forms})' for name, forms in _UNITS.items())})(?![a-z])", re.I)
_SIGN = r"[$€£¥]|(?<![a-z])(?:usd|eur|gbp|rmb|cny)|百分之"
_SCALES = SCALES | {"k": 3, "m": 6, "b": 9, "bn": 9, "百万": 6, "千万": 7}
_FIGURE = re.compile(
    rf"""(?:(?P<sign>{_SIGN})[ ]?)?
    (?: (?P<version>\d+(?:\.\d+){{2,}})
      | (?P<digits>(?:\d{{1,3}}(?:,\d{{3}})+(?!\d)|\d+)(?:\.\d+)?)
      | (?P<words>{IN_ENGLISH}|{IN_CHINESE}) )
    (?:(?:[ ](?![kmb]\b))?(?P<scale>hundred|thousand|[mb]illion|[百千]?万|[千亿k]|bn|(?(sign)[mb]|(?!)))(?![a-z]))?""",
    re.VERBOSE | re.IGNORECASE,
)
# A word after a number may be what it counts. These only lead on to the rest of a range, a list or a price.
_COUNTED = re.compile(r" ?(?!(?:to|and|or|per|a|an|for|in)\b|[至到和或每])[^\W\d_]", re.I)
_A_COUNT = re.compile(r" (?:people|[a-z]{2,}[^\Wsui]s)\b| ?[多余]?[人名位个家款次条台套种]")
_PERIODS = (
    r"(?P<month>mo(?:nth)?\b|个?月)|(?P<year>y(?:ea)?r\b|annum|年)|(?P<week>week\b|周)|(?P<day>day\b|[天日])"
    r"|(?P<hour>hour\b|小时)|(?P<minute>min(?:ute)?\b|分钟)"
    r"|(?P<second>sec(?:ond)?\b(?! (?!for|on|per|and|in)[a-z])|秒)"
)
_PER = r" ?(?:per |an? |each |[/每] ?)"
_PERIOD_AFTER = re.compile(
    rf"(?: [a-z]+s\b| ?[次条])?(?:{_PER}[^\W\d]{{1,10}}?){{0,2}}?{_PER}(?:{_PERIODS})(?![费付] ?\d| ?[\d$¥])", re.I
)
_PERIOD_BEFORE = re.compile(
    rf"(?:每|(?=[月年]费))(?:{_PERIODS})费?(?:每\w{{1,2}})?(?:[为是仅只需要约可 ]|最多|调用|请求)*$"
)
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
_SOMETHING, _THINGS = "something", "things"
_SMALL_COUNT = 12


@dataclass(frozen=True)
class Figure:
    text: str
    value: Decimal | str
    unit: str | None
    """One of those known here, `_THINGS` for a count, `_SOMETHING` for any other, or `None` for a bare number."""
    period: str | None = None
    """The time that a price or a rate is for, such as a month."""

    @property
    def is_measure(self) -> bool:
        return self.unit in _UNITS and not _A_YEAR.fullmatch(self.text)

    def may_come_from(self, held: "Figure") -> bool:
        """Whether a passage's figure of the same value bears this out."""
        if len({self.period, held.period} - {None}) > 1:
            return False
        if self.is_measure:
            return held.unit in (None, self.unit)
        return not (self.unit == _THINGS and held.is_measure)


def figures_in(text: str) -> Iterator[Figure]:
    """Every number that a passage holds, in digits or in words, and every date."""
    plain = _plain(text)
    yield from (Figure(date, date, None) for date in dates_held(plain))
    for found, figure in _read(plain):
        yield figure
        if found["version"]:  # Version 1.2.3 is a version 1.2.
            yield Figure(figure.text, Decimal(".".join(found["version"].split(".")[:2])), _SOMETHING)


def figures_claimed(text: str) -> Iterator[Figure]:
    """Those that state something: the number of "ISO27001", but not that of "S3", nor of "the two products"."""
    dates, plain = dates_claimed(_NO_FIGURE.sub(" ", _plain(text)))
    yield from (Figure(written, value, None) for written, value in dates.items())
    for found, figure in _read(plain):
        before = plain[max(found.start() - 2, 0) : found.start()]
        if found["words"]:
            # A small count in words is mostly the writer's own, of the things that the report lists.
            is_large = isinstance(figure.value, Decimal) and figure.value > _SMALL_COUNT
            is_large = is_large and (found["words"].isascii() or figure.unit in (_THINGS, "year"))
            if (is_large or (figure.is_measure and figure.value != 1)) and not before.endswith(("第", "数", "几")):
                yield figure
        elif figure.is_measure or len(found[0]) > 3 or not _IN_A_NAME.search(before):
            yield figure


def _plain(text: str) -> str:
    return _MARKUP.sub("", unicodedata.normalize("NFKC", text))


def _read(text: str) -> Iterator[tuple[re.Match[str], Figure]]:
    last_sign, last_end = "", 0
    for found in _FIGURE.finditer(text):
        after = None if found["sign"] else _UNIT.match(text, found.end())
        # In "$8-15", both are dollars.
        sign = found["sign"] or (last_sign if text[last_end : found.start()] in ("-", "–", "~") else "")
        if named := after or _UNIT.match(sign.replace("百分之", "%")):
            unit = named.lastgroup
        elif _COUNTED.match(text, found.end()):
            unit = _THINGS if _A_COUNT.match(text, found.end()) else _SOMETHING
        else:
            unit = None
        start, end, value = found.start(), (after or found).end(), _value(found)
        if unit == "tenths" and isinstance(value, Decimal):
            unit, value = "percent", value * 10
        yield found, Figure(text[start:end], value, unit, _period(text, start, end))
        last_sign, last_end = sign, end


def _period(text: str, start: int, end: int) -> str | None:
    found = _PERIOD_AFTER.match(text, end) or _PERIOD_BEFORE.search(text, max(start - 12, 0), start)
    return found.lastgroup if found else None


def _value(found: re.Match[str]) -> Decimal | str:
    if found["version"]:
        return found["version"]
    number = Decimal(found["digits"].replace(",", "")) if found["digits"] else value_of(found["words"])
    return number.scaleb(_SCALES[found["scale"].lower()]) if found["scale"] else number
