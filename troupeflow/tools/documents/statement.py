"""A sentence of a manual, with what its wording and its place say about it."""

import re
from pathlib import Path

from troupeflow.state.sources import Source
from troupeflow.tools.documents.headings import headings, is_home_page, is_in_front, lists_features, scopes, section
from troupeflow.tools.documents.passages import is_row
from troupeflow.tools.documents.prose import clarity, detail, is_statement, label, leans_on_another, says_what_it_does
from troupeflow.tools.documents.terms import keywords, terms

# It starts with another product's name, or defines a general term.
_OF_SOMETHING_ELSE = re.compile(
    r"(?!(?:The|An?|In|On|With|For|Each|Every|All|Its) )[A-Z][a-z]+ [A-Z][a-z]"
    r"|(?!It |There )(?:An? )?\w+ (?:is an?|supports|provides) |(?:The |For example, )?[A-Z][a-z]+[A-Z]"
)


class Statement:
    """A whole sentence, row, item or list. Its `place` in its section counts those that cannot be quoted too.

    A list is about what its `lead` says: the sentence before it, which is empty if none leads to it.
    """

    def __init__(self, text: str, source: Source, place: int, name: re.Pattern[str], lead: str | None = None) -> None:
        self.text, self.source, self.place, self.is_list = text, source, place, lead is not None
        self.in_front, self.in_fact_sheet = is_in_front(source), bool(name.fullmatch(Path(source.location).stem))
        self.is_prose = is_statement(text) and not self.is_list
        self.scopes = scopes(name.sub("", source.title))
        self.presents = self.in_front and not self.scopes
        self.lists_features = (
            self.is_list and (is_home_page(source) or self.presents) and lists_features(lead or "", source)
        )
        said = text if lead is None else lead
        # In a list of features, "Failover: …" is a heading too. So is a row's first cell.
        self.label = label(text) if (self.in_front or is_row(text)) and not self.is_list else ""
        self.held, self.above = frozenset(terms(said)), frozenset(terms(f"{source.title} {self.label}"))
        self.section = frozenset(keywords(self.label or section(source.title)))
        self.opens = place == 0 or bool(self.label)
        self.leans = leans_on_another(said, opens_a_section=place == 0)
        self.is_its_own = bool(name.match(text))
        self.is_about_it = self.is_its_own or self.in_front or says_what_it_does(said)
        self.is_of_another = bool(_OF_SOMETHING_ELSE.match(said)) and not name.search(text)
        # A buyer learns most where the product is the subject, and from the top of a manual.
        named = 1.6 if name.match(text) else 0.6 * bool(name.search(said)) - 2 * self.is_of_another
        deep = 0.3 * (len(headings(source.title)) + source.location.count("/") - 3)
        deep += detail(name.sub("it", text))
        form = 0.5 if self.is_list else -(not self.is_prose)
        form -= 2.5 * (self.leans and not self.is_list and not self.presents)
        self.worth = clarity(said) + named + 0.5 * self.in_front - deep + form
