"""Finds the figures in a text, so that "$1,200" and "1200 dollars" are the same, and "$14" and "14 days" are not."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal

from troupeflow.tools.citations.dates import dates_claimed, dates_held
from troupeflow.tools.citations.numerals import IN_CHINESE, IN_ENGLISH, SCALES, in_plain_numerals, value_of

_UNITS = {
    "dollar": r"\$|dollars?|usd|美元|美金",
    "euro": "€|euros?|eur|欧元",
    "pound": "£|gbp|英镑",
    "yuan": "¥|yuan|yen|rmb|cny|jpy|日元|人民币|元|块钱",
    "percent": "[%‰]|per ?cent",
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
_SIGN = r"[$€£¥]|(?<![a-z])(?:usd|eur|gbp|rmb|cny)|[百千万]分之"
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
    r"|第 ?\d{1,3} ?[步页点章节条款]|(?:^|(?<=[\s:：;；(（]))\d{1,2}[)）]|\b(?:1st|2nd|3rd)\b"
    r"|\[[\d ,;:–-]+\]|https?://[!-~]+",
    re.I,
)
_IN_A_NAME = re.compile(r"[a-z_]$(?<!\bv)(?<!\bx)", re.I)
_SOMETHING, _THINGS, _SCALED = "something", "things", "scaled"
_CURRENCIES = ("dollar", "euro", "pound", "yuan")
_OF_A_PERCENT = {"‰": -1, "千": -1, "万": -2}
_A_SCALE = r"[百千]?万|[千亿]|thousand|[mb]illion"
_REST_OF_A_RANGE = re.compile(rf"(?: ?[-–~至到] ?| to )[$€£¥]?(\d+(?:\.\d+)?) ?({_A_SCALE})(?![a-z瓦克米卡])", re.I)
# Not a price for so many, as in "($/million tokens)" or "（元/千克）".
_SCALE_OF_A_COLUMN = re.compile(
    rf"(?i)\((?:(?!per )[^():;/\n]){{0,8}}?({_A_SCALE})(?![瓦克米卡帕焦分])[^():;\n]{{0,12}}\): \W{{0,2}}$"
    rf"|(?:/(?=[千万亿]元)| in )({_A_SCALE})[元s]: \W{{0,2}}$"
)
_SCALE_OF_A_TABLE = re.compile(
    r"(?im)(?:单位: ?\w{0,3}?|(?:^|[(›] ?)(?:\w+ )?(?:are )?in "
    rf"|\b(?:usd|eur|rmb|units?:) )({_A_SCALE})(?![瓦克米卡])"
)
_IN_A_CELL = re.compile(r"[^)]: \W{0,2}$")
_A_MINUS = re.compile(r"(?:(?:[:=] ?|[为是比] ?|\b(?:was|is|of|by) )-|−)$")
_GOES_UP = re.compile(
    r"(?i)\+\W?\d|增长|增加|上[升涨]|提[高升]|盈利|利润[为是达]|\b(?:grew|rose|increased|gained|profit of)\b"
)
_GOES_DOWN = re.compile(
    r"(?i)[-−–]\W?\d|\(\W?\d|[亏降减负跌滑损]|\b(?:los[st]|f[ae]ll|down|decl|decr|drop|negative|minus)"
)
_SMALL_COUNT = 12


@dataclass(frozen=True)
class Figure:
    text: str
    value: Decimal | str
    unit: str | None
    """One of those known here, `_THINGS` for a count, `_SOMETHING` for any other, or `None` for a bare number."""
    period: str | None = None
    """The time that a price or a rate is for, such as a month."""
    sign: int = 0
    """-1 if a passage gives it a minus sign, and 1 if a claim speaks of a gain."""
    in_a_range: Decimal | None = None
    """Its value if it has the scale of the range's end, as in "1-2 million". In "in 2023 to $5 million" it has not."""

    @property
    def is_measure(self) -> bool:
        return self.unit in _UNITS and not _A_YEAR.fullmatch(self.text)

    def may_come_from(self, held: "Figure") -> bool:
        """Whether a passage's figure of the same value bears this out."""
        if len({self.period, held.period} - {None}) > 1 or self.sign * held.sign < 0:
            return False
        if held.unit == _SCALED:
            return self.unit not in _CURRENCIES
        if self.is_measure:
            return held.unit in (None, self.unit)
        return not (self.unit == _THINGS and held.is_measure)


