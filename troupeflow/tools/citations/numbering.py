"""Tells the numbers that only put a report in order from its figures."""

import re

_NUMBERED = re.compile(
    r"""
    # The bracket of "(age 45)" closes an aside.
      (?P<aside>[(（](?!\d{1,2}[)）])[^()（）]*[)）])
    | (?:^|<br[ ]?/?>)[ *_]{0,3}(?P<item>[(（]?\d{1,2}[)）]|(?<=[*_>])\d{1,2}[.、](?![\dx]))
    | (?:^|(?<=[\s(（:：;；,，。]))(?P<bracket>\d{1,2})[)）]
    | (?:^|[:：;；。>])[ ]?(?P<stop>\d{1,2})[.、](?!x)(?=[ *]{0,3}[^\W\d])
    | ^[*_]{0,2}(?P<alone>\d{1,2})\.[*_]{0,2}$
    | ^[*_]{0,2}(?P<name>[^\W\d]{1,20}(?:[ ][^\W\d]{1,20})?)
      [ ]?\#?(?P<label>\d{1,2})[*_]{0,2}(?:[:：]|(?<=[*_])$)
    | ^[*_]{0,2}(?P<chapter>(?:\d{1,2}\.){1,3})(?P<section>\d{1,2})\.?[ ]
      (?=[A-Z][a-z]|(?![万亿千元倍版]|[美欧]元|小时|公里)[\u3400-\u9fff])(?=[^*_]*[*_]{2}[:：]?$)
    """,
    re.VERBOSE,
)
_LONGEST_USUAL_LIST = 9


class Numbering:
    """A figure can have the same shape, as in "Apollo 13:" or "seats (45)". Only numbering counts up from 1."""

    def __init__(self) -> None:
        self._last: dict[str, int] = {}

    def left_out(self, sentence: str) -> str:
        """Takes a report's sentences in order. An ellipsis stands for each number, so a quotation still matches."""
        return _NUMBERED.sub(self._replace, sentence)

    def _replace(self, found: re.Match[str]) -> str:
        shape = found.lastgroup
        if shape is None or shape == "aside":
            return found[0]
        series, number = found["name"] or found["chapter"] or "", int(found[shape].strip("()（）.、"))
        last = self._last.get(series, 0)
        if shape == "item" or number in (1, last + 1):
            self._last[series] = number
        elif shape != "bracket" or number > max(last, _LONGEST_USUAL_LIST):  # "I recommend (2)" points to an item.
            return found[0]
        return re.sub(r"\d+", "…", found[0])
