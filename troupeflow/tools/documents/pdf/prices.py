"""What a price looks like. A line that has one is content, wherever it stands and whatever its type."""

import re

BEFORE = r"(?:[$€£¥￥₹]|\b(?:USD|EUR|GBP|CHF|RMB|CNY))"
AFTER = r"(?:[€£元]|(?:USD|EUR|GBP|CHF|RMB|CNY|kr)\b)"
A_PRICE = re.compile(rf"{BEFORE} ?\d(?:[\d,.⁰¹²³⁴-⁹]*[\d⁰¹²³⁴-⁹])?|(?<![\d,.])\d[\d,.]* ?[万亿]?{AFTER}")
_AT_THE_END = re.compile(rf"(?:{A_PRICE.pattern})(?: ?/ ?\w+| (?:per|a) \w+| each)?\*?$")


def ends_in_a_price(text: str) -> bool:
    return bool(_AT_THE_END.search(text[-40:]))