def figures_in(text: str) -> Iterator[Figure]:
    """Every number that a passage holds, in digits or in words, and every date."""
    plain = _plain(text)
    yield from (Figure(date, date, None) for date in dates_held(plain))
    of_the_table = _SCALE_OF_A_TABLE.search(plain)
    for found, figure in _read(plain):
        before = plain[max(found.start() - 30, 0) : found.start()]
        figure = replace(figure, sign=-bool(_A_MINUS.search(before)))
        scale = _SCALE_OF_A_COLUMN.search(before) or (_IN_A_CELL.search(before) and of_the_table)
        if figure.in_a_range:
            yield replace(figure, value=figure.in_a_range)
            figure = replace(figure, unit=figure.unit if figure.is_measure else _SCALED)
        elif scale and found["digits"] and not found["scale"] and figure.unit in (None, *_CURRENCIES):
            yield replace(figure, value=Decimal(figure.value).scaleb(_SCALES[scale[scale.lastindex or 1].lower()]))
            figure = replace(figure, unit=figure.unit or _SCALED)
        yield figure
        if found["version"]:  # Version 1.2.3 is a version 1.2.
            yield Figure(figure.text, Decimal(".".join(found["version"].split(".")[:2])), _SOMETHING)


def figures_claimed(text: str) -> Iterator[Figure]:
    """Those that state something: the number of "ISO27001", but not that of "S3", nor of "the two products"."""
    dates, plain = dates_claimed(_NO_FIGURE.sub(" ", _plain(text)))
    is_a_gain = bool(_GOES_UP.search(plain)) and not _GOES_DOWN.search(plain)
    yield from (Figure(written, value, None) for written, value in dates.items())
    for found, figure in _read(plain):
        before = plain[max(found.start() - 2, 0) : found.start()]
        figure = replace(figure, sign=int(is_a_gain))
        if found["words"]:
            # A small count in words is mostly the writer's own, of the things that the report lists.
            is_large = isinstance(figure.value, Decimal) and figure.value > _SMALL_COUNT
            is_large = is_large and (found["words"].isascii() or figure.unit in (_THINGS, "year"))
            if (is_large or (figure.is_measure and figure.value != 1)) and not before.endswith(("第", "数", "几")):
                yield figure
        elif figure.is_measure or len(found[0]) > 3 or not _IN_A_NAME.search(before):
            yield figure


def _plain(text: str) -> str:
    return in_plain_numerals(_MARKUP.sub("", unicodedata.normalize("NFKC", text)))


def _read(text: str) -> Iterator[tuple[re.Match[str], Figure]]:
    last_sign, last_end = "", 0
    for found in _FIGURE.finditer(text):
        after = None if found["sign"] else _UNIT.match(text, found.end())
        # In "$8-15", both are dollars.
        sign = found["sign"] or (last_sign if text[last_end : found.start()] in ("-", "–", "~") else "")
        if named := after or _UNIT.match(re.sub(".分之", "%", sign)):
            unit = named.lastgroup
        elif _COUNTED.match(text, found.end()):
            unit = _THINGS if _A_COUNT.match(text, found.end()) else _SOMETHING
        else:
            unit = None
        start, end, value = found.start(), (after or found).end(), _value(found)
        if unit == "tenths" and isinstance(value, Decimal):
            unit, value = "percent", value * 10
        if unit == "percent" and isinstance(value, Decimal):
            value = value.scaleb(_OF_A_PERCENT.get(after[0][-1] if after else sign[0], 0))
        yield (
            found,
            Figure(text[start:end], value, unit, _period(text, start, end), in_a_range=_in_a_range(found, value)),
        )
        last_sign, last_end = sign, end


def _period(text: str, start: int, end: int) -> str | None:
    found = _PERIOD_AFTER.match(text, end) or _PERIOD_BEFORE.search(text, max(start - 12, 0), start)
    return found.lastgroup if found else None


def _value(found: re.Match[str]) -> Decimal | str:
    if found["version"]:
        return found["version"]
    number = Decimal(found["digits"].replace(",", "")) if found["digits"] else value_of(found["words"])
    return number.scaleb(_SCALES[found["scale"].lower()]) if found["scale"] else number


def _in_a_range(found: re.Match[str], value: Decimal | str) -> Decimal | None:
    rest = None if found["scale"] else _REST_OF_A_RANGE.match(found.string, found.end())
    if rest and isinstance(value, Decimal) and value < Decimal(rest[1]):  # Not in "8000-1万".
        return value.scaleb(_SCALES[rest[2].lower()])
    return None
