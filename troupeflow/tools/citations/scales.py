"""Scales such as "million" and 万, and the headings that give one to a table's figures."""

import re

from troupeflow.tools.citations.numerals import SCALES

POWERS = SCALES | {"k": 3, "m": 6, "b": 9, "bn": 9, "百万": 6, "千万": 7}
A_SCALE = r"[百千]?万|[千亿]|thousand|[mb]illion"
# Not a price for so many, as in "($/million tokens)" or "（元/千克）".
_CELL_START = r": (?:约|about )?\W{0,2}$"
SCALE_OF_A_COLUMN = re.compile(
    rf"(?i)\((?:(?!per )[^():;/\n\d每]){{0,8}}?({A_SCALE}|(?<=[$€£])(?:[kmb]|bn)\b)"
    rf"(?![瓦克米卡帕焦分])[^():;\n]{{0,12}}\){_CELL_START}"
    rf"|(?:/(?=[千万亿]元)| in )({A_SCALE})[元s]{_CELL_START}"
)
SCALE_OF_A_TABLE = re.compile(
    r"(?im)(?:单位: ?\w{0,3}?|(?:^|[(›] ?)(?:\w+ )?(?:are )?in "
    rf"|\b(?:usd|eur|rmb|units?:) )({A_SCALE})(?![瓦克米卡])"
)
_A_SCALE_ALONE = re.compile(
    rf"(?i)(?<![\d百千])(?<!\d )(?:{A_SCALE}|(?<=[_$€£])(?:[kmb]|bn)\b)(?![^\Ws元美欧港人股吨户台辆件])"
)
ITS_OWN_UNIT = re.compile(r"\((?:[$€£¥%]|usd|eur|[美欧]?元|人)(?:/\w+)?\)", re.I)
IN_A_CELL = re.compile(rf"[^)]{_CELL_START}")


def power_of(scale: re.Match[str]) -> int:
    return POWERS[scale[scale.lastindex or 0].lower()]


def scales_in(text: str) -> frozenset[int]:
    return frozenset(map(power_of, _A_SCALE_ALONE.finditer(text)))
