"""A sentence of a manual, and how likely it is to tell a buyer what the product does.

A score is a sum of signs, for and against. docs/benchmarks.md says how their weights were set.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from troupeflow.state.sources import Source
from troupeflow.tools.documents.headings import headings, is_for_reference, is_in_front, is_on_an_option
from troupeflow.tools.documents.passages import is_row
from troupeflow.tools.documents.prose import clarity, is_statement, label, leans_on_another, says_what_it_does
from troupeflow.tools.documents.synonyms import states_a_price, synonyms
from troupeflow.tools.documents.terms import keywords, terms, width
from troupeflow.tools.documents.topic import Topic

_BEFORE_THE_SUBJECT = r"(?:[^,，]{1,70}[,，] ?)?(?:(?:by default|so|therefore|thus) )?"
# It starts with another product's name, or defines a general term.
_OF_SOMETHING_ELSE = re.compile(
    r"(?!(?:The|An?|In|On|With|For|Each|Every|All|Its) )[A-Z][a-z]+ [A-Z][a-z]"
    r"|(?!It |There )(?:An? )?\w+ (?:is an?|supports|provides) |(?:The |For example, )?[A-Z][a-z]+[A-Z]"
)
_OVER_PRICES = {*synonyms("price"), *terms("plans editions 套餐 版本")}
_AN_IDIOM = re.compile(  # Its noun is no topic.
    r"(?i)\b(?:in the event (?:of|that)|at (?:the same|any|a) time|in order (?:to|for)|as a result(?=,)|for instance"
    r"|with respect to|in terms of|(?:take|takes|taken) into account|on the other hand|out of the box)\b"
)


class Statement:
    """A whole sentence, row or item. Its `place` in its section counts those that cannot be quoted too."""

    def __init__(self, text: str, source: Source, place: int, name: re.Pattern[str], is_list: bool = False) -> None:
        self.text, self.source, self.place = text, source, place
        self.in_front, self.in_fact_sheet = is_in_front(source), bool(name.fullmatch(Path(source.location).stem))
        self.is_list, self.is_prose = is_list, is_list or is_statement(text)
        # In a list of features, "Failover: …" is a heading too. So is a row's first cell.
        self.label = label(text) if (self.in_front or is_row(text)) and not is_list else ""
        self.held = frozenset(terms(_AN_IDIOM.sub(" ", text)))
        self.above = frozenset(terms(f"{source.title} {self.label}"))
        self.section = frozenset(keywords(self.label or headings(source.title)[-1]))
        self.states_its_price = states_a_price(text) and bool(
            self._is_where_prices_are() or name.search(f"{source.title} {source.text}")
        )
        self.opens = place == 0 or bool(self.label)
        self.leans = leans_on_another(text.partition(":")[0] if is_list else text, opens_a_section=place == 0)
        self.is_subject = bool(re.match(rf"(?i){_BEFORE_THE_SUBJECT}{name.pattern}(?![-\[_.])", text))
        is_of_another = not self.is_subject and bool(_OF_SOMETHING_ELSE.match(text))
        self.is_about_it = self.is_subject or ((self.in_front or says_what_it_does(text)) and not is_of_another)
        who = 1.4 * self.is_subject - 3.0 * is_of_another
        where = 1.4 * self.opens + 0.7 * self.in_front - 0.6 * is_for_reference(source) - is_on_an_option(source)
        depth = 0.2 * len(headings(source.title)) + 0.3 * source.location.count("/")
        self.worth = clarity(text) + who + where - depth - 1.5 * self.leans - 1.4 * (not self.is_prose) - 2.2

    def is_on(self, topic: Topic, wholly: bool) -> bool:
        """A passing mention is too little. Unless `wholly`, a part of the topic's words may do."""
        own, is_headed = topic.terms, self._is_headed_by(topic)
        if self._answers_on_price(topic):
            return True
        if not self._has_the_spelling(topic) or ("price" in topic.synonyms and not self._is_where_prices_are()):
            return False
        if topic.may_scatter and not (wholly or self.in_fact_sheet or self._is_near(topic)):
            return False
        if own <= self.held:
            is_early = self.is_about_it and not own.isdisjoint(terms(self.text[:90]))
            is_stressed = is_early and (self.in_front or not topic.in_a_list.search(self.text))
            return own <= self.above or self.in_fact_sheet or is_headed or is_stressed
        # "Versions" is a part of "version history".
        partly = frozenset() < self.section <= own or (own <= self.held | self.above and bool(own & self.held))
        partly = partly or (self.in_fact_sheet and topic.last_term in self.held)
        return (is_headed and (self.opens or self.place < 3)) or (partly and not wholly)

    def mentions(self, topic: Topic) -> bool:
        """In what a front page offers or, for a name of several words, in any sentence with no caveat."""
        if not self._has_the_spelling(topic):
            return False
        if self.is_prose and topic.is_worded_in(self.text) and clarity(self.text) >= 0:
            return True
        if not self.in_front:
            return False
        is_an_offer = self.is_subject or (self.is_about_it and (says_what_it_does(self.text[:40]) or not self.is_prose))
        return is_an_offer and (topic.is_named_in(self.text) if topic.may_scatter else topic.terms <= self.held)

    def score(self, topic: Topic) -> float:
        own, words = topic.terms, terms(self.text)
        is_early = own <= set(terms(self.text[: 80 * len(self.text) // width(self.text)]))
        said = 0.5 * len(own & self.held) / len(own) + 0.9 * is_early + 0.4 * (min(map(words.count, own)) > 1)
        headed = 0.9 * (own == self.section) + 0.5 * self._is_headed_by(topic) + 1.5 * (own <= self.above)
        # "Installation › Packages › Windows" is only one case of installation. "Speed: …" is mainly on speed.
        path = [*headings(self.source.title), *filter(None, [self.label])]
        below = next((at for at, heading in enumerate(path[::-1]) if own <= set(terms(heading))), 0)
        aside = 0.4 * below + 1.4 * (bool(self.label) and self.is_prose and not own <= self.above)
        return self.worth + said + headed - aside + 3 * self._answers_on_price(topic)

    def _is_near(self, topic: Topic) -> bool:
        """Scattered words, or a heading with only the first one, are mostly on something else."""
        is_a_pair = len(topic.terms) == 2
        if not topic.core <= self.held | self.above:
            is_its_kind = is_a_pair and self.section == topic.core & {topic.last_term}
            return bool(self.section) and (is_its_kind or self.section <= topic.synonyms)
        if topic.core <= self.section and len(self.section) <= 2 * len(topic.core):
            return True
        is_half_headed = is_a_pair and topic.core == topic.terms and not topic.terms.isdisjoint(self.above)
        return is_half_headed or any(map(topic.is_named_in, (self.text, *headings(self.source.title))))

    def _has_the_spelling(self, topic: Topic) -> bool:
        return all(each.search(f"{self.source.title} {self.text}") for each in topic.as_spelt)

    def _is_headed_by(self, topic: Topic) -> bool:
        is_most_of_it = topic.terms <= self.section and len(self.section) <= 2 * len(topic.terms)
        return is_most_of_it or frozenset() < self.section <= topic.synonyms

    def _is_where_prices_are(self) -> bool:
        """Deep in a manual, a cost is most often one of time, or what some other service charges."""
        is_headed = not _OVER_PRICES.isdisjoint([*self.above, *terms(self.source.location)])
        return is_headed or self.in_front or self.in_fact_sheet or not self.source.title

    def _answers_on_price(self, topic: Topic) -> bool:
        return self.states_its_price and "price" in topic.synonyms


class Statements(list[Statement]):
    """A large manual has too many to read them all for each topic."""

    def __init__(self, statements: Iterable[Statement]) -> None:
        super().__init__(statements)
        self._places = defaultdict[str, list[int]](list)
        for at, each in enumerate(self):
            for term in {*each.held, *each.above, *each.section, *["price"] * each.states_its_price}:
                self._places[term].append(at)

    def rarest(self, words: Iterable[str]) -> list[str]:
        """One of them. To find the statements that have them all, it is enough to look that up."""
        return sorted(words, key=lambda word: len(self._places.get(word, ())))[:1]

    def with_any(self, words: Iterable[str]) -> list[Statement]:
        """In their text or their headings."""
        return [self[at] for at in sorted({at for word in words for at in self._places.get(word, ())})]
