"""Holds each claim of a report against the passages cited for it."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from decimal import Decimal
from functools import cache, cached_property

from troupeflow.state.sources import Source
from troupeflow.tools.citations.claims import QUOTATION, Statement, statements
from troupeflow.tools.citations.figures import Figure, figures_claimed, figures_in
from troupeflow.tools.citations.references import References, without_references
from troupeflow.tools.citations.report import Citation, Claim, Mark, MarkKind, Part, Report, Searches
from troupeflow.tools.documents.terms import is_chinese

_ELLIPSIS = re.compile(r"\.{3}|…+|\[[^\]]*\]")
# Fewer words than these in quotation marks are a name or a term, and no quotation.
_LONG_ENOUGH = re.compile(r"(?:\S+\s+){2}\S|[\u3400-\u9fff]{6}")


class _Evidence:
    def __init__(self, text: str) -> None:
        self._text = text

    @cached_property
    def _units(self) -> dict[Decimal | str, set[str | None]]:
        units = defaultdict(set)
        for figure in figures_in(self._text):
            units[figure.value].add(figure.unit)
            if isinstance(figure.value, str):  # Version 1.2.3 is a version 1.2.
                units[Decimal(".".join(figure.value.split(".")[:2]))].add("version")
        return units

    @cached_property
    def _letters(self) -> str:
        return _letters(self._text)

    def holds(self, said: Figure | str) -> bool:
        if isinstance(said, Figure):
            return any(map(said.may_come_from, self._units.get(said.value, ())))
        return all(_letters(piece) in self._letters for piece in _ELLIPSIS.split(said))


def check(
    text: str, sources: Sequence[Source], *, task: str = "", searches: Searches | None = None, is_prose: bool = True
) -> Report:
    """`sources` are all that the run found, and `searches` is given for a research job.

    What the `task` itself says is not invented. Text that had no sources and is no research has no claims to check.
    """
    references = References(sources, numbers_cite=bool(sources or searches))
    checker = _Checker(references, sources, task, checks=bool(sources or searches), quotations=is_prose)
    pieces = statements(references.slotted(text))
    body = [checker.claim(piece) if isinstance(piece, Statement) else piece for piece in pieces if piece]
    report = Report(
        body=body,
        passages=references.passages,
        language="zh" if is_chinese(without_references(text)) else "en",
        searches=searches or Searches(),
    )
    if searches is None or report.passages:
        return report
    found_nothing = searches.empty and not sources
    notice = "not_searched" if searches.none_made else "not_found" if found_nothing else "not_cited"
    return report.model_copy(update={"notice": notice})


class _Checker:
    def __init__(
        self, references: References, sources: Sequence[Source], task: str, *, checks: bool, quotations: bool
    ) -> None:
        self._references, self._sources, self._task = references, sources, _Evidence(task)
        self._checks, self._quotations = checks, quotations
        self._evidence = cache(lambda source: _Evidence(f"{source.title}\n|{source.text}"))

    def claim(self, statement: Statement) -> Claim:
        parts = self._references.parts(statement.text)
        numbers = _numbers(parts) or _numbers(self._references.parts(statement.sources_cell))
        marks = self._marks(statement, numbers) if self._checks else []
        if marks and statement.is_code:
            parts.append("\n")
        for mark in marks:
            parts += [" ", mark]
        return Claim(parts=parts, is_code=statement.is_code, numbers=numbers)

    def _marks(self, statement: Statement, numbers: list[int]) -> list[Mark]:
        cited = [source for number in numbers for source in self._references.behind(number)]
        doubts: dict[MarkKind, dict[str, None]] = defaultdict(dict)
        for said in self._checkable(statement, bool(cited)):
            if self._task.holds(said) or self._is_in(said, cited):
                continue
            if not (elsewhere := self._is_in(said, self._sources)) or cited:
                about = said.text if isinstance(said, Figure) else f"“{' '.join(said.split())}”"
                doubts["not_in_cited" if elsewhere else "in_no_passage"][about] = None
        return [Mark(kind=kind, about=", ".join(things)) for kind, things in doubts.items()]

    def _is_in(self, said: Figure | str, sources: Sequence[Source]) -> bool:
        return any(self._evidence(source).holds(said) for source in sources)

    def _checkable(self, statement: Statement, is_cited: bool) -> Iterator[Figure | str]:
        """The figures and the quotations. In code, a bare number is as likely an example as a fact."""
        prose = "" if statement.is_code else re.sub(r"(?<!\\)`[^`\n]+`", " ", statement.wording)
        yield from figures_claimed(prose)
        if prose != statement.wording:
            yield from (figure for figure in figures_claimed(statement.wording) if figure.is_measure)
        if self._quotations:
            # A link's title is in quotation marks too.
            quotations = [found[1:-1] for found in re.findall(QUOTATION, re.sub(r"\]\(http[^)]*\)", "", prose))]
            if statement.is_quoted and is_cited and not quotations and not prose.startswith("**"):
                quotations = [prose.strip()]
            yield from filter(_LONG_ENOUGH.search, quotations)


def _numbers(parts: list[Part]) -> list[int]:
    return list(dict.fromkeys(part.number for part in parts if isinstance(part, Citation)))


def _letters(text: str) -> str:
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", text).casefold())
