"""What the graph and the timeline are both painted with: tones, marks, measured text and the SVG around them."""

import math
import re
import unicodedata
from functools import cache
from importlib.resources import files

from troupeflow.views.wording import markup_text, printable

_FONTS = "'Helvetica Neue', Arial, 'Liberation Sans', 'PingFang SC', 'Microsoft YaHei', 'Noto Sans CJK SC', sans-serif"
TONES = {
    "done": "green",
    "running": "blue",
    "failed": "red",
    "paused": "amber",
    "waiting": "amber",
    "undone": "amber",
    "edited": "violet",
    "inherited": "teal",
    "agent": "blue",
    "function": "teal",
    "builtin": "violet",
    "plan": "blue",
}
# Strokes inside a circle of radius 9, so that no mark depends on a font.
_GLYPHS = {
    "done": "M-4 0l3 3l5-6",
    "failed": "M-3.2-3.2l6.4 6.4M3.2-3.2l-6.4 6.4",
    "running": "M-2-3.5l5.5 3.5l-5.5 3.5z",
    "paused": "M-2.2-3.5v7M2.2-3.5v7",
    "waiting": "M-2.6-2.2a2.7 2.7 0 1 1 3.8 2.3q-1.2.6-1.2 1.5M0 4.6v.1",
    "cancelled": "M-2.6-2.6h5.2v5.2h-5.2z",
    "undone": "M-1.5-4.5l-2.8 2.7l2.8 2.6M-4-1.8h5a2.9 2.9 0 0 1 0 5.8h-2",
    "edited": "M-3.8 3.8l.7-2.8l5-5l2.1 2.1l-5 5z",
    "inherited": "M-3.5-4v5h7M1-1.8l2.8 2.8l-2.8 2.8",
    "replaced": "M-5.5 5.5l11-11",
    "skipped": "M-3.5 0h7",
    "agent": "M0-4.8a2.1 2.1 0 1 0 .01 0M-4 4.6a4 3.2 0 0 1 8 0",
    "function": "M3-4.6q-2.6-.6-2.9 2l-.4 5.2q-.3 2.6-2.9 2M-2.6-.8h5.2",
    "builtin": "M0-4.6l4.6 4.6l-4.6 4.6l-4.6-4.6z",
    "node": "M0-3l3 3l-3 3l-3-3z",  # It has no status, and an empty ring would say "not started".
    "plan": "M-4-3.3h8M-4 0h8M-4 3.3h5",
}
_HOLLOW = ("pending", "skipped", "replaced", "node", "")


def static_text(name: str) -> str:
    return (files("troupeflow.views") / "static" / name).read_text(encoding="utf-8")


@cache
def _palette() -> dict[str, tuple[str, str]]:
    rules = re.findall(r"\.tf-(\w+) \{ color: light-dark\((#\w+), (#\w+)\)", static_text("theme.css"))
    return {name: (light, dark) for name, light, dark in rules}


def tone(name: str, classes: str = "") -> str:
    """Attributes that make `currentColor` this tone."""
    return f'class="{f"tf-{name} {classes}".strip()}" color="{_palette()[name][0]}"'


def tone_of(status_or_kind: str) -> str:
    return TONES.get(status_or_kind, "muted")


def text_width(words: str, size: float) -> float:
    """A generous guess, since the fonts are the reader's and not this machine's."""
    return size * sum(map(_ems, words))


@cache
def _ems(character: str) -> float:
    if character.isascii():
        if character in "mwMW@%":
            return 0.95
        return 0.32 if character in " .,:;!|'ijlftrI()[]/-" else 0.72 if character.isupper() else 0.57
    if unicodedata.combining(character):
        return 0
    if unicodedata.east_asian_width(character) in "WF":
        return 1.25 if character > "\uffff" else 1
    return 0.34 if character == "·" else 1 if character in "…—→←" else 0.7


def fitted(words: str, size: float, room: float) -> str:
    """One line no wider than `room`."""
    line = printable(" ".join(words[:400].split()))
    if text_width(line, size) <= room:
        return line
    used = size
    for index, character in enumerate(line):
        used += size * _ems(character)
        if used > room:
            return line[:index].rstrip() + "…"
    return line


def fitted_name(name: str, size: float, room: float) -> str:
    """`fitted`, but cut in the middle, since long names often begin alike."""
    if (line := fitted(name, size, room)) == fitted(name, size, math.inf):
        return line
    end = fitted(printable(name)[::-1], size, room / 2 + size).removesuffix("…")[::-1]
    return fitted(name, size, room - text_width(end, size)) + end


def name_lines(name: str, size: float, room: float, most: int = 3) -> list[str]:
    lines: list[str] = []
    rest = printable(" ".join(name.split()))
    while len(lines) < most - 1 and text_width(rest, size) > room:
        line = fitted(rest, size, room + size).removesuffix("…")
        lines.append(line.rpartition(" ")[0] or line)
        rest = rest[len(lines[-1]) :].lstrip()
    return [*lines, fitted_name(rest, size, room)] if rest else lines or [""]


def text(words: str, x: float, y: float, size: float, shade: str = "ink", attributes: str = "") -> str:
    place = f'x="{x:.1f}" y="{y:.1f}" font-size="{size}"'
    return f'<text {place} {tone(shade)} fill="currentColor" {attributes}>{markup_text(words)}</text>'


def rectangle(x: float, y: float, width: float, height: float, radius: float, attributes: str) -> str:
    return f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" rx="{radius}" {attributes}/>'


def mark(status_or_kind: str, x: float, y: float, scale: float = 1) -> str:
    shade, hollow = tone_of(status_or_kind), status_or_kind in _HOLLOW
    paint = 'r="8" fill="none" stroke="currentColor" stroke-width="1.4"' if hollow else 'r="9" fill="currentColor"'
    shapes = f"<circle {tone(shade)} {paint}/>"
    if glyph := _GLYPHS.get(status_or_kind):
        pen = 'fill="none" stroke="currentColor" stroke-width="1.7" stroke-linecap="round" stroke-linejoin="round"'
        shapes += f'<path d="{glyph}" {tone(shade if hollow else "paper")} {pen}/>'
    return f'<g class="tf-mark" transform="translate({x:.1f} {y:.1f}) scale({scale})">{shapes}</g>'


def step_attributes(path: str | None, label: str, interactive: bool) -> str:
    if path is None:
        return ""
    control = f' tabindex="0" role="button" aria-label="{markup_text(label)}"' if interactive else ""
    return f' data-step="{markup_text(path)}"{control}'


def document(title: str, width: float, height: float, shapes: list[str], interactive: bool) -> str:
    """A picture on its own paper, so that it is legible on any page. An interactive one takes its page's styles."""
    dark = "".join(f".tf-picture:root .tf-{name}{{color:{pair[1]}}}" for name, pair in _palette().items())
    style = "" if interactive else f"<style>@media (prefers-color-scheme:dark){{{dark}}}</style>"
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" class="tf-picture" width="{width:.0f}" height="{height:.0f}" '
        f'viewBox="0 0 {width:.0f} {height:.0f}" font-family="{_FONTS}" role="{"group" if interactive else "img"}" '
        f'aria-label="{markup_text(title)}">{style}'
        + rectangle(0, 0, round(width), round(height), 10, f'{tone("paper")} fill="currentColor"')
        + "\n".join(shapes)
        + "</svg>"
    )
