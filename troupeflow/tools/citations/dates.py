"""Finds dates, so that "March 14, 2023" is "2023-03-14", and is not "June 14, 2023"."""

import re
from bisect import bisect
from collections.abc import Iterator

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
        rf"{_MONTH} {_DAY}(?:[-–]{_LAST_DAY})?(?![.,]\d|[%A-Za-z])",
    )
]
_IN_EITHER_ORDER = re.compile(rf"(?<!\d)(\d\d?)[-/.](\d\d?)[-/.]{_YEAR}")
_ANY_YEAR = "????"


def dates_claimed(text: str) -> tuple[list[tuple[str, str]], str]:
    """Each date as it is written, with its value; and the text without them."""
    dates, rest = _dates(text)
    return [(found[0], value) for found, value in dates], rest


def dates_held(text: str) -> Iterator[str]:
    """The values that a passage bears out: each date, its month, and its day without the year."""
    dates, values = _dates(text)[0], []
    years = list(re.finditer(rf"(?<!\d){YEAR}(?!\d)", text))
    for found, value in dates:
        # A story gives the year once, before or after the days in it.
        at = bisect(years, found.start(), key=re.Match.start)
        values += [value, *(value.replace(_ANY_YEAR, year[0]) for year in years[max(at - 1, 0) : at + 1])]
    for first, second, year in _IN_EITHER_ORDER.findall(text):
        values += [_value(year, first, second), _value(year, second, first)]
    return (each for value in values for each in (value, value[:7], _ANY_YEAR + value[4:]))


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
