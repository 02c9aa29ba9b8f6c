"""The analysis and the report of research without a model: quotations, chosen and laid out by rules."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from troupeflow.nodes.extractive.aspects import with_synonyms
from troupeflow.nodes.extractive.goal_parts import Part, plain_name
from troupeflow.nodes.extractive.quoting import Quote, absent_names, best_quotes, is_close, mentions
from troupeflow.nodes.extractive.side_by_side import Row, side_by_side
from troupeflow.state.sources import Source
from troupeflow.state.values import shorten
from troupeflow.tools.escaping import escaped

# In width: about 400 English words or 800 Chinese characters, which leaves room on a page for the rest.
_ROOM_FOR_QUOTES = 2400
_ROOM_FOR_AN_ANSWER = 1200


class Answer(BaseModel, frozen=True):
    question: str
    quotes: list[Quote]
    close: bool
    absent: list[str]


class Findings(BaseModel, frozen=True):
    things: list[str]
    unknown_things: list[str]
    rows: list[Row]
    answers: list[Answer]


@dataclass(frozen=True)
class _Words:
    title: str
    notice: str
    nothing: str
    nothing_about: str
    no_cell: str
    distant: str
    absent: str
    comma: str


_ENGLISH = _Words(
    title="Findings",
    notice="Quoted from the sources, not written: no model is set. For a written report, name one with "
    "`--model deepseek:deepseek-v4-flash` (or `openai:…`, `ollama:…`) or `TROUPEFLOW_MODEL`.",
    nothing="Nothing found. Try other words, or the language of the sources.",
    nothing_about="Nothing found about {}.",
    no_cell="*nothing found*",
    distant="No passage matches most of these words. The nearest:",
    absent="The passages found do not mention {}.",
    comma=", ",
)
_CHINESE = _Words(
    title="调研结果",
    notice="本报告摘自原文，并非撰写而成，因为没有指定模型。如需由模型撰写，请使用 "
    "`--model deepseek:deepseek-v4-flash`（或 `openai:…`、`ollama:…`）或设置 `TROUPEFLOW_MODEL`。",
    nothing="没有找到相关内容。请换一种说法，或改用资料所用的语言。",
    nothing_about="没有找到关于{}的内容。",
    no_cell="*没有找到*",
    distant="没有段落能匹配问题的大部分用词，最接近的是：",
    absent="找到的段落没有提到{}。",
    comma="、",
)


def findings(found: Sequence[tuple[Part, Sequence[Source]]], chinese: bool) -> Findings:
    share = _ROOM_FOR_QUOTES // max(len(found), 1)
    compared = {_name(part, sources): sources for part, sources in found if part.compared}
    aspects = list(dict.fromkeys(aspect for part, _ in found for aspect in part.aspects))
    has_any = any(compared.values())
    return Findings(
        things=list(compared),
        unknown_things=[thing for thing, sources in compared.items() if not sources],
        rows=side_by_side(compared, aspects, chinese, share * len(compared)) if has_any else [],
        answers=[_answer(part.text, sources, share) for part, sources in found if not part.compared],
    )


def quoted_report(found: Findings, chinese: bool) -> str:
    """Markdown, with a source's id after each quotation."""
    words = _CHINESE if chinese else _ENGLISH
    answers = found.answers
    alone = len(answers) == 1 and not found.things
    title = answers[0].question if alone else words.title if answers else " vs ".join(found.things) or words.title
    blocks = [f"# {escaped(shorten(title, 200))}", f"> {words.notice}"]
    if found.rows:
        blocks.append(_table(found, words))
    if found.unknown_things:
        blocks.append(words.nothing_about.format(_listed(found.unknown_things, words)))
    for answer in answers:
        if not alone:
            blocks.append(f"## {escaped(shorten(answer.question, 200))}")
        blocks += _answer_blocks(answer, words)
    return "\n\n".join(blocks) + "\n"


def _name(part: Part, sources: Sequence[Source]) -> str:
    """The name under which the sources know it."""
    return part.text if all(mentions(source, part.text) for source in sources) else plain_name(part.text)


def _answer(question: str, sources: Sequence[Source], room: int) -> Answer:
    close = any(is_close(question, source) or _is_close_in_other_words(question, source) for source in sources)
    absent = absent_names(question, sources)
    quotes = best_quotes(question, sources, min(room, _ROOM_FOR_AN_ANSWER)) if close or not absent else []
    return Answer(question=question, quotes=quotes, close=close, absent=absent)


def _is_close_in_other_words(question: str, source: Source) -> bool:
    return is_close(question, source.model_copy(update={"text": with_synonyms(f"{source.title} {source.text}")}))


def _answer_blocks(answer: Answer, words: _Words) -> list[str]:
    if not answer.quotes:
        return [words.nothing_about.format(_listed(answer.absent, words)) if answer.absent else words.nothing]
    caveats = [words.absent.format(_listed(answer.absent, words))] if answer.absent else []
    caveats += [] if answer.close else [words.distant]
    quotes = "\n".join(f"- {_cited([quote])}" for quote in answer.quotes)
    return [" ".join(caveats), quotes] if caveats else [quotes]


def _table(found: Findings, words: _Words) -> str:
    lines = [
        ["", *map(escaped, found.things)],
        ["---"] * (len(found.things) + 1),
        *([f"**{escaped(row.aspect)}**", *(_cited(cell) or words.no_cell for cell in row.cells)] for row in found.rows),
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _cited(quotes: Sequence[Quote]) -> str:
    """Quotations of one source, and its id."""
    text = "".join(quote.text + ("" if quote.text[-1] in "。！？" else " ") for quote in quotes)
    return f"{escaped(text)} [{quotes[0].source}]" if quotes else ""


def _listed(names: Sequence[str], words: _Words) -> str:
    return words.comma.join(f"“{escaped(name)}”" for name in names)
