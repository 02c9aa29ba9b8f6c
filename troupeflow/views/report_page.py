"""A checked report as one HTML file, in which each number opens its passage. It runs no script and loads nothing."""

import re
from collections.abc import Iterator
from html import escape
from importlib.resources import files

from troupeflow.state.text import shorten
from troupeflow.tools.citations.markdown import address
from troupeflow.tools.citations.references import FENCE
from troupeflow.tools.citations.report import Citation, Claim, Mark, Report
from troupeflow.tools.citations.wording import label, notes, places, words_of
from troupeflow.views.markdown import markdown_html

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
# These stand for our own elements while the Markdown is parsed. No checked report holds such brackets.
_START, _END = "⸢⸢⸣", "⸢⸣⸣"
_SLOT = re.compile(rf"({_START}|{_END}|⸢\d+⸣)")
# It is the only way to break a line in a table's cell, and models use it.
_LINE_BREAK, _BREAK_SLOT = re.compile(r"(?<![\\`])<br ?/?>"), "⸢0⸣"
_TAG = re.compile("(<[^>]*>)")
_TABLE = re.compile(rf"{FENCE}|^(?=.*\|)(?=.*-)(?P<rule>[>|: -]+)(?P<rows>(?:\n.*\|.*)+)", re.MULTILINE)
_BAR = re.compile(r"(?<!\\)\|")


def report_page(report: Report, title: str) -> str:
    words = words_of(report)
    warnings = [words.notices[report.notice]] if report.notice else []
    warnings += [words.count.format(len(report.marked))] if report.marked else []
    parts = [f'<p class="warning">⚠ {escape(warning)}</p>' for warning in warnings]
    parts.append(f"<article>{_article(report)}</article>")
    if report.passages:
        parts.append(f'<h2>{words.sources}</h2>\n<ol class="sources">{"".join(_sources(report))}</ol>')
    for opening, things in notes(report):
        listed = ", ".join(f"<code>{escape(thing)}</code>" for thing in things)
        parts.append(f'<p class="note">{escape(opening)}{listed}</p>')
    style, body = files("troupeflow.views").joinpath("static/report.css").read_text("utf-8"), "\n".join(parts)
    return f"""<!doctype html>
<html lang="{report.language}">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="referrer" content="no-referrer">
<meta http-equiv="Content-Security-Policy" content="{_POLICY}">
<title>{escape(shorten(title, 120))}</title>
<style>{style}</style>
</head>
<body><main>
{body}
</main></body>
</html>
"""


def _article(report: Report) -> str:
    elements = {_BREAK_SLOT: "<br>"}
    markdown = []
    for piece in report.body:
        stands_out = isinstance(piece, Claim) and bool(piece.marks) and not piece.is_code
        markdown.append(_START * stands_out)
        for part in piece.parts if isinstance(piece, Claim) else [piece]:
            if isinstance(part, str):
                is_prose = isinstance(piece, Claim) and not piece.is_code
                markdown.append(_LINE_BREAK.sub(_BREAK_SLOT, part) if is_prose else part)
            else:
                elements[slot := f"⸢{len(elements)}⸣"] = _element(part, report)
                markdown.append(slot)
        markdown.append(_END * stands_out)
    return "".join(_filled(markdown_html(_TABLE.sub(_with_whole_rows, "".join(markdown))), elements))


def _with_whole_rows(table: re.Match[str]) -> str:
    """Markdown drops the cells that have no heading, with their citations and marks. So they join the last cell."""
    if table["fence"]:
        return table[0]
    rows = []
    for row in table["rows"].split("\n"):
        width = len(re.findall("-+", table["rule"])) + row.lstrip("> ").startswith("|")
        cells = _BAR.split(row)
        extra = [cell for cell in cells[width:] if cell.strip()]
        rows.append(r"\|".join(["|".join(cells[:width]), *extra]) if extra else row)
    return table["rule"] + "\n".join(rows)


def _filled(html: str, elements: dict[str, str]) -> Iterator[str]:
    """A claim may cross the edge of an element, so each run of its text is highlighted alone."""
    is_marked = False
    for at, between in enumerate(_TAG.split(html)):
        for piece in [_SLOT.sub("", between)] if at % 2 else _SLOT.split(between):
            if piece in (_START, _END):
                is_marked = piece == _START
            elif is_marked and not at % 2 and piece not in elements and piece.strip():
                yield f"<mark>{piece}</mark>"
            else:
                yield elements.get(piece, piece)


def _element(part: Citation | Mark, report: Report) -> str:
    if isinstance(part, Mark):
        return f'<span class="flag {part.kind}">{escape(label(part, words_of(report)))}</span>'
    passage = report.passages[part.number - 1]
    hint = escape(passage.title or passage.location)
    return f'<a class="citation" href="#passage-{part.number}" title="{hint}">[{part.number}]</a>'


def _sources(report: Report) -> Iterator[str]:
    for number, (passage, place) in enumerate(zip(report.passages, places(report), strict=True), 1):
        location = escape(passage.location)
        if url := address(passage.location):
            location = f'<a href="{escape(url)}">{location}</a>'
        title, where = escape(passage.title), f'<span class="place">{location}{escape(place)}</span>'
        yield f"""
<li><a href="#passage-{number}">{title or f"[{number}]"}</a> {where}
<aside id="passage-{number}"><a class="close" href="#close">{words_of(report).close}</a>
<h3>[{number}] {title}</h3>{where}<blockquote>{escape(passage.text)}</blockquote></aside></li>"""
