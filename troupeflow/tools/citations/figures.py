"""Finds the figures in a text, so that "$1,200" and "1200 dollars" are the same, and "$14" and "14 days" are not."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from troupeflow.tools.citations.dates import YEAR, dates_claimed, dates_held
from troupeflow.tools.citations.numbering import numbering_in
from troupeflow.tools.citations.numerals import IN_CHINESE, IN_ENGLISH, in_plain_numerals, value_of
from troupeflow.tools.citations.scales import (
    A_SCALE,
    IN_A_CELL,
    ITS_OWN_UNIT,
    POWERS,
    SCALE_OF_A_COLUMN,
    SCALE_OF_A_TABLE,
    power_of,
    scales_in,
)
from troupeflow.tools.citations.units import (
    CURRENCIES,
    SECONDS,
    SIZES,
    TIMES,
    UNIT,
    UNITS,
    period_of,
    single_times,
    times_named,
)

_SIGN = r"[$€£¥]|(?<![a-z])(?:usd|eur|gbp|rmb|cny)|[百千万]分之"
_PLURAL = r"(?:people|(?!mega)[a-z]{2,}[^\Wsui]s)\b"
_FIGURE = re.compile(
    rf"""(?:(?P<sign>{_SIGN})[ ]?)?
    (?: (?P<version>\d+(?:\.\d+){{2,}})
      | (?P<digits>(?:\d{{1,3}}(?:,\d{{3}})+(?!\d)|\d+)(?:\.\d+)?)
      | (?P<words>{IN_ENGLISH}|{IN_CHINESE}) )
    (?:(?:[ ](?![kmb]\b))?
       (?P<scale>hundred|thousand|[mb]illion|[百千]?万|[千亿k]|bn|
         (?(sign)[mb]|(?<=\d)(?-i:[MB]|m(?=[ ](?:[a-z]+[ ])?{_PLURAL}))(?![\d^])))
       (?![a-z]))?""",
    re.VERBOSE | re.IGNORECASE,
)
# A word after a number may be what it counts. These only lead on to the rest of a range, a list or a price.
_COUNTED = re.compile(r" ?(?!(?:to|and|or|per|a|an|for|in)\b|[至到和或每])[^\W\d_]", re.I)
_A_COUNT = re.compile(rf" {_PLURAL}| ?[多余]?[人名位个家款次条台套种]")
_A_YEAR = re.compile(rf"{YEAR} ?年")
_FIRST_OF_TWO_YEARS = re.compile(rf"(?<!\d)({YEAR})[-–/~]$")
_MARKUP = re.compile(r"[*`\\]|(?<=m)<sup>|</sup>")
_CIRCLED = re.compile("[①-⒛]")
# Indexes, intervals and addresses.
_NO_FIGURE = re.compile(r"\[[\d ,;:–-]+\]|https?://[!-~]+", re.I)
_A_PLACE_IN_ORDER = re.compile(r"第 ?\d{1,3} ?[步页点章节条款]|\b(?:1st|2nd|3rd)\b", re.I)
_NAMES_A_PART = re.compile(
    r"(?:(?<![a-z])(?:step|table|figure|option|part|phase|page|pp?\.)|步骤|方案|(?<![代发])表|图) ?$", re.I
)
# What shows that a claim's number is that of an item, a day or a month.
_BEFORE_A_PLACE = re.compile(
    r"(?:\b(?:section|chapter|clause|article|item|point|rule|step|no\.)s?|[§#第]|步骤|\d[-/]|\d ?(?:and|to|[和至到]))"
    r" ?$",
    re.I,
)
_AFTER_A_PLACE = re.compile(r"(?: ?[和至到] ?\d+)? ?[月日号节章步]|st|nd|rd|th| steps|[-/]\d")
_BEFORE_A_TIME = re.compile(r"(?:\b(?:is|are|of|to|after|for|within) |[为是:]|默认|保留|超过) ?$")
_IN_A_NAME = re.compile(r"[a-z_]$(?<!\bv)(?<!\bx)", re.I)
_NAME_OF_A_VERSION = re.compile(r"(?<![a-z\d_])(?!top|base)([a-z]{3,20})[ -]?v?$", re.I)
_MAJOR_VERSION = re.compile(r"(\d+)\.(?:(?<=\b1\.)(\d)\b)?")  # Java 1.8 is Java 8.
_SOMETHING, _THINGS, _SCALED, _MEGA = "something", "things", "scaled", "mega"
_BUT_FOR_THE_SCALE = {"M": ("mb", _MEGA), "B": (_THINGS,), "m": ("metre", "minute")}
_OTHER_UNITS = {"m": ("minute", "mb"), "pounds": ("pound",), "pound": ("pound",)}
_A_THOUSAND = {"kilometre": "metre", "kilogram": "gram"}
_OF_A_PERCENT = {"‰": -1, "千": -1, "万": -2}
_REST_OF_A_RANGE = re.compile(rf"(?: ?[-–~至到] ?| to )[$€£¥]?(\d+(?:\.\d+)?) ?({A_SCALE})(?![a-z瓦克米卡])", re.I)
_END_OF_A_RANGE = re.compile(r"(?: ?[-–~至到] ?| to )(\d+(?:\.\d+)?)")
_SENTENCE_END = re.compile(r"\. |[。\n]")
_A_MINUS = re.compile(r"(?:(?:[:=] ?|[为是比] ?|\b(?:was|is|of|by) )-|−)$")
_GOES_UP = re.compile(
    r"(?i)\+\W?\d|增长|增加|上[升涨]|提[高升]|盈利|利润[为是达]|\b(?:grew|rose|increased|gained|profit of)\b"
)
_GOES_DOWN = re.compile(
    r"(?i)[-−–]\W?\d|\(\W?\d|[亏降减负跌滑损]|\b(?:los[st]|f[ae]ll|down|decl|decr|drop|negative|minus)"
)
_SMALL_COUNT = 12
_NEAR = 120
_LONGEST_SPAN_OF_YEARS = 50


@dataclass(frozen=True)
class Figure:
    text: str
    value: Decimal | str
    unit: str | None
    """One of those known here, `_THINGS` for a count, `_SOMETHING` for any other, or `None` for a bare number."""
    period: str | None = None
    """The time that a price or a rate is for, such as a month."""
    sign: int = 0
    """-1 if a passage gives it a minus sign, and 1 if a claim speaks of a gain."""
    others: tuple["Figure", ...] = ()
    """What else it may mean. The 1 of "1-2 million" is a million, but the 2023 of "in 2023 to $5 million" is not."""
    scales: frozenset[int] = frozenset()
    """The powers of ten that headings may give it, and that its value leaves out."""
    version_of: str = ""
    """The name that a claim joins it to, such as "jdk"."""
    times: frozenset[str] = frozenset()
    """The units of time that a passage names near a bare number."""
    is_converted: bool = False

    @property
    def is_measure(self) -> bool:
        return self.unit in UNITS and not _A_YEAR.fullmatch(self.text)

    def may_come_from(self, held: "Figure") -> bool:
        """Whether a passage's figure of the same value bears this out."""
        if len({self.period, held.period} - {None}) > 1 or self.sign * held.sign < 0:
            return False
        if held.is_converted:
            return self.unit == held.unit
        if self.unit in TIMES and held.times and self.unit not in held.times:
            return False
        if self.scales and held.scales and not self.scales & held.scales:
            return False
        is_in_full = held.unit in CURRENCIES and not held.scales and not held.text[-1].isdigit()
        if self.scales and self.unit is None and is_in_full:
            return False  # A passage's "$8" may have a scale that was not read here, but its "8元" has none.
        if self.unit in SIZES and not held.is_measure:  # Sizes are written in more ways than are known here.
            return True
        if self.unit == _MEGA:
            return held.unit in (_SOMETHING, "metre")
        if held.unit == _SCALED:
            return self.unit not in CURRENCIES
        if self.is_measure:
            return held.unit in (None, self.unit)
        return not (self.unit == _THINGS and held.is_measure)


