"""The words that a report gets from us, in its own language."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from troupeflow.state.sources import Source
from troupeflow.state.text import shorten
from troupeflow.tools.citations.report import Mark, Report

_MOST_QUERIES = 8


@dataclass(frozen=True)
class Words:
    sources: str
    page: str
    starting: str
    marks: Mapping[str, str]
    notices: Mapping[str, str]
    invented: str
    empty: str
    failed: str
    count: str
    close: str


_WORDS = {
    "en": Words(
        sources="Sources",
        page=", page {}",
        starting=", from “{}”",
        marks={
            "unknown_source": "⚠ unverified",
            "not_in_cited": "⚠ not in the cited passage: {}",
            "about_another": "⚠ said of something else: {}",
            "in_no_passage": "⚠ in no passage: {}",
            "only_hidden": "⚠ only in hidden text: {}",
            "unsupported": "⚠ not supported by its passages",
        },
        notices={
            "not_searched": "This report cites no source, since nothing was searched. It may be invented.",
            "not_found": "This report cites no source. The searches found nothing.",
            "not_cited": "This report cites no source, so nothing in it can be traced to a passage.",
        },
        invented="No search returned these, so they may be invented: ",
        empty="Searched, and nothing was found: ",
        failed="Not searched, because the search failed: ",
        count="Marked claims: {}. Check them before you rely on them.",
        close="Close",
    ),
    "zh": Words(
        sources="来源",
        page="，第 {} 页",
        starting="，始于“{}”",
        marks={
            "unknown_source": "⚠ 未核实",
            "not_in_cited": "⚠ 所引段落中没有：{}",
            "about_another": "⚠ 原文说的是其他对象：{}",
            "in_no_passage": "⚠ 任何段落中都没有：{}",
            "only_hidden": "⚠ 仅见于隐藏内容：{}",
            "unsupported": "⚠ 所引段落不支持此说法",
        },
        notices={
            "not_searched": "本报告没有引用任何来源，因为没有进行搜索。内容可能是编造的。",
            "not_found": "本报告没有引用任何来源。搜索没有找到结果。",
            "not_cited": "本报告没有引用任何来源，其内容无法对应到原文。",
        },
        invented="以下引用不在任何搜索结果中，可能是编造的：",
        empty="已搜索，但没有找到：",
        failed="因搜索出错而未能搜索：",
        count="有 {} 处说法被标出，请核对后再采用。",
        close="关闭",
    ),
}


def words_of(report: Report) -> Words:
    return _WORDS[report.language]


def label(mark: Mark, words: Words) -> str:
    return words.marks[mark.kind].format(shorten(mark.about, 40))


def notes(report: Report) -> list[tuple[str, list[str]]]:
    """What stands below the sources: each note's opening words, and the things that it lists."""
    words = words_of(report)
    invented = [mark.about for claim in report.claims for mark in claim.marks if mark.kind == "unknown_source"]
    listed = [
        (words.empty, _some(report.searches.empty)),
        (f"⚠ {words.failed}", _some(report.searches.failed)),
        (f"⚠ {words.invented}", list(dict.fromkeys(invented))),
    ]
    return [(opening, things) for opening, things in listed if things]


def places(report: Report) -> list[str]:
    """Where each passage is in its document: its page, and its first words if a section has several."""
    words, counts = words_of(report), Counter(map(_section, report.passages))
    return [
        ("" if passage.page is None else words.page.format(passage.page))
        + (words.starting.format(shorten(" ".join(passage.text.split()), 50)) if counts[_section(passage)] > 1 else "")
        for passage in report.passages
    ]


def _section(passage: Source) -> tuple[str, str, int | None]:
    return passage.location, passage.title, passage.page


def _some(queries: list[str]) -> list[str]:
    return [shorten(query, 100) for query in queries[:_MOST_QUERIES]] + ["…"] * (len(queries) > _MOST_QUERIES)
