"""The figures that a claim states, apart from numbers that only name or order things."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal

from troupeflow.tools.citations.dates import dates_claimed, days_listed
from troupeflow.tools.citations.figures import (
    IN_A_NAME,
    NAME_OF_A_VERSION,
    THINGS,
    Figure,
    is_bare,
    numbers_in,
    places_of_no_amount,
    scaled,
    without_markup,
)
from troupeflow.tools.citations.scales import ITS_OWN_UNIT, SCALE_OF_A_COLUMN, power_of
from troupeflow.tools.citations.units import A_PRICE, CLAUSE_END, CURRENCIES, MONTHS, SECONDS

# Indexes, intervals and addresses.
_NO_FIGURE = re.compile(r"\[[\d ,;:–-]+\]|https?://[!-~]+", re.I)
_A_PLACE_IN_ORDER = re.compile(r"第 ?\d{1,3} ?[步页点章节条款]|\b(?:1st|2nd|3rd)\b", re.I)
_NAMES_A_PART = re.compile(
    r"(?:(?<![a-z])(?:step|table|figure|option|part|phase|page|pp?\.)|步骤|方案|(?<![代发])表|图) ?$", re.I
)
# What shows that a claim's number is that of an item, a day or a month.
_BEFORE_A_PLACE = re.compile(
    r"(?:\b(?:section|chapter|clause|article|item|point|rule|step|no\.)s?|[§#第]|步骤|\d[-/:]|\d ?(?:and|to|[和至到]))"
    r" ?$",
    re.I,
)
_AFTER_A_PLACE = re.compile(r"(?: ?[和至到] ?\d+)? ?[月日号节章步]|st|nd|rd|th| steps|[-/:]\d")
_BEFORE_A_TIME = re.compile(r"(?:\b(?:is|are|of|to|after|for|within|least|most) |[为是:]|默认|保留|超过|至少|最多) ?$")
_BEFORE_A_LIMIT = re.compile(
    r"(?i)(?:\b(?:at most|(?:up|defaults?|limited) to|(?:maximum|limit|default) of) |最多|默认为?|重试)$"
)
_GOES_UP = re.compile(
    r"(?i)\+\W?\d|增长|增加|上[升涨]|提[高升]|盈利|利润[为是达]|\b(?:grew|rose|increased|gained|profit of)\b"
)
_GOES_DOWN = re.compile(
    r"(?i)[-−–]\W?\d|\(\W?\d|[亏降减负跌滑损]|\b(?:los[st]|f[ae]ll|down|decl|decr|drop|negative|minus)"
)
_SMALL_COUNT = 12


def figures_claimed(text: str, headings: Sequence[str] = ()) -> Iterator[Figure]:
    """Those that state something: the number of "JDK21", but not that of "S3", nor of "the two products".

    `headings` are those of a cell's row and column, which may give it a scale.
    """
    text = _NO_FIGURE.sub(" ", without_markup(text))
    dates, plain = dates_claimed(text)
    days = days_listed(text) if dates else {}
    is_a_gain = bool(_GOES_UP.search(plain)) and not _GOES_DOWN.search(plain)
    yield from (Figure(written, value, None) for written, value in dates)
    rest = _A_PLACE_IN_ORDER.sub(" ", plain)
    stated = [each for each in numbers_in(rest) if _states_something(*each)]
    no_amounts = places_of_no_amount(rest)
    scale = next(filter(None, (SCALE_OF_A_COLUMN.search(f"{without_markup(each[-60:])}: ") for each in headings)), None)
    is_alone = sum(is_bare(*each) for each in stated) == 1
    has_own_unit = any(ITS_OWN_UNIT.search(without_markup(each[-60:])) for each in headings)
    for found, figure in stated:
        if name := _versioned(found, figure):
            figure = replace(figure, version_of=name, others=(Figure(figure.text, f"v{found[0]}", None),))
        elif scale and is_bare(found, figure):
            # The passage may give the scale in a way that is not read here. Of several numbers, one may be a year.
            scales = frozenset([power_of(scale)] if is_alone and not has_own_unit else [])
            figure = replace(figure, scales=scales, others=(*figure.others, scaled(figure, scale)))
        if figure.value in days and (not figure.is_measure or figure.text.endswith("日")):
            figure = replace(figure, others=(*figure.others, Figure(figure.text, days[figure.value], None)))
        if found.start() in no_amounts:
            figure = replace(figure, others=(*figure.others, Figure(figure.text, f"#{figure.value}", None)))
        others = tuple(replace(other, sign=int(is_a_gain)) for other in (*figure.others, *_also_held_as(found, figure)))
        yield replace(figure, sign=int(is_a_gain), others=others)


def _also_held_as(found: re.Match[str], figure: Figure) -> Iterator[Figure]:
    """What else in a passage bears out a claim's figure: an item's number, a longer version, or "daily"."""
    before = found.string[max(found.start() - 24, 0) : found.start()]
    if figure.value == 1 and figure.unit in SECONDS:
        yield from (
            Figure(figure.text, f"one {figure.unit}", None),
            Figure(figure.text, SECONDS[figure.unit], "second"),
        )
    if figure.value == 1 and figure.unit in MONTHS and found["words"]:
        yield Figure(figure.text, f"one {figure.unit}", None)
    if not found["words"] and (not figure.is_measure or figure.text.endswith("日")):
        if _BEFORE_A_PLACE.search(before) or _AFTER_A_PLACE.match(found.string, found.end()):
            yield Figure(figure.text, f"#{figure.value}", None)
        if (name := NAME_OF_A_VERSION.search(before)) and not name[1].islower():
            yield Figure(figure.text, f"{name[1].lower()} {found[0]}", None)


def _states_something(found: re.Match[str], figure: Figure) -> bool:
    text, start = found.string, found.start()
    before = text[max(start - 24, 0) : start]
    if found["words"]:
        # A small count in words is mostly the writer's own, of the things that the report lists.
        size = Decimal(figure.value)
        is_large = size > _SMALL_COUNT and (found["words"].isascii() or figure.unit in (THINGS, "year") or size >= 100)
        is_a_limit = size > 1 and bool(_BEFORE_A_LIMIT.search(before))
        is_exact = size != 1 or _is_a_length_of_time(before, figure, text[start : start + 24])
        return (is_large or is_a_limit or (figure.is_measure and is_exact)) and not before.endswith(("第", "数", "几"))
    names_a_part = _NAMES_A_PART.search(before) and found[0].isdigit()
    if names_a_part and len(found[0]) == 1 and figure.unit not in ("percent", *CURRENCIES):
        return False  # The 年 of 方案3年费 is no unit.
    if figure.is_measure or found["scale"] or len(found[0]) > 3:
        return True
    if names_a_part:
        # In English, the "shows" of "Table 16 shows" looks like a thing that is counted.
        return figure.unit == THINGS and not before.rstrip()[-1].isascii()
    return not IN_A_NAME.search(before) or bool(_versioned(found, figure))


def _is_a_length_of_time(before: str, figure: Figure, rest: str) -> bool:
    """Not "one day, it may", nor the period of a price, as in "$96 for one year"."""
    is_priced = A_PRICE.search(CLAUSE_END.split(before)[-1] + CLAUSE_END.split(rest)[0])
    return bool(_BEFORE_A_TIME.search(before)) and (figure.unit in SECONDS or (figure.unit in MONTHS and not is_priced))


def _versioned(found: re.Match[str], figure: Figure) -> str:
    """The name that a short number is joined to, as in "JDK21"."""
    text, (start, end) = found.string, found.span()
    before = text[max(start - 24, 0) : start]
    if (
        figure.is_measure
        or found[0] != found["digits"]
        or len(found[0]) > 3
        or re.match("[A-Za-z_]", text[end : end + 1])
    ):
        return ""
    name = IN_A_NAME.search(before) and NAME_OF_A_VERSION.search(before)
    return name[1].lower() if name else ""