def figures_in(text: str) -> Iterator[Figure]:
    """Every number that a passage holds, in digits or in words, and every date."""
    plain = _plain(text)
    yield from (Figure(date, date, None) for date in dates_held(plain))
    yield from (Figure(unit, f"one {unit}", None) for unit in single_times(plain))
    numbering, undated = numbering_in(plain), dates_claimed(plain)[1]
    of_the_table = SCALE_OF_A_TABLE.search(plain)
    of_the_passage = scales_in(plain if of_the_table else "")
    for found, figure in _read(plain):
        if found.start() in numbering or (len(found[0]) <= 2 and undated[found.start()] == " "):
            yield Figure(figure.text, f"#{figure.value}", None)
            if not numbering.get(found.start()):  # A list's last number also counts its items.
                continue
            figure = replace(figure, unit=_SOMETHING)
        figure = _with_its_unit(found, figure)
        yield from _in_other_units(figure)
        before = plain[max(found.start() - 30, 0) : found.start()]
        figure = replace(figure, sign=-bool(_A_MINUS.search(before)))
        scale = SCALE_OF_A_COLUMN.search(before) or (IN_A_CELL.search(before) and of_the_table)
        yield from (replace(other, sign=figure.sign) for other in figure.others)
        if _in_a_range(found, figure.value):
            figure = replace(figure, unit=figure.unit if figure.is_measure else _SCALED)
        elif scale and _is_bare(found, figure):
            yield _scaled(figure, scale)
            figure = replace(figure, unit=figure.unit or _SCALED)
        yield replace(figure, scales=scales_in(re.split("[;\n]", before)[-1]) or of_the_passage)
        if not found["words"] and not figure.is_measure and (name := _NAME_OF_A_VERSION.search(before)):
            yield Figure(figure.text, name[1].lower(), None)
            yield Figure(figure.text, f"{name[1].lower()} {found[0].partition('.')[0]}", None)
        if major := _MAJOR_VERSION.match(found[0]):
            yield from (Figure(figure.text, f"v{each}", None) for each in major.groups() if each)
        if found["version"]:  # Version 1.2.3 is a version 1.2.
            yield Figure(figure.text, Decimal(".".join(found["version"].split(".")[:2])), _SOMETHING)


