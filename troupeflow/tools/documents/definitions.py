"""Finds the sentence that answers "What is a snapshot?" or "Is Acme free?". By their words alone, many would do."""

import re
from typing import NamedTuple

from troupeflow.state.sources import Source
from troupeflow.tools.documents.headings import headings, is_a_change_log, is_on_an_option, is_on_the_project
from troupeflow.tools.documents.passages import text_lines
from troupeflow.tools.documents.sentences import sentences
from troupeflow.tools.documents.terms import content_of, keywords, name_pattern, terms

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
# Of the product itself, since a manual also gives the licences of its parts.
_OPEN = r"(?:X|this (?:project|software|package)) is .{,50}(?:licen[cs]e|open.source)|开源协议|开放源|是.{,20}开源"
# A newcomer's questions, with X for the product. Each has the heading of its answer, and the words of a sentence on it.
_FIRST_QUESTIONS = {
    r"(?:how (?:do I|can I|to) )?(?:get(?:ting)? started with|use) X|X ?(?:怎么|如何)(?:入门|上手|使?用)|如何使用 ?X": (
        r"getting started|quick ?start|tutorials?$|^usage$|hello,? world|快速(?:入门|开始|上手)",
        "(?!)",
    ),
    r"is X open.source|X ?是?开源的?吗": (r"^licen[cs]e$|^许可证?$|^is .* open.source", _OPEN),
    r"is X free(?: to use)?|X ?是?免费的?吗": (
        r"^(?:licen[cs]e|pric(?:es?|ing)|许可证?|价格|定价)$|^is .* free\b",
        rf"{_OPEN}|\bfree (?:plan|tier|trial|of charge)|免费|X (?:is|costs)\b[^,.]{{,50}}(?:(?<!-)\bfree|\$\d)",
    ),
    r"what are (?:the |X['’]s )(?:limitations|drawbacks)(?: of X)?|X ?(?:有什么|有哪些|的)(?:缺点|局限性?)": (
        r"limitations|^limits$|known (?:issues|problems)|caveats|drawbacks|weaknesses|^cons$|缺点|局限|不足|限制$",
        r"(?<!without )\b(?:limitation|drawback|downside|disadvantage|weakness)|(?:缺点|局限(?!于)).{6}",
    ),
}


class Term(NamedTuple):
    words: list[str]
    """With those of the product, as in "What is a pack in Acme?", since another's packs are no answer."""
    defined: re.Pattern[str]
    """The term, and the words that follow it in a definition."""
    heading: str = ""
    """For a newcomer's question, the heading of its answer."""

    def definition_in(self, source: Source) -> str:
        """The first sentence of `source` that says what it is, if there is one."""
        if is_on_the_project(source) or is_a_change_log(source.location, source.title) or is_on_an_option(source):
            return ""
        if not {*self.words} <= {*terms(f"{source.location} {source.title} {source.text}")}:
            return ""
        every = [sentence for line in text_lines(source.text) for sentence in sentences(line)]
        if not self.heading:
            return next(filter(self._defines, every), "")
        said = next(filter(self.defined.search, every), every[0] if every and self.heads(source.title) else "")
        # A step of a tutorial may name hooks in passing, and not tell how to use them.
        page, *below = headings(source.title)
        telling = said if not below or "readme" in source.location.lower() or self.defined.search(said) else ""
        return said if {*self.words} <= {*terms(f"{source.location.partition('/')[0]} {page} {telling}")} else ""

    def heads(self, title: str) -> bool:
        """Deeper in a page, "Usage" is that of one part."""
        return bool(self.heading) and any(re.search(self.heading, it, re.I) for it in headings(title)[:2])

    def _defines(self, sentence: str) -> bool:
        return any(_BEFORE_THE_TERM.fullmatch(sentence[: it.start()]) for it in self.defined.finditer(sentence))


def states_the_answer(source: Source, question: str) -> bool:
    return bool((term := term_asked_for(question)) and term.definition_in(source))


def term_asked_for(question: str) -> Term | None:
    for wording, (heading, said) in _FIRST_QUESTIONS.items():
        found = re.fullmatch(wording.replace("X", r"([\w.+-]+?)"), question.strip(" ?？.。"), re.IGNORECASE)
        if found and (words := keywords(name := content_of("".join(found.groups(""))))):
            return Term(words, re.compile(said.replace("X", re.escape(name)), re.IGNORECASE), heading)
    asked = next(filter(None, (it.fullmatch(question.strip(" ?？.。")) for it in _QUESTIONS)), None)
    if not (asked and (words := keywords(f"{asked['term']} {asked['place'] or ''}"))):
        return None
    singular = name_pattern(re.sub("(?<=...)s$", "", asked["term"])).pattern.removesuffix("(?![a-z])")
    # "What is the price?" asks for a figure, and "Price is a worry" is no answer.
    if asked.groupdict().get("the") and asked["term"].islower():
        singular = rf"(?:(?<=\bthe )|(?<=\ba )|(?<=\ban )){singular}"
    return Term(words, re.compile(rf"{singular}s?[\"”]?{AN_ASIDE}{_AFTER_THE_TERM}", re.IGNORECASE))
