"""Finds dates, so that "March 14, 2023" is "2023-03-14", and is not "June 14, 2023"."""

import re
from bisect import bisect
from collections.abc import Iterator
from decimal import Decimal

from troupeflow.tools.citations.numerals import IN_CHINESE, value_of

_MONTHS = "January February March April May June July August September October November December"
_NUMBERS = {form: n for n, name in enumerate(_MONTHS.split(), 1) for form in (name, name[:3])} | {"Sept": 9}
MONTH = "|".join(_NUMBERS)
YEAR = r"(?:1\d|20)\d\d"
_MONTH, _YEAR = rf"(?P<month>{MONTH})\b\.?", rf"(?P<year>{YEAR})"
_DAY, _LAST_DAY = (rf"(?P<{name}>[0-2]?\d|3[01])(?:st|nd|rd|th)?" for name in ("day", "last"))
_CHINESE_DAYS = rf" ?{_DAY}(?: ?[日号]?[-–~至到] ?{_LAST_DAY})? ?[日号]"
_FORMS = [
    re.compile(rf"(?<![0-9A-Za-z.]){form}(?!\d)")
    for form in (
        rf"{_YEAR}[-/.](?P<month>[01]?\d)[-/.]{_DAY}",
        rf"{_YEAR} ?年 ?(?P<month>1?\d|0\d) ?月(?:{_CHINESE_DAYS})?",
        rf"{_MONTH} {_DAY}(?:[-–]{_LAST_DAY})?,? {_YEAR}",
        rf"(?:{_DAY}(?:(?:[-–]| to | and ){_LAST_DAY})? (?:of )?)?{_MONTH}(?:,| of)? {_YEAR}",
        rf"(?P<month>1?\d|0\d) ?月{_CHINESE_DAYS}",
        rf"{_DAY}(?:(?:[-–]| to | and ){_LAST_DAY})? (?:of )?{_MONTH}(?! \d\d?\b)",
        rf"(?<!\b[Ii]n ){_MONTH} {_DAY}(?:[-–]{_LAST_DAY})?(?![.,]\d|[%A-Za-z])",
    )
]
_IN_EITHER_ORDER = re.compile(rf"(?<!\d)(\d\d?)[-/.](\d\d?)[-/.]{_YEAR}")
_NO_YEAR_IN_EITHER_ORDER = re.compile(r"(?<![\d.])(?=(\d\d?)[-/](\d\d?)(?!\.?\d))")
_IN_CHINESE = re.compile(rf"(?:{IN_CHINESE})(?=[年月日号])")
_A_DAY = r"(?<![\d.:$])\d\d?(?!\d|[.,:]\d|%)(?:st|nd|rd|th)?"
_NEXT_DAY = r",? (?:and|or|to|through|until|&) (?:the )?| ?[-–~、和至到] ?|, ?(?=(?:\d\w{0,3},? ){1,8}(?:and|or|&) \d)"
_DAYS = rf"{_A_DAY}(?:(?:{_NEXT_DAY}){_A_DAY}){{0,8}}"
_A_MONTH = rf"(?<![a-z])(?P<month>{MONTH})(?![a-z])"
# A passage may write a day in more ways than a claim is read in. A day with no month is in the last one named.
_LOOSE_FORMS = [
    re.compile(form, re.IGNORECASE)
    for form in (
        rf"{_A_MONTH}\.?[-/\s]{{0,2}}(?:the )?(?P<days>{_DAYS})?(?<!(?-i:may) )(?<!(?-i:may))",
        rf"(?P<days>{_DAYS})(?: (?:day )?of |[-/.\s]{{0,2}}){_A_MONTH}(?! \d\d?\b)",
        rf"(?<!\d)(?P<month>\d\d?) ?月(?: ?(?P<days>{_DAYS})(?![个家人名万亿元]))?",
        rf"(?P<days>{_DAYS}) ?[日号](?![内元线楼])",
        rf"(?:(?:\b(?:on|to|and|by|from|until)|day,?) the (?=\d\d?[a-z])|\bday: )(?P<days>{_DAYS})",
    )
]
_SENTENCE_END = re.compile(r"[.!?] (?=[A-Z])|[。！？\n]")
_ANOTHER_YEAR = re.compile(r"\b(?:last|next|this|following|previous) year|years? (?:later|earlier)|[去今明次翌]年|年后")
_ITS_YEAR = re.compile(rf"(?:[-/,\s]|in|of|(?:last|this|next) year){{1,8}}({YEAR})(?!\d| ?年)")
_NEAR = 200
_ANY_YEAR = "????"


