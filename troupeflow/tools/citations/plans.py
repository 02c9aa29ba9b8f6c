"""Finds a figure of one of a product's plans, such as Team or 企业版, that a claim gives to another."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from troupeflow.state.sources import Source
from troupeflow.tools.citations.claims import Statement
from troupeflow.tools.citations.figures import Figure
from troupeflow.tools.citations.held_figures import figures_in
from troupeflow.tools.documents.headings import headings
from troupeflow.tools.documents.passages import is_row
from troupeflow.tools.documents.terms import keywords

_TIER = r"(?:Free|Basic|Starter|Standard|Plus|Pro|Professional|Premium|Team|Business|Enterprise|Ultimate|Personal)"
_PLAN = re.compile(
    rf"\b{_TIER}(?: {_TIER}){{0,2}}\b\+?(?!-[a-z]| (?:users?|customers|use|features|trial|for)\b)"
    r"|[\u3400-\u9fff]{2}版(?![本权])"
    r"|\b(?!The\b|An?\b|Each|Every|Th[ai]|Its|Paid)(?:[A-Z][a-z]+|free)(?= (?:plan|tier|edition)\b)"
)
_TWO_PLANS = re.compile(rf"({_PLAN.pattern})\**(?:,? (?:and|or) |, |[、和与])(?:the )?(?=\**(?:{_PLAN.pattern}))")
_OF_A_PLAN = re.compile(rf"({_PLAN.pattern})(?: plan)?\** ?[(（]")
_BETWEEN_CLAUSES = re.compile(r"[;，；。、|(（)）]|[,.] |\b(?:and|but|while|whereas)\b|[而但]")
# In "cheaper than Pro at $8" and "Pro adds $8", the figure is not the plan's own.
_COMPARES = re.compile(
    r"(?i)\b(?:than|unlike|vs|versus|(?:up|down)grad\w+|instead|more|less|adds?|extra|saves?|twice|half|beyond|above"
    r"|below|over|under|except|not|no|outgr[oe]w\w*|paid|another|the(?= \W?\d))\b"
    r"|[比较除不]|升级|便宜|贵|以[上下外]|之外|取消|超出|突破"
)
_LEADS_TO_ITS_PLAN = re.compile(r"\D*|.*\b(?:for|on|in) (?:the |its )?\**")


class _Given(NamedTuple):
    figure: Figure
    plan: str
    """Empty unless the figure is plainly given to one."""
    matter: frozenset[str]
    """The words that say what it is the price or the amount of."""


def is_another_plans(said: Figure, claim: Statement, passages: Iterable[Source]) -> bool:
    """Whether the passages give it only to other plans, and the claim lacks what they give to its own in its place."""
    claimed = [it for it in _figures(claim.wording, claim.cell_names) if it.figure.unit == said.unit]
    if not (plans := {it.plan for it in claimed if it.plan and it.figure.value == said.value}):
        return False
    held = [each for source in passages for each in _figures(source.text, headings(source.title)[-1:])]
    same = [it for it in held if it.figure.value == said.value and said.may_come_from(it.figure)]
    # A plan mostly has all that a cheaper one has, so only a figure of its own for the same matter speaks against that.
    rivals = [it for it in held if any(it.matter <= each.matter or each.matter <= it.matter for each in same)]
    for plan in plans - {it.plan for it in same} if all(it.plan for it in same) else ():
        # Nobody gives a free plan a price, so one beside its name is that of the next.
        own = {it.figure.value for it in rivals if it.plan == plan and it.figure.unit == said.unit} - {0}
        if own and not any(it.plan == plan and it.figure.value in own for it in claimed):
            return True
    return False


@lru_cache(maxsize=1000)
def _figures(text: str, above: tuple[str, ...]) -> list[_Given]:
    return [
        _Given(figure, plan, frozenset(keywords(_PLAN.sub(" ", f"{row} {clause}".replace(figure.text, " ")))))
        for plan, clause, row in _clauses(text, " | ".join(above))
        for figure in figures_in(clause)
    ]


def _clauses(text: str, above: str) -> Iterator[tuple[str, str, str]]:
    """Each clause, after the plan that its figures are plainly given to, and before the first cell of its row."""
    for line in _OF_A_PLAN.sub(r"\1: ", _TWO_PLANS.sub(r"\1/", text)).split("\n"):
        in_the_line, row = _plans(line), line.partition(";")[0] if is_row(line) else ""
        headed = in_the_line if in_the_line and row else _plans(above)
        for clause in _BETWEEN_CLAUSES.split(line):
            named = _plans(clause)
            plans = named or (headed if in_the_line <= headed else set())
            is_in_order = not named or _LEADS_TO_ITS_PLAN.fullmatch(_PLAN.split(clause)[0])
            yield min(plans) if len(plans) == 1 and is_in_order and not _COMPARES.search(clause) else "", clause, row


def _plans(text: str) -> set[str]:
    return {name.casefold() for name in _PLAN.findall(text)}
