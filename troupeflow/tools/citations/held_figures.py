"""The figures that a passage holds, in each form that a claim may give them."""

import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal

from troupeflow.tools.citations.dates import dates_claimed, dates_held
from troupeflow.tools.citations.figures import (
    IN_A_NAME,
    NAME_OF_A_VERSION,
    SCALED,
    SOMETHING,
    Figure,
    in_a_range,
    is_bare,
    numbers_in,
    places_of_no_amount,
    scaled,
    without_markup,
)
from troupeflow.tools.citations.numbering import numbering_in
from troupeflow.tools.citations.scales import IN_A_CELL, SCALE_OF_A_COLUMN, SCALE_OF_A_TABLE, scales_in
from troupeflow.tools.citations.units import BYTES, MONTHS, SECONDS, UNIT, lengths_in_words, single_times, times_named

_MAJOR_VERSION = re.compile(r"(\d+)\.(?:(?<=\b1\.)(\d)\b)?")  # Java 1.8 is Java 8.
_END_OF_A_RANGE = re.compile(r"(?: ?[-–~至到] ?| to )(\d+(?:\.\d+)?)")
_SENTENCE_END = re.compile(r"\. |[。\n]")
_A_MINUS = re.compile(r"(?:(?:[:=] ?|[为是比] ?|\b(?:was|is|of|by) )-|−)$")
_NEAR = 120
_ABOUT_IN_MONTHS: dict[str, dict[int, int | Decimal]] = {
    "day": {30: 1, 31: 1, 45: Decimal("1.5"), 90: 3, 180: 6, 365: 12},
    "week": {4: 1, 52: 12},
}


def figures_in(text: str) -> Iterator[Figure]:
    """Every number that a passage holds, in digits or in words, and every date."""
    plain = without_markup(text)
    yield from (Figure(date, date, None) for date in dates_held(plain))
    yield from (Figure(unit, f"one {unit}", None) for unit in single_times(plain))
    for length, unit in lengths_in_words(plain):
        yield from _in_other_units(Figure(unit, length, unit))
    numbering, undated = numbering_in(plain), dates_claimed(plain)[1]
    of_the_table = SCALE_OF_A_TABLE.search(plain)
    of_the_passage = scales_in(plain if of_the_table else "")
    no_amounts = places_of_no_amount(plain)
    for found, figure in numbers_in(plain):
        before = plain[max(found.start() - 30, 0) : found.start()]
        if not found["words"] and not figure.is_measure and (name := NAME_OF_A_VERSION.search(before)):
            yield Figure(figure.text, name[1].lower(), None)
            yield Figure(figure.text, f"{name[1].lower()} {found[0].partition('.')[0]}", None)
        is_a_date = len(found[0]) <= 2 and undated[found.start()] == " "
        if found.start() in numbering or is_a_date or found.start() in no_amounts:
            yield Figure(figure.text, f"#{figure.value}", None)
            if not numbering.get(found.start()):  # A list's last number also counts its items.
                continue
            figure = replace(figure, unit=SOMETHING)
        figure = _with_its_unit(found, figure)
        yield from (*_in_other_units(figure), *_in_other_sizes(figure))
        figure = replace(figure, sign=-bool(_A_MINUS.search(before)))
        scale = SCALE_OF_A_COLUMN.search(before) or (IN_A_CELL.search(before) and of_the_table)
        yield from (replace(other, sign=figure.sign) for other in figure.others)
        if in_a_range(found, figure.value):
            figure = replace(figure, unit=figure.unit if figure.is_measure else SCALED)
        elif scale and is_bare(found, figure):
            yield scaled(figure, scale)
            figure = replace(figure, unit=figure.unit or SCALED)
        yield replace(figure, scales=scales_in(re.split("[;\n]", before)[-1]) or of_the_passage)
        if major := _MAJOR_VERSION.match(found[0]):
            yield from (Figure(figure.text, f"v{each}", None) for each in major.groups() if each)
        if found["version"]:  # Version 1.2.3 is a version 1.2.
            yield Figure(figure.text, Decimal(".".join(found["version"].split(".")[:2])), SOMETHING)


def _with_its_unit(found: re.Match[str], figure: Figure) -> Figure:
    """A passage's bare number has the unit that ends its range, or a time that its sentence or comment names."""
    text, (start, end) = found.string, found.span()
    if figure.unit or not found["digits"] or {text[start - 1 : start], text[end : end + 1]} & {"/", "×"}:
        return figure
    if IN_A_NAME.search(text[max(start - 3, 0) : start].removesuffix("-")):  # As in "ChaCha20" and "AES-256".
        return replace(figure, unit=SOMETHING)
    last = _END_OF_A_RANGE.match(text, end)
    if last and Decimal(figure.value) < Decimal(last[1]) and (unit := UNIT.match(text, last.end())):
        return replace(figure, unit=unit.lastgroup)
    *above, line = text[max(start - _NEAR, 0) : start].split("\n")
    sentence = _SENTENCE_END.split(line)[-1] + _SENTENCE_END.split(text[start : end + _NEAR])[0]
    comment = above[-1] if above and above[-1].lstrip("| ").startswith(("#", "//")) else ""
    return replace(figure, times=frozenset(times_named(f"{comment}\n{sentence}")))


def _in_other_sizes(figure: Figure) -> Iterator[Figure]:
    """102400 bytes are also 100 KB. A bare number may be of bytes too."""
    value, own = figure.value, figure.unit or "byte"
    if own not in BYTES or not isinstance(value, Decimal):
        return
    if figure.unit == "byte":
        yield Figure(figure.text, value * 8, "bit", figure.period, is_converted=True)
    for base in (1000, 1024) if figure.unit else (1024,):
        for unit, power in BYTES.items():
            if unit != own:
                size = value * Decimal(base) ** BYTES[own] / Decimal(base) ** power
                yield Figure(figure.text, size, unit, figure.period, is_converted=True)


def _in_other_units(figure: Figure) -> Iterator[Figure]:
    """60 seconds are also a minute."""
    units = figure.times or {figure.unit}
    value, own = figure.value, str(next(iter(units)))
    if len(units) > 1 or not isinstance(value, Decimal) or not (figure.times or figure.is_measure):
        return
    lengths = MONTHS if own in MONTHS else SECONDS
    for unit, length in lengths.items() if own in lengths else ():
        yield Figure(figure.text, value * lengths[own] / length, unit, figure.period, is_converted=True)
    for months in (months for count, months in _ABOUT_IN_MONTHS.get(own, {}).items() if count == value):
        for unit, length in MONTHS.items():
            yield Figure(figure.text, months / length, unit, figure.period, is_converted=True)
