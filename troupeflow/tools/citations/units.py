"""The units that a figure may have, and the period that a price or a rate is for."""

import re
from decimal import Decimal

_METRE, _KILOMETRE, _MILE = "met(?:re|er)s?", "kilomet(?:re|er)s?|kms?", "miles?|mi"
_SQUARE = r"(?:square|sq\.?)[ -]?"
SIZES = {
    "square_kilometre": rf"{_SQUARE}(?:{_KILOMETRE})|km\^?2|平方(?:公里|千米)",
    "square_metre": rf"{_SQUARE}(?:{_METRE}|m)|m\^?2|平方?米",
    "square_mile": rf"{_SQUARE}(?:{_MILE})|mi\^?2|平方英里",
    "square_foot": rf"{_SQUARE}f(?:ee|oo)?t|ft\^?2|平方英尺",
    "cubic_metre": rf"cubic {_METRE}|m\^?3|立方米",
    "hectare": "hectares?|(?-i:ha)|公顷",
    "acre": "acres?|英亩",
    "mu": "mu|亩",
    "kilometre": f"{_KILOMETRE}|kph|公里|千米",
    "metre": f"{_METRE}|(?-i:m)|米",
    "centimetre": "centimet(?:re|er)s?|cm|厘米",
    "millimetre": "millimet(?:re|er)s?|mm|毫米",
    "mile": f"{_MILE}|mph|英里",
    "foot": "f(?:ee|oo)?t|英尺",
    "inch": "inch(?:es)?|英寸",
    "tonne": "(?:metric |short |long )?ton(?:ne)?s?|(?<= )(?-i:t)|公?吨",
    "kilogram": "kilo(?:gram)?s?|kgs?|公斤|千克",
    "gram": "grams?|(?<= )(?-i:g)|克",
    "lb": "pounds?|lbs?|磅",
}
_PREFIXES = ("kilo", "mega", "giga", "tera", "peta")
BYTES = {"byte": 0} | {f"{prefix[0]}b": power for power, prefix in enumerate(_PREFIXES, 1)}
UNITS = {
    "dollar": r"\$|dollars?|usd|美元|美金",
    "euro": "€|euros?|eur|欧元",
    "pound": "£|gbp|英镑",
    "yuan": "¥|yuan|yen|rmb|cny|jpy|日元|人民币|元|块钱",
    "percent": "[%‰]|per ?cent",
    "millisecond": "milliseconds?|ms|毫秒",
    "second": "seconds?|secs?|(?<=\\d)s|秒",
    "minute": "minutes?|mins?|分钟",
    "hour": "hours?|hrs?|(?<=\\d)h|个?小时(?!级)",
    "day": "(?:business |working |calendar )?days?|(?<=\\d)d|天|个?(?:工作|自然)?日",
    "week": "weeks?|周|个?星期",
    "month": "months?|个月(?!度)",
    "year": "years?|年",
    "level": "级",
    "times": "倍|(?<=\\d)[x×](?! ?\\d)|times(?= (?:more|less|as|[a-z]+er)\\b)",
    "discount": "折(?![叠线算])",
    "tenths": "成(?![员本为功熟绩长果立])",
    **SIZES,
    "bit": "bits?|比特",
    "byte": "bytes?|(?<= )(?-i:B)|个?字节",
    **{f"{prefix[0]}b": f"{prefix[0]}i?b|{prefix}bytes?" for prefix in _PREFIXES},
}
CURRENCIES = ("dollar", "euro", "pound", "yuan")
A_UNIT = "|".join(f"(?P<{name}>{forms})" for name, forms in UNITS.items())
UNIT = re.compile(rf"\+?[ -]?(?:{A_UNIT})(?!(?<![\u3400-\u9fff])[a-z])", re.I)
_MILLISECONDS = {"millisecond": 1, "second": 1000, "minute": 60_000, "hour": 3_600_000, "day": 86_400_000}
SECONDS = {unit: Decimal(length) / 1000 for unit, length in _MILLISECONDS.items()} | {"week": Decimal(7 * 86_400)}
MONTHS = {"month": Decimal(1), "year": Decimal(12)}
TIMES = (*SECONDS, *MONTHS)
# As in "timeoutMillis" and "单位秒". After a number, a unit is only that number's.
_TIME_ALONE = re.compile(
    r"(?<!\d)(?<!\d )(?:(?P<millisecond>millis|毫秒|(?<![a-z])ms\b|(?-i:Ms)\b)"
    r"|(?P<second>(?<!milli)(?<!micro)(?<!nano)seconds|(?<![a-z])secs\b|(?<![毫微纳每/])秒)"
    r"|(?P<minute>minutes|(?<![每/])分钟)|(?P<hour>hours|(?<![每/个])小时)|(?P<day>days|天数|(?<=[位为:(])天))",
    re.I,
)
_ADVERBS = {
    "hour": r"\bhourly",
    "day": r"\b(?:daily|nightly)",
    "week": r"\bweekly",
    "month": r"\bmonthly|[每按当包首/]月|月度",
    "year": r"\b(?:yearly|annual)|[包首]年|年度",
}
_ONE_TIME = re.compile(rf"(?:\b(?:an?|per|each|every|single|last|next) |[每按当/])(?:{A_UNIT})", re.I)
_A_LENGTH = re.compile(
    r"(?<!\d )\b(?:(?:for|lasts?|within|after|up to|every) (?:an? |(?<=every ))|an? (?=\w+(?: of\b|['’]s)))"
    r"(minute|hour|day|week|month|year)\b(?!-)",
    re.I,
)
_HALF_A_TIME = re.compile(
    r"(?P<hour>\bhalf[ -]hour|\btwice (?:an|per) hour)"
    r"|(?P<year>\b(?:half[ -]year|semi-?annual|twice (?:a |per )?year)|[每一]年[^\W\d]{0,4}[两二]次|半年度)",
    re.I,
)
A_PRICE = re.compile(rf"[$€£¥] ?\d|\d ?万? ?(?:{'|'.join(UNITS[each] for each in CURRENCIES)})", re.I)
CLAUSE_END = re.compile(r"[.,] |[;，；。\n]")
_PERIODS = (
    r"(?P<month>mo(?:nth)?\b|个?月)|(?P<year>y(?:ea)?r\b|annum|年)|(?P<week>week\b|周)|(?P<day>day\b|[天日])"
    r"|(?P<hour>hour\b|(?<=/)hr?\b|小时)|(?P<minute>min(?:ute)?\b|分钟)"
    r"|(?P<second>sec(?:ond)?\b(?! (?!for|on|per|and|in)[a-z])|(?<=/)s\b|秒)"
)
_PER = r" ?(?:per |an? |each |[/每] ?)"
_PERIOD_AFTER = re.compile(
    rf"(?: [a-z]+s\b| ?[次条])?(?:{_PER}[^\W\d]{{1,10}}?){{0,2}}?{_PER}(?:{_PERIODS})(?![费付] ?\d| ?[\d$¥])", re.I
)
_PERIOD_BEFORE = re.compile(
    rf"(?:每|(?=[月年]费))(?:{_PERIODS})费?(?:每\w{{1,2}})?(?:[为是仅只需要约可 ]|最多|调用|请求)*$"
)


