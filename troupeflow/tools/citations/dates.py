"""Finds dates, so that "March 14, 2023" is "2023-03-14", and is not "June 14, 2023"."""

import re
from collections.abc import Iterator

_MONTHS = "January February March April May June July August September October November December"
_NUMBERS = {form: n for n, name in enumerate(_MONTHS.split(), 1) for form in (name, name[:3])} | {"Sept": 9}
_MONTH = rf"(?P<month>{'|'.join(_NUMBERS)})\b\.?"
_DAY, _YEAR = r"(?P<day>[0-3]?\d)(?:st|nd|rd|th)?", r"(?P<year>(?:19|20)\d\d)"
_FORMS = [
    re.compile(rf"(?<![0-9A-Za-z.]){form}(?!\d)")
    for form in (
        rf"{_YEAR}[-/.](?P<month>[01]?\d)[-/.]{_DAY}",
        rf"{_YEAR} ?年 ?(?P<month>1?\d|0\d) ?月(?: ?{_DAY} ?[日号])?",
        rf"{_MONTH} {_DAY},? {_YEAR}",
        rf"(?:{_DAY} (?:of )?)?{_MONTH},? {_YEAR}",
    )
]
_IN_EITHER_ORDER = re.compile(rf"(?<!\d)(\d\d?)[-/.](\d\d?)[-/.]{_YEAR}")


def dates_claimed(text: str) -> tuple[dict[str, str], str]:
    """Each date as it is written, with its value; and the text without them."""
    dates: dict[str, str] = {}
    for form in _FORMS:
        for found in form.finditer(text):
            dates[found[0]] = _value(found["year"], _NUMBERS.get(found["month"], found["month"]), found["day"])
        text = form.sub(" ", text)
    return dates, text


def dates_held(text: str) -> Iterator[str]:
    """The values that a passage bears out: each date, and its month."""
    values = list(dates_claimed(text)[0].values())
    for first, second, year in _IN_EITHER_ORDER.findall(text):
        values += [_value(year, first, second), _value(year, second, first)]
    return (each for value in values for each in (value, value[:7]))


def _value(*parts: str | int | None) -> str:
    return "-".join(f"{int(part):02}" for part in parts if part)
