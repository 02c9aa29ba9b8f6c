"""Tells the numbers that only put a text in order from its figures."""

import re

from troupeflow.tools.citations.numerals import value_of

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
_WHOLE = r"\d{1,2}|[一二三四五六七八九十]{1,3}"
_IN_A_PASSAGE = re.compile(
    rf"(?:^|[›;。])[ |>#-]{{0,12}}\(?(?P<number>{_WHOLE})(?:[.)](?!\d)|(?P<surely>、)(?!\d+、))", re.MULTILINE
)
_CHAPTER = re.compile(rf"(?:^|› )({_WHOLE})(?:、|\.? )")
_SECTION = re.compile(r"› (\d{1,2})(?:\.\d{1,2})+\.? [^\W\d]")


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


def numbering_in(passage: str) -> dict[int, bool]:
    """Where the number of each item or section starts, and whether it ends a list. The first line is the title."""
    title = passage.partition("\n")[0]
    items = {found: _whole(found["number"]) for found in _IN_A_PASSAGE.finditer(passage)}
    numbers = {number for found, number in items.items() if found.start() >= len(title)}
    listed = {
        found.start("number"): number - 1 in numbers and number + 1 not in numbers
        for found, number in items.items()
        # A wrapped line may start with a figure that ends a sentence.
        if found["surely"] or found.start() < len(title) or numbers & {number - 1, number + 1}
    }
    # A heading may start with a version too, but only a section's number goes on from that of a chapter.
    chapters = {_whole(number) for number in _CHAPTER.findall(title)}
    return listed | {found.start(1): False for found in _SECTION.finditer(title) if int(found[1]) in chapters}


def _whole(numeral: str) -> int:
    return int(numeral if numeral.isdecimal() else value_of(numeral))