def figures_claimed(text: str, headings: Sequence[str] = ()) -> Iterator[Figure]:
    """Those that state something: the number of "JDK21", but not that of "S3", nor of "the two products".

    `headings` are those of a cell's row and column, which may give it a scale.
    """
    dates, plain = dates_claimed(_NO_FIGURE.sub(" ", _plain(text)))
    is_a_gain = bool(_GOES_UP.search(plain)) and not _GOES_DOWN.search(plain)
    yield from (Figure(written, value, None) for written, value in dates)
    stated = [each for each in _read(_A_PLACE_IN_ORDER.sub(" ", plain)) if _states_something(*each)]
    scale = next(filter(None, (SCALE_OF_A_COLUMN.search(f"{_plain(each[-60:])}: ") for each in headings)), None)
    is_alone = sum(_is_bare(*each) for each in stated) == 1
    has_own_unit = any(ITS_OWN_UNIT.search(_plain(each[-60:])) for each in headings)
    for found, figure in stated:
        if name := _versioned(found, figure):
            figure = replace(figure, version_of=name, others=(Figure(figure.text, f"v{found[0]}", None),))
        elif scale and _is_bare(found, figure):
            # The passage may give the scale in a way that is not read here. Of several numbers, one may be a year.
            scales = frozenset([power_of(scale)] if is_alone and not has_own_unit else [])
            figure = replace(figure, scales=scales, others=(*figure.others, _scaled(figure, scale)))
        others = tuple(replace(other, sign=int(is_a_gain)) for other in (*figure.others, *_also_held_as(found, figure)))
        yield replace(figure, sign=int(is_a_gain), others=others)