def dates_claimed(text: str) -> tuple[list[tuple[str, str]], str]:
    """Each date as it is written, with its value; and the text without them."""
    dates, rest = _dates(text)
    return [(found[0], value) for found, value in dates], rest


def days_listed(text: str) -> dict[Decimal | str, str]:
    """The date that a number may be, like the 25 of "December 24 and 25", if it is not read as one already."""
    read = {_ANY_YEAR + value[4:] for _, value in _dates(text)[0]}
    return {Decimal(value[-2:]): value for _, value in _loose_dates(text) if value not in read}


def dates_held(text: str) -> Iterator[str]:
    """The values that a passage bears out: each date, its month, and its day without the year."""
    text = _IN_CHINESE.sub(lambda found: str(int(value_of(found[0]))), text)
    years = list(re.finditer(rf"(?<!\d){YEAR}(?!\d)", text))
    values = []
    for found, value in [*_dates(text)[0], *_loose_dates(text)]:
        values.append(value)
        if _ANY_YEAR in value:
            values += [value.replace(_ANY_YEAR, year) for year in _years_of(found, years)]
    for first, second in _NO_YEAR_IN_EITHER_ORDER.findall(_dates(_IN_EITHER_ORDER.sub(" ", text))[1]):
        values += [_value(_ANY_YEAR, first, second), _value(_ANY_YEAR, second, first)]
    for first, second, year in _IN_EITHER_ORDER.findall(text):
        values += [_value(year, first, second), _value(year, second, first)]
    return (each for value in values for each in (value, value[:7], _ANY_YEAR + value[4:]))


def _loose_dates(text: str) -> Iterator[tuple[re.Match[str], str]]:
    month, end = None, 0
    for found in sorted((each for form in _LOOSE_FORMS for each in form.finditer(text)), key=re.Match.start):
        if named := found.groupdict().get("month"):
            month, end = _NUMBERS.get(named.title(), named), found.end()
        if month and (named or found.start() >= end):
            yield from ((found, _value(_ANY_YEAR, month, day)) for day in re.findall(r"\d+", found["days"] or ""))


def _years_of(date: re.Match[str], years: list[re.Match[str]]) -> list[str]:
    """Those that a date with no year may be in."""
    text, (start, end) = date.string, date.span()
    if own := _ITS_YEAR.match(text, end):
        return [own[1]]
    start -= len(_SENTENCE_END.split(text[max(start - _NEAR, 0) : start + 1])[-1]) - 1
    end += len(_SENTENCE_END.split(text[end : end + _NEAR])[0])
    if _ANOTHER_YEAR.search(text, start, end):
        return []
    at = bisect(years, date.start(), key=re.Match.start)
    if at and years[at - 1].start() >= start:
        return [years[at - 1][0]]
    # A history gives the year once. In any other text, a date with no year is as likely in the year of writing.
    return [year[0] for year in years[max(at - 1, 0) : at + 1] if year[0] < "1900"]


def _dates(text: str) -> tuple[list[tuple[re.Match[str], str]], str]:
    dates = []
    for form in _FORMS:
        for found in form.finditer(text):
            parts, month = found.groupdict(), _NUMBERS.get(found["month"], found["month"])
            days = [found["day"], parts["last"]] if parts.get("last") else [found["day"]]
            dates += [(found, _value(parts.get("year", _ANY_YEAR), month, day)) for day in days]
        text = form.sub(lambda found: " " * len(found[0]), text)
    return dates, text


def _value(year: str, *parts: str | int | None) -> str:
    return "-".join([year, *(f"{int(part):02}" for part in parts if part)])
