"""The analysis and the report of research without a model: quotations, chosen and laid out by rules."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from pydantic import BaseModel

from troupeflow.nodes.extractive.goal_parts import Part
from troupeflow.nodes.extractive.quoting import Quote, absent_feature, absent_names, best_quotes, is_close
from troupeflow.nodes.extractive.side_by_side import HIGHLIGHTS, Row, side_by_side
from troupeflow.state.sources import Source
from troupeflow.state.text import shorten
from troupeflow.tools.documents.definitions import states_the_answer
from troupeflow.tools.documents.headings import headings, is_on_the_project
from troupeflow.tools.documents.questions import general_words
from troupeflow.tools.documents.terms import has_name
from troupeflow.tools.escaping import escaped

# In width: about 400 English words or 800 Chinese characters, which leaves room on a page for the rest.
_ROOM_FOR_QUOTES = 2400


class Answer(BaseModel, frozen=True):
    question: str
    quotes: list[Quote]
    close: bool
    absent: list[str]
    elsewhere: dict[str, str] = {}
    """By a source's id: where it is, if it is unclear whose manual it is in, or it tells of the past or plans."""
    unknown: list[str] = []
    general: list[str] = []
    """The question's words of many senses, if the quotations were chosen by little else."""


class Findings(BaseModel, frozen=True):
    things: list[str]
    unknown_things: list[str]
    rows: list[Row]
    answers: list[Answer]


_WORDS = {
    "title": ("Findings", "调研结果"),
    "notice": (
        "Quoted from the sources, not written: no model is set. For a written report, name one with "
        "`--model deepseek:deepseek-v4-flash` (or `openai:…`, `ollama:…`) or `TROUPEFLOW_MODEL`.",
        "本报告摘自原文，并非撰写而成，因为没有指定模型。如需由模型撰写，请使用 "
        "`--model deepseek:deepseek-v4-flash`（或 `openai:…`、`ollama:…`）或设置 `TROUPEFLOW_MODEL`。",
    ),
    "nothing": (
        "Nothing found. Try other words, or the language of the sources.",
        "没有找到相关内容。请换一种说法，或改用资料所用的语言。",
    ),
    "nothing_about": ("Nothing found about {}.", "没有找到关于{}的内容。"),
    "highlights": (
        "From each one's own front pages. The others may have these features too.",
        "摘自各自的首页和特性列表。其他产品也可能具备这些功能。",
    ),
    "no_list": ("*No list of features was found.*", "*没有找到特性列表。*"),
    "more": ("*The list goes on in* [{}]", "*列表未完，见* [{}]"),
    "no_cell": ("*nothing found*", "*没有找到*"),
    "of_empty_cells": (
        "“Nothing found” does not mean that the product lacks it. Its documents may use other words.",
        "“没有找到”不表示该产品没有这项功能，其文档可能用了别的说法。",
    ),
    "distant": ("No passage matches most of these words. The nearest:", "没有段落能匹配问题的大部分用词，最接近的是："),
    "unknown": ("No document has {}. The nearest passages:", "文档中没有{}，最接近的段落是："),
    "general": (
        "These sentences may not answer the question, since documents use {} in many senses:",
        "{}在文档里可能有多种意思，以下句子未必能回答这个问题：",
    ),
    "absent": ("The quoted passages do not mention {}.", "引用的段落没有提到{}。"),
    "from": ("*From {}:* ", "*来自 {}：* "),
    "comma": (", ", "、"),
}


def findings(found: Sequence[tuple[Part, Sequence[Source]]], chinese: bool) -> Findings:
    share = _ROOM_FOR_QUOTES // max(len(found), 2)
    compared = {part.text: sources for part, sources in found if part.compared}
    aspects = _topics([part.aspects for part, _ in found], HIGHLIGHTS[chinese])
    return Findings(
        things=list(compared),
        unknown_things=[thing for thing, sources in compared.items() if not sources],
        rows=side_by_side(compared, aspects, chinese),
        answers=[_answer(part, sources, share) for part, sources in found if not part.compared],
    )


