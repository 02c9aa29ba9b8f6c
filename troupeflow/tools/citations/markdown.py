"""A checked report as Markdown."""

from collections.abc import Iterator
from urllib.parse import quote

from troupeflow.tools.citations.report import Citation, Mark, Part, Report
from troupeflow.tools.citations.wording import Words, label, notes, places, words_of
from troupeflow.tools.escaping import escaped


def as_markdown(report: Report) -> str:
    words = words_of(report)
    body = "".join(_written(part, words) for part in report.parts())
    if report.notice:
        body = f"> ⚠ {words.notices[report.notice]}\n\n{body}"
    below = [f"## {words.sources}", "\n".join(_sources(report))] if report.passages else []
    below += [f"> {opening}{', '.join(map(_as_code, things))}" for opening, things in notes(report)]
    return "\n\n".join([body.rstrip(), *below]) + "\n" if below else body


def address(location: str) -> str | None:
    """Where a passage's location leads, if it is on the web."""
    return quote(location, safe=":/?#@!$&()*+,;=%~") if location.startswith(("http://", "https://")) else None


def _written(part: Part, words: Words) -> str:
    if isinstance(part, Citation):
        return f"[{part.number}]"
    return f"[{escaped(label(part, words))}]" if isinstance(part, Mark) else part


def _sources(report: Report) -> Iterator[str]:
    for number, (passage, place) in enumerate(zip(report.passages, places(report), strict=True), 1):
        location = f"<{url}>" if (url := address(passage.location)) else escaped(passage.location)
        yield f"{number}. " + " — ".join(filter(None, [escaped(passage.title), location + escaped(place)]))


def _as_code(text: str) -> str:
    return "`" + "".join(filter(str.isprintable, " ".join(text.replace("`", "").split()))) + "`"
