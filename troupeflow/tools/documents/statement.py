"""A sentence of a manual, with what its wording and its place say about it."""

import re
from pathlib import Path

from troupeflow.state.sources import Source
from troupeflow.tools.documents.headings import headings, is_in_front
from troupeflow.tools.documents.passages import is_row
from troupeflow.tools.documents.prose import clarity, is_statement, label, leans_on_another, says_what_it_does
from troupeflow.tools.documents.synonyms import states_a_price, synonyms
from troupeflow.tools.documents.terms import keywords, terms

# It starts with another product's name, or defines a general term.
_OF_SOMETHING_ELSE = re.compile(
    r"(?!(?:The|An?|In|On|With|For|Each|Every|All|Its) )[A-Z][a-z]+ [A-Z][a-z]"
    r"|(?!It |There )(?:An? )?\w+ (?:is an?|supports|provides) |(?:The |For example, )?[A-Z][a-z]+[A-Z]"
)


class Statement:
    """A whole sentence, row or item. Its `place` in its section counts those that cannot be quoted too."""

    def __init__(self, text: str, source: Source, place: int, name: re.Pattern[str]) -> None:
        self.text, self.source, self.place = text, source, place
        self.in_front, self.in_fact_sheet = is_in_front(source), bool(name.fullmatch(Path(source.location).stem))
        self.is_prose = is_statement(text)
        # In a list of features, "Failover: …" is a heading too. So is a row's first cell.
        self.label = label(text) if self.in_front or is_row(text) else ""
        self.held, self.above = frozenset(terms(text)), frozenset(terms(f"{source.title} {self.label}"))
        self.section = frozenset(keywords(self.label or headings(source.title)[-1]))
        # Deep in a manual, an amount of money is most often what some other service charges.
        self.states_its_price = states_a_price(text) and bool(
            self.in_front
            or self.in_fact_sheet
            or not source.title
            or name.search(f"{source.title} {source.text}")
            or {*self.above, *terms(source.location)} & {*synonyms("price"), *terms("plans editions 套餐 版本")}
        )
        self.opens = place == 0 or bool(self.label)
        self.leans = leans_on_another(text, opens_a_section=place == 0)
        self.is_about_it = bool(name.match(text)) or self.in_front or says_what_it_does(text)
        # A buyer learns most where the product is the subject, and from the top of a manual.
        named = 1.6 if name.match(text) else 0.6 * bool(name.search(text)) - 2 * bool(_OF_SOMETHING_ELSE.match(text))
        deep = 0.3 * (len(headings(source.title)) + source.location.count("/") - 3)
        self.worth = clarity(text) + named + 0.5 * self.in_front - 2.5 * self.leans - deep - (not self.is_prose)
