"""Reads PowerPoint's slides: each paragraph by itself, in the order in which a reader meets them."""

import io
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import zip_longest
from typing import Any

from troupeflow.state.errors import missing_extra
from troupeflow.tools.documents.blocks import (
    Block,
    Cell,
    Heading,
    raised,
    standing,
    table_blocks,
    under_headings,
    unmerged,
)
from troupeflow.tools.documents.hidden import HIDDEN
from troupeflow.tools.documents.sheets import as_formatted

_IN_ONE_LINE = 180_000  # Half a centimetre, in PowerPoint's unit.
_NOT_COVERED = "./a:tc[not(@hMerge = 1 or @hMerge = 'true' or @vMerge = 1 or @vMerge = 'true')]"


def slide_blocks(data: bytes) -> Iterator[Block]:
    try:
        from pptx import Presentation
    except ImportError:
        raise missing_extra("documents", "Reading PowerPoint") from None
    for number, slide in enumerate(Presentation(io.BytesIO(data)).slides, 1):
        title = slide.shapes.title
        lines = [block.text for block in _paragraphs(title)] if title else []
        named = " ".join([*lines, HIDDEN * (slide.element.get("show") in ("0", "false"))])
        parts: list[Block | Heading] = [
            Heading(named, 1),
            *_blocks([shape for shape in slide.shapes if shape != title]),
        ]
        if slide.has_notes_slide and (notes := slide.notes_slide.notes_placeholder) and notes.text.strip():
            parts += [Heading("Notes", 2), *_paragraphs(notes)]
        yield from under_headings(parts, number)


def _blocks(shapes: list[Any]) -> Iterator[Block]:
    for shape in _in_reading_order(shapes):
        is_hidden = shape.element.xpath("./*/p:cNvPr[@hidden = 1 or @hidden = 'true']")
        yield from (replace(it, headings=(*it.headings, HIDDEN)) if is_hidden else it for it in _content(shape))


def _content(shape: Any) -> Iterator[Block]:
    if hasattr(shape, "shapes"):
        yield from _blocks(list(shape.shapes))
    elif getattr(shape, "has_table", False):
        rows = ([*map(_cell, row.xpath(_NOT_COVERED))] for row in shape.element.xpath(".//a:tr"))
        yield from table_blocks(unmerged(rows), starts_with_header=True)
    elif getattr(shape, "has_chart", False):
        yield from _chart(shape.chart)
    elif shape.has_text_frame:
        yield from _paragraphs(shape)


def _in_reading_order(shapes: list[Any]) -> list[Any]:
    """Boxes that stand side by side are seldom exactly in line."""
    lines: list[list[Any]] = []
    for shape in sorted(shapes, key=lambda it: it.top or 0):
        if not lines or (shape.top or 0) - (lines[-1][0].top or 0) > _IN_ONE_LINE:
            lines.append([])
        lines[-1].append(shape)
    return [shape for line in lines for shape in sorted(line, key=lambda it: it.left or 0)]


def _paragraphs(shape: Any) -> Iterator[Block]:
    paragraphs = shape.element.xpath("./p:txBody/a:p")
    levels = [int("".join(each.xpath("./a:pPr/@lvl")) or 0) for each in paragraphs]
    for paragraph, level in zip(paragraphs, levels, strict=True):
        yield Block(_text(paragraph), "item" if any(levels) else "prose", depth=level + 1)


def _text(paragraph: Any) -> str:
    """From its XML, since python-pptx does not tell what is raised or struck out."""
    runs = [("", False)]
    for run in paragraph.xpath("./a:r | ./a:fld | ./a:br"):
        words = run.findtext("{*}t", "\n")
        style = {name: value for it in run.findall("{*}rPr") for name, value in it.items()}
        power = raised(runs[-1][0], words) if style.get("baseline", "0")[0] not in "-0" else ""
        runs.append((power + words, style.get("strike", "noStrike") != "noStrike"))
    return standing(runs)


def _cell(cell: Any) -> Cell:
    text = " ".join(map(_text, cell.xpath("./a:txBody/a:p")))
    return Cell(text, int(cell.get("gridSpan", 1)), int(cell.get("rowSpan", 1)))


def _chart(chart: Any) -> Iterator[Block]:
    if chart.has_title and chart.chart_title.has_text_frame:
        yield Block(chart.chart_title.text_frame.text)
    with suppress(ValueError, NotImplementedError):  # python-pptx does not know every kind of chart.
        for plot in chart.plots:
            names = ["", *(" ".join(labels) for labels in plot.categories.flattened_labels)]
            columns = zip_longest(names, *(_column(chart, series) for series in plot.series), fillvalue="")
            yield from table_blocks(map(list, columns), starts_with_header=True)


def _column(chart: Any, series: Any) -> list[str]:
    form = "".join(chart.element.xpath(f".//c:ser[c:idx/@val = {series.index}]/c:val//c:formatCode/text()"))
    return [series.name, *(as_formatted(value, form) for value in series.values)]
