"""When each step ran, as bars on one clock."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence

from troupeflow.state.events import Event, Status
from troupeflow.state.paths import ancestors
from troupeflow.views.canvas import (
    document,
    fitted,
    fitted_name,
    mark,
    rectangle,
    step_attributes,
    text,
    text_width,
    tone,
    tone_of,
)
from troupeflow.views.history import LEAF_KINDS, History, Step
from troupeflow.views.html_parts import picture
from troupeflow.views.language import say
from troupeflow.views.wording import counted, dotted, duration, markup_text, status_words, token_words

_WIDTH, _ROW, _TOP, _INDENT = 860, 24, 34, 14
_MOST_ITEMS = 50
_ITEM = re.compile(r"#[0-9a-f]{8}(-\d+)?$")
_WIDEST_NAME, _FIGURES_WIDTH = 240, 170


class Picture(str):
    """SVG text that shows itself in a notebook."""

    def _repr_mimebundle_(self, include: object = None, exclude: object = None) -> dict[str, str]:
        return {"text/html": picture(self, "Timeline"), "image/svg+xml": str(self), "text/plain": "<timeline as SVG>"}


def timeline(events: Sequence[Event], status: Status | None = None) -> Picture:
    """Time spent paused is left out, and a dashed line stands where the run went on."""
    return Picture(timeline_svg(History(events, status)))


def timeline_svg(history: History, interactive: bool = False) -> str:
    if not history.steps:
        return document("Timeline", 240, 44, [text(say("No step has run yet."), 16, 26, 12, "muted")], interactive)

    def lineage(step: Step) -> list[Step]:
        return [history.steps[path] for path in [step.path, *ancestors(step.path)][::-1] if path in history.steps]

    rows, (shown, left_out) = [], _without_most_items(history)
    for step in sorted(shown, key=lambda step: [each.seq for each in lineage(step)]):
        above = lineage(step)[:-1]
        name = step.path.removeprefix(above[-1].path + "/") if above else step.path
        rows.append((step, fitted_name(name, 12, _WIDEST_NAME), 40 + _INDENT * min(len(above), 8)))
    left = max(x + text_width(name, 12) for _, name, x in rows) + 22
    span, bottom = max(history.clock, 0.001), _TOP + _ROW * len(rows)
    scale = (_WIDTH - _FIGURES_WIDTH - left) / span

    shapes = []
    for tick in _ticks(span):
        x, words = left + tick * scale, f"{tick * 1000:g} ms" if span < 1 else f"{tick:g} s"
        shapes += [text(words, x, 22, 10.5, "muted", 'text-anchor="middle"'), _upright(x, bottom, "line", ".25")]
    shapes += [_upright(left + time * scale, bottom, "amber", ".8", "3 3") for time in history.resumes]
    for row, (step, name, x) in enumerate(rows):
        y, last = _TOP + _ROW * row, step.last
        seconds = sum(history.seconds(each) or 0 for each in step.attempts)  # The row shows them all.
        spent = duration(seconds) if last.spans and last.status != "running" else ""
        said = "" if last.status == "done" else status_words(last.status)
        figures = dotted(said, spent, token_words(step.usage))
        label = dotted(step.path, last.status)
        shapes += [
            f'<g class="tf-row"{step_attributes(step.path, label, interactive)}>',
            f"<title>{markup_text(dotted(step.path, figures))}</title>",
            rectangle(8, y, _WIDTH - 16, _ROW, 5, f'{tone("line", "tf-frame")} fill="currentColor" fill-opacity="0"'),
            mark(last.status, x - 14, y + _ROW / 2, 0.75),
            text(name, x, y + 16, 12),
            *_bars(history, step, left, scale, y + _ROW / 2),
            text(fitted(figures, 11, _FIGURES_WIDTH - 20), _WIDTH - 16, y + 16, 11, "muted", 'text-anchor="end"'),
            "</g>",
        ]
    if left_out:
        shapes.append(text(f"… + {counted(left_out, 'item')}", 40, bottom + 16, 12, "muted"))
    return document("Timeline", _WIDTH, bottom + 14 + _ROW * bool(left_out), shapes, interactive)


def _without_most_items(history: History) -> tuple[list[Step], int]:
    """The steps to show, which of a map are its first items, and how many items are left out."""
    items: dict[str, list[str]] = defaultdict(list)
    for path in history.steps:
        if _ITEM.search(path):
            items[path.rpartition("#")[0]].append(path)
    hidden = {path for paths in items.values() for path in paths[_MOST_ITEMS:]}
    shown = [step for path, step in history.steps.items() if hidden.isdisjoint([path, *ancestors(path)])]
    return shown, len(hidden)


def _ticks(span: float) -> list[float]:
    power = 10.0 ** math.floor(math.log10(span / 6))
    gap = next(power * factor for factor in (1, 2, 5, 10) if span / (power * factor) <= 6.5)
    return [round(gap * index, 9) for index in range(int(span / gap) + 1)]


def _upright(x: float, bottom: float, shade: str, opacity: str, dashes: str = "none") -> str:
    pen = f'stroke="currentColor" stroke-opacity="{opacity}" stroke-dasharray="{dashes}"'
    return f'<path d="M{x:.1f} {_TOP - 5}V{bottom}" {tone(shade)} {pen}/>'


def _bars(history: History, step: Step, left: float, scale: float, middle: float) -> list[str]:
    """A nested workflow's bar is thin. A failed one ends in a cross, and a notch is a retry."""
    height = 12 if step.kind in LEAF_KINDS else 4
    shapes = []
    for attempt in step.attempts:
        paint = f'{tone(tone_of(attempt.status), "tf-bar")} fill="currentColor" fill-opacity=".75"'
        spans = [(left + start * scale, max((end - start) * scale, 2)) for start, end in history.spans(attempt)]
        shapes += [rectangle(x, middle - height / 2, width, height, 2, paint) for x, width in spans]
        for time, _ in attempt.retries:
            shapes.append(
                rectangle(left + time * scale - 1, middle - 8, 2, 16, 1, f'{tone("red")} fill="currentColor"')
            )
        if spans and attempt.status == "failed":
            shapes.append(mark("failed", sum(spans[-1]), middle, 0.8))
    return shapes
