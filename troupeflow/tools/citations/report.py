"""A checked report as data. Markdown and HTML are both made from it."""

from collections.abc import Iterator
from typing import Literal

from pydantic import BaseModel

from troupeflow.state.sources import Source

UNSUPPORTED = "[⚠ unsupported]"
"""What verification writes after a claim that it turned down, so that the verdict goes wherever the text goes."""

_TICKS_AND_CROSSES = "✅✓✔☑√❌✗✘✖×❎"

Notice = Literal["not_searched", "not_found", "not_cited"]
MarkKind = Literal["unknown_source", "not_in_cited", "about_another", "in_no_passage", "only_hidden", "unsupported"]


class Citation(BaseModel, frozen=True):
    """The passage is `report.passages[number - 1]`."""

    number: int


class Mark(BaseModel, frozen=True):
    """`about` is the citation, the figure or the quotation that is in doubt."""

    kind: MarkKind
    about: str = ""


Part = str | Citation | Mark


class Claim(BaseModel, frozen=True):
    """A sentence, a table's cell, or a block of code."""

    parts: list[Part]
    is_code: bool = False
    is_heading: bool = False
    heads: str = ""
    """The headings and labels that it stands under or, for a cell, what its row and its column are called."""
    numbers: list[int] = []
    """The passages cited for it: by itself, or in its row's cell of sources."""

    @property
    def text(self) -> str:
        return "".join(part for part in self.parts if isinstance(part, str))

    @property
    def may_state_a_fact(self) -> bool:
        says_something = any(char.isalnum() or char in _TICKS_AND_CROSSES for char in self.text)
        return says_something and not self.is_code and (bool(self.numbers) or not self.is_heading)

    @property
    def marks(self) -> list[Mark]:
        return [part for part in self.parts if isinstance(part, Mark)]


class Searches(BaseModel, frozen=True):
    """How a research job's searches went."""

    none_made: bool = False
    empty: list[str] = []
    failed: list[str] = []


class Report(BaseModel, frozen=True):
    body: list[str | Claim]
    """The Markdown text, in order: claims, and the layout between them."""
    passages: list[Source]
    pages: dict[int, list[Source]] = {}
    """By its number, all the passages of each page that is cited by its address."""
    language: Literal["en", "zh"]
    notice: Notice | None = None
    """Why a research report cites nothing."""
    searches: Searches = Searches()

    @property
    def claims(self) -> list[Claim]:
        return [each for each in self.body if isinstance(each, Claim)]

    @property
    def marked(self) -> list[Claim]:
        return [claim for claim in self.claims if claim.marks]

    def parts(self) -> Iterator[Part]:
        for each in self.body:
            yield from each.parts if isinstance(each, Claim) else [each]
