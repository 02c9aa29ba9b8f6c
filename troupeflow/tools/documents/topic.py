"""A topic of a comparison, and the words by which a sentence is known to be on it."""

import re

from troupeflow.tools.documents.synonyms import other_names, synonyms
from troupeflow.tools.documents.terms import content_of, has_name, keywords, terms

# The C of "C extensions" too. An operator is no operation, nor a limitation a limit, nor an exception "except".
_SPELT_ONE_WAY = re.compile(r"\b([B-HJ-Z]|[A-Z][a-z]+[A-Z][A-Za-z]*?|[A-Za-z]+ator|[Ee]xception|[Ll]imitation)s?\b")
# "Deployment options" is the topic "Deployment". "Error correction" is not the topic "Error".
_GENERAL_WORDS = """ability algorithm approach architecture available built capability data default design engine
feature format functionality handling history level limit management mechanism method model option overview plan process
rule setting strategy structure support system term tier tool type usage"""
_GENERAL = frozenset(terms(_GENERAL_WORDS))
_TWO_CHINESE_WORDS = re.compile("[\u3400-\u9fff]{4}")
_BETWEEN = 2  # The most other words within a topic's name.


class Topic:
    def __init__(self, name: str) -> None:
        self.name, words = name, keywords(name)
        self.terms, self.last_term, self.synonyms = frozenset(words), words[-1], synonyms(name)
        self.core = self.terms - _GENERAL or self.terms
        # Chinese terms overlap, so they are found only side by side anyway.
        self.may_scatter = len(words) > 1 and name.isascii()
        self._in_two_words = _a_little_apart(name[:2], name[2:]) if _TWO_CHINESE_WORDS.fullmatch(name) else None
        # Stems would find "Windows" in "window size", "HTTP/2" in "HTTP 103", and "PyPy" in "PyPI".
        versions = re.findall(r"([A-Za-z]+)(?:[/-]?| (?=\d\b))(\d[\d.]*)", name)
        self.as_spelt = [re.compile(rf"(?i){word}[ /-]?v?{re.escape(number)}(?!\d)") for word, number in versions]
        self.as_spelt += [re.compile(r"Windows|\bon windows")] * ("Windows" in name)
        self.as_spelt += [re.compile(rf"(?i)(?<![a-z]){it}s?(?![a-z])") for it in _SPELT_ONE_WAY.findall(name)]
        self.in_a_list = re.compile(rf"(?i)(?:, |、)(?:and )?{re.escape(name)}(?:[,、]| and )")

    def is_worded_in(self, text: str) -> bool:
        """Whether it has a name of several words as it is. Two Chinese words may be a little apart, or swapped."""
        if self._in_two_words:
            return bool(self._in_two_words.search(text))
        return self.may_scatter and has_name(text, self.name)

    def is_mentioned_in(self, text: str) -> bool:
        has_its_words = self.is_named_in(text) if self.may_scatter else self.terms <= {*terms(text)}
        return (has_its_words or self.is_worded_in(text)) and all(each.search(text) for each in self.as_spelt)

    def is_named_in(self, text: str) -> bool:
        """Whether it has all the words, close together."""
        words, span = terms(content_of(text)), len(self.terms) + _BETWEEN
        return any(self.terms <= {*words[at : at + span]} for at, word in enumerate(words) if word in self.terms)


def _a_little_apart(*words: str) -> re.Pattern[str]:
    one, other = ("|".join([word, *other_names(word)]) for word in words)
    return re.compile(rf"(?:{one})\w{{,4}}(?:{other})|(?:{other})(?:{one})")
