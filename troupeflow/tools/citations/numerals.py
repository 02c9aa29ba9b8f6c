"""Numbers that are written in words, in English and Chinese."""

import re
from decimal import Decimal

SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "十": 1, "百": 2, "千": 3, "万": 4, "亿": 8}
_ONES = """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen
seventeen eighteen nineteen"""
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_ENGLISH = {word: n for n, word in enumerate(_ONES.split())} | {word: n * 10 for n, word in enumerate(_TENS.split(), 2)}
_CHINESE = {digit: n for n, digit in enumerate("零一二三四五六七八九")} | {"两": 2, "〇": 0}
_SMALL = rf"(?:(?:{'|'.join(_TENS.split())})[ -](?:{'|'.join(_ONES.split()[1:10])})|{'|'.join(_ENGLISH)})(?![a-z])"
_LARGE = r"(?:[ -](?:hundred|thousand|million|billion)(?![a-z]))+"
_PLAIN = str.maketrans("壹贰叁肆伍陆柒捌玖拾佰仟圆", "一二三四五六七八九十百千元")
_DIGIT = "[〇零一二三四五六七八九]"
_TIME = "(?:year|month|week|day|hour|minute|second)"
_HALVES = re.compile(
    rf"\b(?P<whole>an?|\d{{1,3}}|{_SMALL})(?: and a half (?P<after>{_TIME}s)| (?P<before>{_TIME}s?) and a half)\b(?!-)"
    r"|\bhalf an? (?P<alone>year|hour)\b",
    re.I,
)
# 上半年 is a date, 半天 is mostly just "a long time", and 三年半导体 holds no half.
_CHINESE_HALVES = re.compile(
    r"(?<![\d.])(?P<whole>\d{1,2}|[一两二三四五六七八九十]{1,3}) ?"
    r"(?:(?P<before>年)半(?=\W|$|[的内后前以之左时来]|质?保)|个半(?P<after>月|小时))"
    r"|(?<![上下前后大多个])半个?(?P<alone>年(?![度报])|小时)"
)

IN_ENGLISH = rf"(?<![a-z]){_SMALL}(?:{_LARGE}(?:[ ](?:and[ ])?{_SMALL})?){{0,4}}"
IN_CHINESE = rf"[一二]{_DIGIT}{{3}}|[一二两三四五六七八九十][零一二两三四五六七八九十百千万亿]{{0,20}}(?:点{_DIGIT}+)?"


def in_plain_numerals(text: str) -> str:
    """Contracts write sums in numerals that are hard to alter."""
    return re.sub(
        "[壹贰叁肆伍陆柒捌玖拾][壹贰叁肆伍陆柒捌玖拾佰仟万亿零]*[元圆]", lambda it: it[0].translate(_PLAIN), text
    )


def with_halves_in_digits(text: str) -> str:
    """Otherwise a year and a half would be read as one year."""

    def in_digits(found: re.Match[str]) -> str:
        whole, unit = (found["whole"] or "0").lower(), found["before"] or found["after"] or found["alone"]
        number = 1 if whole in ("a", "an") else int(whole if whole.isdecimal() else value_of(whole))
        return f"{number}.5 {unit.replace('月', '个月')}"

    return _CHINESE_HALVES.sub(in_digits, _HALVES.sub(in_digits, text))


def value_of(numeral: str) -> Decimal:
    """Of a match of `IN_ENGLISH` or `IN_CHINESE`."""
    whole, _, fraction = numeral.partition("点")
    if re.fullmatch(f"{_DIGIT}{{4}}", whole):
        return Decimal(_digits(whole))
    words = re.split("[ -]", whole.lower()) if whole.isascii() else list(whole)
    parts: list[int] = []
    for word in words:
        if word in SCALES:
            # A scale multiplies all the smaller parts before it: "two hundred and five thousand".
            scale = 10 ** SCALES[word]
            smaller = sum(part for part in parts if part < scale)
            parts = [*(part for part in parts if part >= scale), (smaller or 1) * scale]
        else:
            parts.append(_ENGLISH.get(word) or _CHINESE.get(word, 0))
    # 一万五 is short for 一万五千.
    if len(words) > 2 and words[-1] in _CHINESE and words[-2] in SCALES:
        parts[-1] *= 10 ** (SCALES[words[-2]] - 1)
    return Decimal(f"{sum(parts)}.{_digits(fraction)}")


def _digits(numeral: str) -> str:
    return "".join(str(_CHINESE[digit]) for digit in numeral)
