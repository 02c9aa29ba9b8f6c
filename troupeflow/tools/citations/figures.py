"""Finds the figures in a text, so that "$1,200" and "1200 dollars" are the same, and "$14" and "14 days" are not."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal

from troupeflow.tools.citations.dates import YEAR
from troupeflow.tools.citations.numerals import (
    IN_CHINESE,
    IN_ENGLISH,
    in_plain_numerals,
    value_of,
    with_halves_in_digits,
)
from troupeflow.tools.citations.scales import A_SCALE, POWERS, power_of
from troupeflow.tools.citations.units import A_UNIT, CURRENCIES, SIZES, TIMES, UNIT, UNITS, period_of

_SIGN = r"[$€£¥]|(?<![a-z])(?:usd|eur|gbp|rmb|cny)|[百千万]分之"
_PLURAL = r"(?:people|(?!mega)[a-z]{2,}[^\Wsui]s)\b"
_FIGURE = re.compile(
    rf"""(?:(?P<sign>{_SIGN})[ ]?)?
    (?: (?P<version>\d+(?:\.\d+){{2,}})
      | (?P<digits>(?:\d{{1,3}}(?:,\d{{3}})+(?!\d)|\d+)(?:\.\d+)?)
      | (?P<words>{IN_ENGLISH}|{IN_CHINESE}) )
    (?:(?:[ ](?![kmb]\b))?
       (?P<scale>hundred|thousand|[mb]illion|[百千]?万|[千亿k]|bn|
         (?(sign)[mb]|(?<=\d)(?-i:[MB]|m(?=[ ](?:[a-z]+[ ])?{_PLURAL}))(?![\d^])))
       (?![a-z]))?""",
    re.VERBOSE | re.IGNORECASE,
)
# A word after a number may be what it counts. These only lead on to the rest of a range, a list or a price.
_COUNTED = re.compile(r" ?(?!(?:to|and|or|per|a|an|for|in)\b|[至到和或每])[^\W\d_]", re.I)
# As in "21 agent seats", but not "14 trial days" or "30 when files are large".
_OF_A_KIND = rf"(?!(?:when|while|with|unless|since|that|but|the|was|means|plus) )[a-z]{{3,}} (?!(?i:{A_UNIT})\b)"
_A_COUNT = re.compile(rf" (?:{_OF_A_KIND})?{_PLURAL}| ?[多余]?[人名位个家款次条台套种]")
_A_YEAR = re.compile(rf"{YEAR} ?年")
_FIRST_OF_TWO_YEARS = re.compile(rf"(?<!\d)({YEAR})[-–/~]$")
_MARKUP = re.compile(r"[*`\\]|(?<=m)<sup>|</sup>")
_CIRCLED = re.compile("[①-⒛]")
_NO_AMOUNT = re.compile(
    r"(?<=[a-z])(?<!\b[vx])\d(?![\w%]|\.\d)|\b(?-i:(?=\d*[a-f])[\da-f]{8,})\b|\d\d:\d\d:\d\d", re.I | re.A
)
IN_A_NAME = re.compile(r"[a-z_]$(?<!\bv)(?<!\bx)", re.I)
NAME_OF_A_VERSION = re.compile(r"(?<![a-z\d_])(?!top|base)([a-z]{3,20})[ -]?v?$", re.I)
SOMETHING, THINGS, SCALED, _MEGA = "something", "things", "scaled", "mega"
_BUT_FOR_THE_SCALE = {"M": ("mb", _MEGA), "B": ("byte",), "m": ("metre", "minute"), "k": ("kb",), "K": ("kb",)}
_OTHER_UNITS = {"m": ("minute", "mb"), "pounds": ("pound",), "pound": ("pound",)}
_A_THOUSAND = {"kilometre": "metre", "kilogram": "gram"}
_OF_A_PERCENT = {"‰": -1, "千": -1, "万": -2}
_REST_OF_A_RANGE = re.compile(rf"(?: ?[-–~至到] ?| to )[$€£¥]?(\d+(?:\.\d+)?) ?({A_SCALE})(?![a-z瓦克米卡])", re.I)
_LONGEST_SPAN_OF_YEARS = 50


@dataclass(frozen=True)
class Figure:
    text: str
    value: Decimal | str
    unit: str | None
    """One of those known here, `THINGS` for a count, `SOMETHING` for any other, or `None` for a bare number."""
    period: str | None = None
    """The time that a price or a rate is for, such as a month."""
    sign: int = 0
    """-1 if a passage gives it a minus sign, and 1 if a claim speaks of a gain."""
    others: tuple["Figure", ...] = ()
    """What else it may mean. The 1 of "1-2 million" is a million, but the 2023 of "in 2023 to $5 million" is not."""
    scales: frozenset[int] = frozenset()
    """The powers of ten that headings may give it, and that its value leaves out."""
    version_of: str = ""
    """The name that a claim joins it to, such as "jdk"."""
    times: frozenset[str] = frozenset()
    """The units of time that a passage names near a bare number."""
    is_converted: bool = False

    @property
    def is_measure(self) -> bool:
        return self.unit in UNITS and not _A_YEAR.fullmatch(self.text)

    def may_come_from(self, held: "Figure") -> bool:
        """Whether a passage's figure of the same value bears this out."""
        if len({self.period, held.period} - {None}) > 1 or self.sign * held.sign < 0:
            return False
        if held.is_converted:
            return self.unit == held.unit
        if self.unit in TIMES and held.times and self.unit not in held.times:
            return False
        if self.scales and held.scales and not self.scales & held.scales:
            return False
        is_in_full = held.unit in CURRENCIES and not held.scales and not held.text[-1].isdigit()
        if self.scales and self.unit is None and is_in_full:
            return False  # A passage's "$8" may have a scale that was not read here, but its "8元" has none.
        if self.unit in (*SIZES, "bit", "byte") and not held.is_measure:  # They are written in many other ways.
            return True
        if self.unit == _MEGA:
            return held.unit in (SOMETHING, "metre")
        if held.unit == SCALED:
            return self.unit not in CURRENCIES
        if self.is_measure:
            return held.unit in (None, self.unit)
        return not (self.unit == THINGS and held.is_measure) or held.unit == "bit"  # 位 also counts people.