def _with_its_unit(found: re.Match[str], figure: Figure) -> Figure:
    """A passage's bare number has the unit that ends its range, or a time that its sentence or comment names."""
    text, (start, end) = found.string, found.span()
    if figure.unit or not found["digits"] or {text[start - 1 : start], text[end : end + 1]} & {"/", "×"}:
        return figure
    if _IN_A_NAME.search(text[max(start - 3, 0) : start].removesuffix("-")):  # As in "ChaCha20" and "AES-256".
        return replace(figure, unit=_SOMETHING)
    last = _END_OF_A_RANGE.match(text, end)
    if last and Decimal(figure.value) < Decimal(last[1]) and (unit := UNIT.match(text, last.end())):
        return replace(figure, unit=unit.lastgroup)
    *above, line = text[max(start - _NEAR, 0) : start].split("\n")
    sentence = _SENTENCE_END.split(line)[-1] + _SENTENCE_END.split(text[start : end + _NEAR])[0]
    comment = above[-1] if above and above[-1].lstrip("| ").startswith(("#", "//")) else ""
    return replace(figure, times=frozenset(times_named(f"{comment}\n{sentence}")))


def _in_other_units(figure: Figure) -> Iterator[Figure]:
    """60 seconds are also a minute."""
    units = figure.times or {figure.unit}
    if len(units) == 1 and (own := SECONDS.get(str(*units))) and isinstance(figure.value, Decimal):
        for unit, seconds in SECONDS.items():
            yield Figure(figure.text, figure.value * own / seconds, unit, figure.period, is_converted=True)


def _also_held_as(found: re.Match[str], figure: Figure) -> Iterator[Figure]:
    """What else in a passage bears out a claim's figure: an item's number, a longer version, or "daily"."""
    before = found.string[max(found.start() - 24, 0) : found.start()]
    if figure.value == 1 and figure.unit in SECONDS:
        yield from (
            Figure(figure.text, f"one {figure.unit}", None),
            Figure(figure.text, SECONDS[figure.unit], "second"),
        )
    if not found["words"] and (not figure.is_measure or figure.text.endswith("日")):
        if _BEFORE_A_PLACE.search(before) or _AFTER_A_PLACE.match(found.string, found.end()):
            yield Figure(figure.text, f"#{figure.value}", None)
        if (name := _NAME_OF_A_VERSION.search(before)) and not name[1].islower():
            yield Figure(figure.text, f"{name[1].lower()} {found[0]}", None)


def _states_something(found: re.Match[str], figure: Figure) -> bool:
    text, start = found.string, found.start()
    before = text[max(start - 24, 0) : start]
    if found["words"]:
        # A small count in words is mostly the writer's own, of the things that the report lists.
        size = Decimal(figure.value)
        is_large = size > _SMALL_COUNT and (found["words"].isascii() or figure.unit in (_THINGS, "year") or size >= 100)
        # Not "one day, it may". Passages have too many other words for one month or one year.
        is_exact = size != 1 or (figure.unit in SECONDS and bool(_BEFORE_A_TIME.search(before)))
        return (is_large or (figure.is_measure and is_exact)) and not before.endswith(("第", "数", "几"))
    names_a_part = _NAMES_A_PART.search(before) and found[0].isdigit()
    if names_a_part and len(found[0]) == 1 and figure.unit not in ("percent", *CURRENCIES):
        return False  # The 年 of 方案3年费 is no unit.
    if figure.is_measure or found["scale"] or len(found[0]) > 3:
        return True
    if names_a_part:
        # In English, the "shows" of "Table 16 shows" looks like a thing that is counted.
        return figure.unit == _THINGS and not before.rstrip()[-1].isascii()
    return not _IN_A_NAME.search(before) or bool(_versioned(found, figure))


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
    name = _IN_A_NAME.search(before) and _NAME_OF_A_VERSION.search(before)
    return name[1].lower() if name else ""