def quoted_report(found: Findings, chinese: bool) -> str:
    """Markdown, with a source's id after each quotation."""
    words = {name: languages[chinese] for name, languages in _WORDS.items()}
    answers = found.answers
    alone = len(answers) == 1 and not found.things
    title = answers[0].question if alone else words["title"] if answers else " vs ".join(found.things) or words["title"]
    blocks = [f"# {escaped(shorten(title, 200))}", f"> {words['notice']}"]
    blocks += [*_table(found, words), *_highlights(found, words)] if found.rows else []
    blocks += [words["nothing_about"].format(_listed(found.unknown_things, words))] if found.unknown_things else []
    for answer in answers:
        blocks += ["" if alone else f"## {escaped(shorten(answer.question, 200))}", *_answer_blocks(answer, words)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _topics(of_searches: list[list[str]], highlights: str) -> list[str]:
    """Searches at different times may have chosen different topics, and each kept only the passages for its own."""
    chosen = [topics for topics in of_searches if topics[-1:] == [highlights]]
    kept: list[str] = []
    for topics in of_searches:
        kept += [it for it in topics if all(it in each for each in chosen)] if topics in chosen else topics
    return list(dict.fromkeys(kept))


def _answer(part: Part, sources: Sequence[Source], room: int) -> Answer:
    question = part.text
    quotes = best_quotes(question, sources, room)
    close = any(is_close(question, source, {}, widely=True) for source in sources)
    quoted = [source for source in sources if any(quote.source == source.id for quote in quotes)]
    absent = (absent_names(question, quoted) or absent_feature(question, quoted)) if close else []
    first = next((source for source in quoted if source.id == quotes[0].source), None)
    is_stated = first and states_the_answer(first, question)
    return Answer(
        question=question,
        quotes=quotes,
        close=close,
        absent=absent,
        elsewhere=_elsewhere(question, sources, bool(absent)),
        unknown=part.unknown,
        general=general_words(question, headings(first.title)[-1]) if first and not is_stated else [],
    )


def _elsewhere(question: str, sources: Sequence[Source], lacks_a_name: bool) -> dict[str, str]:
    tops = {it.id: it.location.partition("/")[0] for it in sources if "/" in it.location and "://" not in it.location}
    others = {name: top for name, top in tops.items() if not has_name(question, top)}
    elsewhere = others if lacks_a_name or len(others) < len(tops) else {}
    elsewhere = tops if len({*tops.values()} - {*others.values()}) > 1 else elsewhere
    # A number in a path is in no passage, and would be marked.
    paths = {it: re.sub(r"/[^/]*\d[^/]*", "", it.location) for it in sources if is_on_the_project(it)}
    return elsewhere | {it.id: f"{path} › {it.title}".rstrip(" ›") for it, path in paths.items()}


def _answer_blocks(answer: Answer, words: dict[str, str]) -> list[str]:
    leads = {name: words["from"].format(escaped(top)) for name, top in answer.elsewhere.items()}
    quotes = "\n".join(f"- {leads.get(quote.source, '')}{_cited([quote])}" for quote in answer.quotes)
    return [_caveat(answer, words), quotes] if quotes else [words["nothing"]]


def _caveat(answer: Answer, words: dict[str, str]) -> str:
    if answer.unknown:
        return words["unknown"].format(_listed(answer.unknown, words))
    if not answer.close:
        return words["distant"]
    if answer.absent:
        return words["absent"].format(_listed(answer.absent, words))
    return words["general"].format(_listed(answer.general, words)) if answer.general else ""


def _table(found: Findings, words: dict[str, str]) -> Iterator[str]:
    lines = [["", *map(escaped, found.things)], ["---"] * (len(found.things) + 1)]
    rows = (row for row in found.rows if row.aspect not in HIGHLIGHTS)
    lines += ([f"**{escaped(it.aspect)}**", *(_cited(c) or words["no_cell"] for c in it.cells)] for it in rows)
    yield "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
    if any(words["no_cell"] in cells for cells in lines[3:]):
        yield words["of_empty_cells"]


def _highlights(found: Findings, words: dict[str, str]) -> Iterator[str]:
    for row in (row for row in found.rows if row.aspect in HIGHLIGHTS):
        yield from (f"## {row.aspect}", words["highlights"])
        for thing, quotes in zip(found.things, row.cells, strict=True):
            items = (words["more"].format(it.source) if it.text == "…" else _cited([it]) for it in quotes)
            yield from (f"### {escaped(thing)}", "\n".join(f"- {item}" for item in items) or words["no_list"])


def _cited(quotes: Sequence[Quote]) -> str:
    """Quotations, with a source's id after those from it."""
    texts = defaultdict[str, str](str)
    for quote in quotes:
        texts[quote.source] += quote.text + ("" if quote.text[-1] in "。！？；" else " ")
    return " ".join(f"{escaped(text)} [{source}]" for source, text in texts.items())


def _listed(names: Sequence[str], words: dict[str, str]) -> str:
    return words["comma"].join(f"“{escaped(name)}”" for name in names)
