"""Ranks a manual's statements by how much they tell about a topic."""

import re
from collections import Counter
from collections.abc import Sequence

from troupeflow.tools.documents.headings import headings, is_features
from troupeflow.tools.documents.prose import says_what_it_does
from troupeflow.tools.documents.statement import Statement
from troupeflow.tools.documents.synonyms import states_a_price, synonyms
from troupeflow.tools.documents.terms import keywords, terms

_SUPPORT = re.compile(r"(?i)^supported |^support for |(?<=\w) support$|^支持的?")


def on_topic(topic: str, column: Sequence[Statement], *, wholly: bool = False) -> list[tuple[float, Statement]]:
    """The statements on `topic`, the best first. With `wholly`, a part of its words is not enough."""
    if is_features(topic) and (found := features(column)):
        return [(each.worth, each) for each in found]
    # By their stems, HTTP/2 would be found in "HTTP", and "Windows support" in "window".
    spelt = re.findall(r"[A-Z][!-~]*\d|[A-Z]\w+s(?= support)", topic)
    asks_for_support, topic = bool(_SUPPORT.search(topic)), _SUPPORT.sub("", topic) or topic
    own, alike, scored, earlier = frozenset(keywords(topic)), synonyms(topic), [], Counter[str]()
    for each in column if own else []:
        if each.lists_features or (own.isdisjoint(each.held) and own.isdisjoint(each.above) and not alike):
            continue
        if all(it in each.source.title or it in each.text for it in spelt) and (
            score := _score(topic, own, alike, each, wholly)
        ):
            score += 2 * (asks_for_support and "support" in each.held)
            # A page goes from the general to the particular.
            scored.append((score + each.worth - 0.15 * min(earlier[each.source.location], 10), each))
            earlier[each.source.location] += not each.in_front
    return sorted(scored, key=lambda each: -each[0])


def features(column: Sequence[Statement]) -> list[Statement]:
    """Its list of features or, with none, what is said of them where the product is presented."""
    front = [each for each in column if each.presents and each.is_prose and not each.leans]
    return (
        [each for each in column if each.lists_features][:1]
        or [each for each in front if is_features(headings(each.source.title)[-1])]
        or [each for each in front if says_what_it_does(each.text)]
    )


def _score(topic: str, own: frozenset[str], alike: set[str], each: Statement, wholly: bool) -> float:
    """The start of a section about the topic beats a passing mention. 0 if it is on something else."""
    said, under = own <= each.held, own <= each.above or not alike.isdisjoint(each.above)
    others = [] if each.in_fact_sheet else [it for it in each.scopes if it.isdisjoint(own | alike)]
    # Deep in a manual, an amount of money is most often what some other service charges.
    priced = "price" in alike and states_a_price(each.text) and (under or each.in_front or not others)
    headed = own <= each.section and (len(each.section) <= 2 * len(own) + 1 or each.in_front)
    headed = headed or frozenset() < each.section <= alike
    page = frozenset(keywords(headings(each.source.title)[0]))
    belongs = (headed and (each.opens or each.place < 3)) or (page == own and each.is_its_own)
    # "Versions" is a part of "version history".
    partly = frozenset() < each.section <= own or (own <= each.held | each.above and own & each.held)
    partly = partly or (each.in_fact_sheet and keywords(topic)[-1] in each.held)
    if not (said or priced or belongs or (partly and not wholly)):
        return 0
    # On a page about another program, "Zeta is easy to install" says nothing of this one.
    if frozenset(terms(each.text.split()[0])) in others or (each.is_of_another and not (under or priced)):
        return 0
    score = 2 * said + 3 * priced + 1.5 * (own <= each.above or headed) + headed * (each.opens + (said or each.opens))
    score += len(own & each.held) / len(own) + (own <= page) + 0.5 * (own == page)
    listed = re.search(rf"(?i)(?:, |、)(?:and )?{re.escape(topic)}(?:[,、]| and )", each.text)
    is_early = each.presents or (own & set(terms(each.text[:90])) and (each.is_about_it or under))
    in_passing = (listed and not each.in_front) or not (headed or priced or is_early)
    score += -2 * bool(in_passing and not own <= each.section) if said else bool(partly)
    if score <= 1 and said and not each.in_fact_sheet:
        return 0
    return score - 0.5 * len(others) - 0.3 * sum(not it <= own for it in each.scopes) or 0.1
