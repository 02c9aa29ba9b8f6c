"""Finds the sentence that answers "What is a snapshot?". By its words alone, any that has the term would do."""

import re
from typing import NamedTuple

from troupeflow.state.sources import Source
from troupeflow.tools.documents.headings import is_a_change_log, is_on_an_option, is_on_the_project
from troupeflow.tools.documents.passages import text_lines
from troupeflow.tools.documents.sentences import sentences
from troupeflow.tools.documents.terms import keywords, name_pattern, terms

AN_ASIDE = r"(?: ?[(（'“].*?[)）'”]|, [^,]+,)?"
_A_WORD = r"[\w.+#/-]+"
_QUESTIONS = [
    re.compile(text, re.IGNORECASE)
    for text in (
        rf"what(?: is|['’]s| are) (?:an? |(?P<the>the ))?(?P<term>{_A_WORD}(?: {_A_WORD}){{0,2}}?)"
        rf"(?: (?:used )?for)?(?: in (?P<place>(?!\d){_A_WORD}))?",
        r"(?:(?P<place>.{1,20})[中里]的? ?)?什么[是叫] ?(?P<term>[^的，]{2,20})",
        r"(?:(?P<place>.{1,20})[中里]的 ?)?(?P<term>[^的，]{2,20}?) ?是(?:什么(?:意思)?|啥|[做干]什么的)",
    )
]
_BEFORE_THE_TERM = re.compile(r"(?i)(?:- )?(?:In [\w -]{1,20}, |所谓)?(?:an? |the )?[\"“]?")
_AFTER_THE_TERM = (
    r"(?: (?:is|are) (?:\w+ly )?(?:an?|the|one)\b(?!.{,12} trademark)| (?:refers? to|stands? for|represents?|means)\b"
    r"| ?[：:]? ?(?:是(?![否在])|是?指(?![定向]))|: an? .{10})"
)


class Term(NamedTuple):
    words: list[str]
    """With those of the product, as in "What is a pack in Acme?", since another's packs are no answer."""
    defined: re.Pattern[str]
    """The term, and the words that follow it in a definition."""

    def definition_in(self, source: Source) -> str:
        """The first sentence of `source` that says what it is, if there is one."""
        if is_on_the_project(source) or is_a_change_log(source.location, source.title) or is_on_an_option(source):
            return ""
        if not {*self.words} <= {*terms(f"{source.location} {source.title} {source.text}")}:
            return ""
        every = (sentence for line in text_lines(source.text) for sentence in sentences(line))
        return next(filter(self._defines, every), "")

    def _defines(self, sentence: str) -> bool:
        return any(_BEFORE_THE_TERM.fullmatch(sentence[: it.start()]) for it in self.defined.finditer(sentence))


def term_asked_for(question: str) -> Term | None:
    asked = next(filter(None, (it.fullmatch(question.strip(" ?？.。")) for it in _QUESTIONS)), None)
    if not (asked and (words := keywords(f"{asked['term']} {asked['place'] or ''}"))):
        return None
    singular = name_pattern(re.sub("(?<=...)s$", "", asked["term"])).pattern.removesuffix("(?![a-z])")
    # "What is the price?" asks for a figure, and "Price is a worry" is no answer.
    if asked.groupdict().get("the") and asked["term"].islower():
        singular = rf"(?:(?<=\bthe )|(?<=\ba )|(?<=\ban )){singular}"
    return Term(words, re.compile(rf"{singular}s?[\"”]?{AN_ASIDE}{_AFTER_THE_TERM}", re.IGNORECASE))
