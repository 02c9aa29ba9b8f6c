"""Finds a figure of one of a product's plans, such as Team or 企业版, that a claim gives to another."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache

from troupeflow.state.sources import Source
from troupeflow.tools.citations.claims import Statement
from troupeflow.tools.citations.figures import Figure
from troupeflow.tools.citations.held_figures import figures_in
from troupeflow.tools.documents.headings import headings
from troupeflow.tools.documents.passages import is_row

_TIER = r"(?:Free|Basic|Starter|Standard|Plus|Pro|Professional|Premium|Team|Business|Enterprise|Ultimate|Personal)"
_PLAN = re.compile(
    rf"\b{_TIER}(?: {_TIER}){{0,2}}\b\+?(?! users| customers)|[\u3400-\u9fff]{{2}}版(?![本权])"
    r"|\b(?!The\b|An?\b|Each|Every|Th[ai]|Its|Paid)(?:[A-Z][a-z]+|free)(?= (?:plan|tier|edition)\b)"
)
_TWO_PLANS = re.compile(rf"({_PLAN.pattern})\**(?:,? (?:and|or) |, |[、和与])(?:the )?(?=\**(?:{_PLAN.pattern}))")
_OF_A_PLAN = re.compile(rf"({_PLAN.pattern})(?: plan)?\** ?[(（]")
_BETWEEN_CLAUSES = re.compile(r"[;，；。、|(（)）]|[,.] |\b(?:and|but|while|whereas)\b|[而但]")
# In "cheaper than Pro at $8" and "Pro adds $8", the figure is not the plan's own.
_COMPARES = re.compile(
    r"(?i)\b(?:than|unlike|vs|versus|(?:up|down)grad\w+|instead|more|less|adds?|extra|saves?|twice|half|beyond|above"
    r"|below|over|under|except|not|no)\b|[比较除不]|升级|便宜|贵|以[上下外]|之外"
)
_LEADS_TO_ITS_PLAN = re.compile(r"\D*|.*\b(?:for|on|in) (?:the |its )?\**")


def is_another_plans(said: Figure, claim: Statement, passages: Iterable[Source]) -> bool:
    """Whether the passages give it only to other plans, and the claim lacks what they give to its own."""
    claimed = [(plan, it) for plan, it in _figures(claim.wording, claim.cell_names) if it.unit == said.unit]
    if not (plans := {plan for plan, it in claimed if plan and it.value == said.value}):
        return False
    held = [each for source in passages for each in _figures(source.text, headings(source.title)[-1:])]
    owners = {plan for plan, it in held if it.value == said.value and said.may_come_from(it)}
    for plan in plans - owners if owners and "" not in owners else ():
        own = {it.value for whose, it in held if whose == plan and it.unit == said.unit}
        if own and not any(whose == plan and it.value in own for whose, it in claimed):
            return True
    return False


@lru_cache(maxsize=1000)
def _figures(text: str, above: tuple[str, ...]) -> list[tuple[str, Figure]]:
    return [(plan, figure) for plan, clause in _clauses(text, " | ".join(above)) for figure in figures_in(clause)]


def _clauses(text: str, above: str) -> Iterator[tuple[str, str]]:
    """Each clause, with the plan that its figures are plainly given to. That is empty if there is a doubt."""
    for line in _OF_A_PLAN.sub(r"\1: ", _TWO_PLANS.sub(r"\1/", text)).split("\n"):
        in_the_line = _plans(line)
        headed = in_the_line if in_the_line and is_row(line) else _plans(above)
        for clause in _BETWEEN_CLAUSES.split(line):
            named = _plans(clause)
            plans = named or (headed if in_the_line <= headed else set())
            is_in_order = not named or _LEADS_TO_ITS_PLAN.fullmatch(_PLAN.split(clause)[0])
            yield min(plans) if len(plans) == 1 and is_in_order and not _COMPARES.search(clause) else "", clause


def _plans(text: str) -> set[str]:
    return {name.casefold() for name in _PLAN.findall(text)}
