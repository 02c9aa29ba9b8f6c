"""Pieces of HTML. Styles are inline and translucent, so they hold in untrusted notebooks and in any theme.

Parameters called `text` or `title` are escaped here. All others are HTML.
"""

import base64
import re
from collections.abc import Iterable, Sequence

from troupeflow.state.text import shorten
from troupeflow.views.canvas import static_text, tone_of
from troupeflow.views.wording import MARKS, clipped, markup_text, status_words, value_text

LONGEST_TEXT = 20_000
_SMALLEST_SCALE = 0.7
_TINTS = {
    "green": "34,170,90",
    "blue": "50,125,240",
    "red": "235,70,80",
    "amber": "225,155,30",
    "violet": "140,95,235",
    "teal": "25,165,175",
    "muted": "128,138,155",
}
_CELL = "padding:6px 10px;vertical-align:top;border-bottom:1px solid rgba(128,138,155,0.25)"


def tint(tone: str, strength: float) -> str:
    return f"rgba({_TINTS[tone]},{strength})"


def page(body: str) -> str:
    # The classes keep MathJax from reading "$5 and $6" as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore" style="font-size:13px;line-height:1.5">{body}</div>'


def inline(text: str) -> str:
    # JupyterLab looks for formulas in each text node, whatever its class; a dollar sign alone in one opens none.
    return markup_text(text).replace("$", "<span>$</span>")


def muted(text: str) -> str:
    return f'<span style="opacity:0.7">{inline(text)}</span>' if text else ""


def name(text: str) -> str:
    return f"<b>{inline(text)}</b>"


def chip(text: str, tone: str = "muted") -> str:
    style = f"padding:1px 8px;border-radius:9px;white-space:nowrap;background-color:{tint(tone, 0.18)}"
    return f'<span style="{style}">{inline(text)}</span>'


def badge(status: str) -> str:
    return chip(f"{MARKS[status]} {status_words(status)}", tone_of(status))


def heading(title: str, *facts: str) -> str:
    pieces = [f'<b style="font-size:15px">{inline(title)}</b>', *filter(None, facts)]
    return f'<div style="margin:4px 0 8px 0">{" &nbsp; ".join(pieces)}</div>'


def section(title: str, body: str) -> str:
    return f'<div style="margin:10px 0 3px 0">{name(title)}</div>{body}' if body else ""


def folded(summary: str, body: str, is_open: bool = False) -> str:
    details = "details open" if is_open else "details"
    return f'<{details} style="margin:3px 0"><summary style="cursor:pointer">{summary}</summary>{body}</details>'


def wrapped(body: str, tone: str = "muted") -> str:
    style = (
        f"margin:3px 0;padding:7px 11px;border-radius:6px;background-color:{tint(tone, 0.1)};"
        "white-space:pre-wrap;word-wrap:break-word;overflow-wrap:anywhere;text-align:left;max-height:420px;overflow:auto"
    )
    return f'<div style="{style}">{body}</div>'


def block(text: str, tone: str = "muted", limit: int = LONGEST_TEXT) -> str:
    return wrapped(inline(clipped(text, limit)) or muted("(empty)"), tone)


def preview(text: str, limit: int) -> str:
    """A short text whole; of a long one its start, which opens to the rest."""
    start = shorten(text, 110)
    return inline(text) if start == text.strip() else folded(inline(start), block(text, limit=limit))


def bullets(items: Sequence[str]) -> str:
    return f"<ul>{''.join(f'<li>{item}</li>' for item in items)}</ul>" if items else ""


def table(titles: Sequence[str], rows: Iterable[Sequence[str]], numbers: int = 0, equal: bool = False) -> str:
    """The last `numbers` columns are aligned right. `equal` columns share the whole width."""

    def row(cells: Sequence[str], tag: str) -> str:
        sides = ["left"] * (len(cells) - numbers) + ["right;white-space:nowrap"] * numbers
        width = f";width:{100 // len(cells)}%" if equal else ""
        pairs = zip(cells, sides, strict=True)
        inner = "".join(f'<{tag} style="{_CELL};text-align:{side}{width}">{cell}</{tag}>' for cell, side in pairs)
        return f'<tr style="background-color:transparent">{inner}</tr>'

    style = "border-collapse:collapse;margin:0;font-size:13px;table-layout:" + ("fixed;width:100%" if equal else "auto")
    head = f"<thead>{row([inline(title) for title in titles], 'th')}</thead>" if any(titles) else ""
    return f'<table style="{style}">{head}<tbody>{"".join(row(cells, "td") for cells in rows)}</tbody></table>'


def keyed(pairs: Iterable[tuple[str, object]]) -> str:
    rows = [[name(key), preview(value_text(value), LONGEST_TEXT)] for key, value in pairs]
    return table([], rows) if rows else ""


def picture(svg: str, title: str) -> str:
    """It shrinks to fit the page while it stays legible, and then scrolls."""
    width = int(re.findall(r'width="(\d+)"', svg[:200])[0])
    themes = "".join(line for line in static_text("theme.css").splitlines() if ".tf-themed" in line)
    source = "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
    size = f"max-width:100%;min-width:{round(width * _SMALLEST_SCALE)}px"
    image = f'<img class="tf-themed" src="{source}" alt="{markup_text(title)}" style="{size}">'
    return f'<div style="overflow:auto"><style>{themes}</style>{image}</div>'
