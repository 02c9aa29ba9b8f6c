"""Holds each claim of a report against the passages cited for it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from functools import cache, cached_property
from pathlib import PurePosixPath

from troupeflow.state.sources import Source
from troupeflow.tools.citations.claimed_figures import figures_claimed
from troupeflow.tools.citations.claims import Statement, statements
from troupeflow.tools.citations.figures import Figure
from troupeflow.tools.citations.held_figures import figures_in
from troupeflow.tools.citations.numbering import Numbering
from troupeflow.tools.citations.plans import is_another_plans
from troupeflow.tools.citations.quotations import CODE_SPAN, is_long_enough, quotations_in, without_search_words
from troupeflow.tools.citations.references import References, without_references
from troupeflow.tools.citations.report import Citation, Claim, Mark, MarkKind, Notice, Part, Report, Searches
from troupeflow.tools.citations.subjects import Subject, clauses, is_of_both
from troupeflow.tools.citations.units import names_unit
from troupeflow.tools.documents.hidden import visible_text
from troupeflow.tools.documents.terms import has_name, is_chinese

_ELLIPSIS = re.compile(r"\.{3}|…+|\[[^\]]*\]")
_LEADS_TO_A_QUOTATION = re.compile(r"(?:\b(?:says?|states?|writes?|reads?|puts? it)|原文|写道|指出)\s*[:：]\s*$")
_ONLY_A_NUMBER = re.compile(r"`+[<>=~^≥≤ ]*[vV-]?\d[\d.,]*[x+]?`+")
_NEAR = 16
_A_SETTING = re.compile(r"(?:\w ?= ?|`--[\w-]+ )(-?\d+(?:\.\d+)*)(?=[`,) ])")
_TO_THE_READER = re.compile(r"(?i)\b(?:your|our)\b|[你您]们?的|我们的|贵司")


class _Evidence:
    def __init__(self, text: str) -> None:
        self._text = text

    @cached_property
    def _figures(self) -> dict[Decimal | str, set[Figure]]:
        by_value = defaultdict(set)
        for figure in figures_in(self._text):
            by_value[figure.value].add(figure)
        return by_value

    @cached_property
    def _letters(self) -> str:
        return _letters(self._text)

    def holds(self, said: Figure | str, *, is_cited: bool = True) -> bool:
        if isinstance(said, str):
            return all(_letters(piece) in self._letters for piece in _ELLIPSIS.split(said))
        # Among all of a run's passages, almost any round number stands somewhere with no unit.
        return any(
            is_cited or held.unit or held.times or not each.is_measure or names_unit(self._text, str(each.unit))
            for each in (said, *said.others)
            for held in self._figures.get(each.value, ())
            if each.may_come_from(held)
        )


def check(
    text: str,
    sources: Sequence[Source],
    *,
    task: str = "",
    compared: Sequence[str] = (),
    searches: Searches | None = None,
    redirects: Mapping[str, str] | None = None,
    is_prose: bool = True,
) -> Report:
    """`sources` are all that the run found, and `searches` is given for a research job.

    A claim that cites nothing may repeat the `task`, and `compared` names the things that the task compares. Text that
    had no sources and is no research is not checked. `redirects` gives the location that each address led to.
    """
    is_checked = bool(sources or searches)
    references = References(sources, redirects or {}, numbers_cite=is_checked)
    pieces = list(filter(None, statements(references.slotted(text))))
    with_citations = "\n".join(it.wording for it in pieces if isinstance(it, Statement) and it.has_a_citation)
    things = compared or _documents_named(task, sources)
    checker = _Checker(references, sources, task, things, with_citations, quotations=is_prose)
    body = [piece if isinstance(piece, str) else checker.claim(piece, is_checked) for piece in pieces]
    return Report(
        body=body,
        passages=references.passages,
        pages=references.pages,
        language="zh" if is_chinese(without_references(text)) else "en",
        notice=None if searches is None or references.passages else _why_uncited(searches, sources),
        searches=searches or Searches(),
    )


def _documents_named(task: str, sources: Sequence[Source]) -> list[str]:
    """In "Where do Acme and Bolt keep data?", nothing says "compare", but each has a top folder or a file."""
    tops = {PurePosixPath(source.location.partition("/")[0]).stem for source in sources if "://" not in source.location}
    named = [name for name in sorted(tops) if len(name) > 1 and has_name(task, name)]
    return named if len(named) > 1 else []


def _why_uncited(searches: Searches, sources: Sequence[Source]) -> Notice:
    return "not_searched" if searches.none_made else "not_found" if searches.empty and not sources else "not_cited"


class _Checker:
    def __init__(
        self,
        references: References,
        sources: Sequence[Source],
        task: str,
        compared: Sequence[str],
        with_citations: str,
        *,
        quotations: bool,
    ) -> None:
        self._references, self._sources, self._task = references, sources, _Evidence(task)
        self._compared, self._quotations = compared, quotations
        self._evidence = cache(lambda title, text: _Evidence(f"{title}\n|{text}"))
        self._named = cache(lambda text: {name for name in compared if has_name(text, name)})
        self._subject, self._introduced = Subject(compared), list[int]()
        self._numbering, self._with_citations = Numbering(), _Evidence(with_citations)

    def claim(self, statement: Statement, is_checked: bool) -> Claim:
        parts = self._references.parts(statement.text)
        numbers = _numbers(parts) or _numbers(self._references.parts(statement.cited_apart))
        text = statement.without_credit if statement.is_verbatim else without_search_words(statement.text)
        statement = replace(statement, text=self._numbering.left_out(text))
        marks = (
            self._marks(self._subject.above(statement), self._with_its_lead(statement, numbers)) if is_checked else []
        )
        if marks and statement.is_code:
            parts.append("\n")
        for mark in marks:
            parts += [" ", mark]
        return Claim(
            parts=parts,
            is_code=statement.is_code,
            is_heading=statement.is_heading,
            heads=" › ".join(reversed(statement.above)) or statement.heads,
            numbers=numbers,
        )

    def _with_its_lead(self, statement: Statement, numbers: list[int]) -> list[int]:
        """A block quotation has its lead's citation."""
        if not statement.is_quoted:
            self._introduced = numbers if _LEADS_TO_A_QUOTATION.search(statement.wording) else []
        return numbers or (self._introduced if statement.is_quoted else [])

    def _marks(self, statement: Statement, numbers: list[int]) -> list[Mark]:
        cited = [source for number in numbers for source in self._references.behind(number)]
        doubts: dict[MarkKind, dict[str, None]] = defaultdict(dict)
        for clause, subjects in clauses(statement, self._compared):
            for said in self._checkable(clause, bool(cited)):
                is_the_tasks = (not cited or _is_the_readers(said, clause.wording)) and self._task.holds(said)
                if not is_the_tasks and (doubt := self._doubt(said, clause, subjects, cited)):
                    doubts[doubt][said.text if isinstance(said, Figure) else f"“{' '.join(said.split())}”"] = None
        return [Mark(kind=kind, about=", ".join(things)) for kind, things in doubts.items()]

    def _doubt(self, said: Figure | str, clause: Statement, subjects: set[str], cited: list[Source]) -> MarkKind | None:
        # The 0 of "Auth0" is no version. That of a name is one if a passage gives the name a number too.
        name = said.version_of if isinstance(said, Figure) else ""
        if name and not self._holding(Figure(name, name, None), cited):
            return None
        holding = self._holding(said, cited)
        if not holding:
            return "not_in_cited" if cited and self._holding(said, self._sources) else "in_no_passage"
        if not any(self._evidence(it.title, visible_text(it)).holds(said) for it in holding):
            return "only_hidden"
        places = {source.location for source in holding}
        of_its_documents = (source for source in self._sources if source.location in places)
        if isinstance(said, Figure) and said.is_measure and is_another_plans(said, clause, of_its_documents):
            return "about_another"
        # A model that mixes up two products gives one of them the other's true figure.
        owners = set().union(*map(self._about, holding))
        if len(owners) == 1 and len(subjects) != 1 and is_of_both(clause.wording, self._compared):
            return "about_another"
        if not subjects or owners & subjects:
            return None
        # A page may be about a product that it never names.
        return None if cited and not all(map(self._about, holding)) else "about_another"

    def _about(self, source: Source) -> set[str]:
        return self._named(f"{source.location} {source.title} {source.text}")

    def _holding(self, said: Figure | str, cited: Sequence[Source]) -> list[Source]:
        """Those of `cited` that hold it or, if none is cited, those of all the passages."""
        # A summary repeats what is cited elsewhere in the report.
        is_cited = bool(cited) or self._with_citations.holds(said, is_cited=False)
        return [it for it in cited or self._sources if self._evidence(it.title, it.text).holds(said, is_cited=is_cited)]

    def _checkable(self, statement: Statement, is_cited: bool) -> Iterator[Figure | str]:
        """The figures and the quotations. In code, a bare number is mostly an example, but `limit=100` is a fact."""
        prose = "" if statement.is_code else re.sub(CODE_SPAN, _if_a_number, statement.wording)
        yield from figures_claimed(self._references.with_encoded_urls(prose), statement.cell_names)
        for span in [] if statement.is_code else re.findall(CODE_SPAN, statement.wording):
            yield from figures_claimed("; ".join(_A_SETTING.findall(span)))
        if prose != statement.wording:
            with_code = self._references.with_encoded_urls(statement.wording)
            yield from (figure for figure in figures_claimed(with_code) if figure.is_measure)
        if self._quotations:
            is_whole = statement.is_verbatim and is_cited and is_long_enough(prose)
            yield from [prose.strip()] if is_whole else quotations_in(prose)


def _is_the_readers(said: Figure | str, clause: str) -> bool:
    """As in "for your 5 TB"."""
    return isinstance(said, Figure) and any(
        said.text in clause[found.end() : found.end() + _NEAR + len(said.text)]
        for found in _TO_THE_READER.finditer(clause)
    )


def _if_a_number(code: re.Match[str]) -> str:
    """A number or a version alone is no example. The ellipsis lets a quotation with code in it match."""
    return code[0] if _ONLY_A_NUMBER.fullmatch(code[0]) else "…"


def _numbers(parts: list[Part]) -> list[int]:
    return list(dict.fromkeys(part.number for part in parts if isinstance(part, Citation)))


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())