def names_unit(text: str, unit: str) -> bool:
    return bool(re.search(rf"(?<![a-z])(?:{UNITS[unit]})(?!(?<![\u3400-\u9fff])[a-z])", text, re.I))


def times_named(text: str) -> set[str]:
    """The units of time that stand with no number."""
    return {str(found.lastgroup) for found in _TIME_ALONE.finditer(text)}


def single_times(text: str) -> set[str]:
    """The units that it speaks of one of, as in "an hour" and "daily". "$8 a month" gives no length of time."""
    unpriced = "\n".join(each for each in CLAUSE_END.split(text) if not A_PRICE.search(each))
    return (_single_times(text) - MONTHS.keys()) | _single_times(unpriced)


def lengths_in_words(text: str) -> set[tuple[Decimal, str]]:
    """Lengths of time that have no number, as in "for a year", "half-hourly" and "twice a year"."""
    halves = {(Decimal("0.5"), str(found.lastgroup)) for found in _HALF_A_TIME.finditer(text)}
    return halves | {(Decimal(1), unit.lower()) for unit in _A_LENGTH.findall(text)}


def _single_times(text: str) -> set[str]:
    by_adverb = (unit for unit, words in _ADVERBS.items() if re.search(words, text, re.I))
    return {*by_adverb, *(str(found.lastgroup) for found in _ONE_TIME.finditer(text))}


def period_of(text: str, start: int, end: int) -> str | None:
    found = _PERIOD_AFTER.match(text, end) or _PERIOD_BEFORE.search(text, max(start - 12, 0), start)
    return found.lastgroup if found else None