def _is_bare(found: re.Match[str], figure: Figure) -> bool:
    return bool(found["digits"]) and not found["scale"] and figure.unit in (None, *CURRENCIES)


def _scaled(figure: Figure, scale: re.Match[str]) -> Figure:
    return replace(figure, value=Decimal(figure.value).scaleb(power_of(scale)), others=())


def _plain(text: str) -> str:
    return in_plain_numerals(_MARKUP.sub("", unicodedata.normalize("NFKC", _CIRCLED.sub(" ", text))))


def _read(text: str) -> Iterator[tuple[re.Match[str], Figure]]:
    last_sign, last_end = "", 0
    for found in _FIGURE.finditer(text):
        after = None if found["sign"] else UNIT.match(text, found.end())
        # In "$8-15", both are dollars.
        sign = found["sign"] or (last_sign if text[last_end : found.start()] in ("-", "–", "~") else "")
        if named := after or UNIT.match(re.sub(".分之", "%", sign)):
            unit = named.lastgroup
        elif _COUNTED.match(text, found.end()):
            unit = _THINGS if _A_COUNT.match(text, found.end()) else _SOMETHING
        else:
            unit = None
        start, end, value = found.start(), (after or found).end(), _value(found)
        if unit == "tenths" and isinstance(value, Decimal):
            unit, value = "percent", value * 10
        if unit == "percent" and isinstance(value, Decimal):
            value = value.scaleb(_OF_A_PERCENT.get(after[0][-1] if after else sign[0], 0))
        figure = Figure(text[start:end], value, unit, period_of(text, start, end))
        yield found, replace(figure, others=tuple(_other_meanings(found, figure)))
        last_sign, last_end = sign, end


def _other_meanings(found: re.Match[str], figure: Figure) -> Iterator[Figure]:
    if isinstance(figure.value, str):
        return
    if in_a_range := _in_a_range(found, figure.value):
        yield replace(figure, value=in_a_range)
    if figure.unit in _A_THOUSAND:  # 5千米 is read as 5,000 metres.
        yield replace(figure, value=figure.value * 1000, unit=_A_THOUSAND[figure.unit])
    for unit in _OTHER_UNITS.get(figure.text.removeprefix(found[0]).strip(), ()):
        yield replace(figure, unit=unit)
    if not figure.is_measure:  # 512M may be megabytes.
        for unit in _BUT_FOR_THE_SCALE.get(found["scale"], ()):
            power = POWERS[found["scale"].lower()]
            if unit != _MEGA or figure.unit != _THINGS:
                yield replace(figure, value=figure.value.scaleb(-power), unit=unit, scales=frozenset([power]))
    first = _FIRST_OF_TWO_YEARS.search(found.string, max(found.start() - 5, 0), found.start())
    if first and len(found[0]) == 2 and found[0].isdecimal():  # As in 1576-77.
        span = (int(found[0]) - int(first[1])) % 100
        if 0 < span < _LONGEST_SPAN_OF_YEARS:
            yield Figure(figure.text, Decimal(int(first[1]) + span), _SOMETHING)


def _value(found: re.Match[str]) -> Decimal | str:
    if found["version"]:
        return found["version"]
    number = Decimal(found["digits"].replace(",", "")) if found["digits"] else value_of(found["words"])
    return number.scaleb(POWERS[found["scale"].lower()]) if found["scale"] else number


def _in_a_range(found: re.Match[str], value: Decimal | str) -> Decimal | None:
    rest = None if found["scale"] else _REST_OF_A_RANGE.match(found.string, found.end())
    if rest and isinstance(value, Decimal) and value < Decimal(rest[1]):  # Not in "8000-1万".
        return value.scaleb(POWERS[rest[2].lower()])
    return None