def is_bare(found: re.Match[str], figure: Figure) -> bool:
    return bool(found["digits"]) and not found["scale"] and figure.unit in (None, *CURRENCIES)


def scaled(figure: Figure, scale: re.Match[str]) -> Figure:
    return replace(figure, value=Decimal(figure.value).scaleb(power_of(scale)), others=())


def without_markup(text: str) -> str:
    plain = _MARKUP.sub("", unicodedata.normalize("NFKC", _CIRCLED.sub(" ", text)))
    return with_halves_in_digits(in_plain_numerals(plain))


def places_of_no_amount(text: str) -> set[int]:
    """The digits of "S3", of a hash and of a log's time. They bear out only the same in a claim."""
    return {at for each in _NO_AMOUNT.finditer(text) for at in range(*each.span())}


def numbers_in(text: str) -> Iterator[tuple[re.Match[str], Figure]]:
    last_sign, last_end = "", 0
    for found in _FIGURE.finditer(text):
        after = None if found["sign"] else UNIT.match(text, found.end())
        # In "$8-15", both are dollars.
        sign = found["sign"] or (last_sign if text[last_end : found.start()] in ("-", "–", "~") else "")
        if named := after or UNIT.match(re.sub(".分之", "%", sign)):
            unit = named.lastgroup
        elif _COUNTED.match(text, found.end()):
            unit = THINGS if _A_COUNT.match(text, found.end()) else SOMETHING
        else:
            unit = None
        start, end, value = found.start(), (after or found).end(), _value(found)
        if unit == "tenths" and isinstance(value, Decimal):
            unit, value = "percent", value * 10
        if unit == "percent" and isinstance(value, Decimal):
            value = value.scaleb(_OF_A_PERCENT.get(after[0][-1] if after else sign[0], 0))
        figure = Figure(text[start:end], value, unit, period_of(text, start, end))
        yield found, replace(figure, others=tuple(_other_meanings(found, figure)))
        last_sign, last_end = sign, end


def _other_meanings(found: re.Match[str], figure: Figure) -> Iterator[Figure]:
    if isinstance(figure.value, str):
        return
    if with_its_scale := in_a_range(found, figure.value):
        yield replace(figure, value=with_its_scale)
    if figure.unit in _A_THOUSAND:  # 5千米 is read as 5,000 metres.
        yield replace(figure, value=figure.value * 1000, unit=_A_THOUSAND[figure.unit])
    for unit in _OTHER_UNITS.get(figure.text.removeprefix(found[0]).strip(), ()):
        yield replace(figure, unit=unit)
    if not figure.is_measure:  # 512M may be megabytes.
        for unit in _BUT_FOR_THE_SCALE.get(found["scale"], ()):
            power = POWERS[found["scale"].lower()]
            if unit != _MEGA or figure.unit != THINGS:
                yield replace(figure, value=figure.value.scaleb(-power), unit=unit, scales=frozenset([power]))
    first = _FIRST_OF_TWO_YEARS.search(found.string, max(found.start() - 5, 0), found.start())
    if first and len(found[0]) == 2 and found[0].isdecimal():  # As in 1576-77.
        span = (int(found[0]) - int(first[1])) % 100
        if 0 < span < _LONGEST_SPAN_OF_YEARS:
            yield Figure(figure.text, Decimal(int(first[1]) + span), SOMETHING)


def _value(found: re.Match[str]) -> Decimal | str:
    if found["version"]:
        return found["version"]
    number = Decimal(found["digits"].replace(",", "")) if found["digits"] else value_of(found["words"])
    return number.scaleb(POWERS[found["scale"].lower()]) if found["scale"] else number


def in_a_range(found: re.Match[str], value: Decimal | str) -> Decimal | None:
    rest = None if found["scale"] else _REST_OF_A_RANGE.match(found.string, found.end())
    if rest and isinstance(value, Decimal) and value < Decimal(rest[1]):  # Not in "8000-1万".
        return value.scaleb(POWERS[rest[2].lower()])
    return None
