"""Picks the sentences of the sources that best answer a question."""

import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from pydantic import BaseModel

from troupeflow.state.sources import Source
from troupeflow.tools.documents.definitions import states_the_answer, term_asked_for
from troupeflow.tools.documents.headings import headings, is_on_the_project
from troupeflow.tools.documents.passages import HEADING_SEPARATOR, is_row
from troupeflow.tools.documents.prose import (
    in_its_list,
    joined,
    list_sentences,
    only_points,
    starts_with,
    with_its_code,
    with_what_they_need,
)
from troupeflow.tools.documents.questions import (
    asks_whether,
    feature_in,
    is_a_question,
    kinds_given,
    names_in,
    replies_to,
    without_its_verb,
    words_without,
)
from troupeflow.tools.documents.synonyms import SYNONYMS, other_names, synonyms
from troupeflow.tools.documents.terms import has_name, keywords, name_pattern, terms, units, width, without_filler
from troupeflow.tools.documents.topic import Topic

# A sentence far behind the best is more likely noise than a second answer.
_SHARE_OF_THE_BEST = 0.45
_AN_OPTION = re.compile(r"--?\w.{0,40}|[a-z][a-z\d_.]*|\w+_\w+")
_ITS_TYPE = re.compile(r" \([a-z ]+\)$")
_ENOUGH, _ENOUGH_IN_ONE_WORD = 0.25, 0.45
_THE_SUBJECT, _COMMON = 0.075, 0.2  # The rarities of words that most passages have, and about a quarter.


class Quote(BaseModel, frozen=True):
    text: str
    source: str  # Its id.


def heading(source: Source) -> str:
    return f"{source.title} {source.location.rpartition('.')[0]}"


def in_context(sentence: str, source: Source) -> str:
    """Alone, "Default: 5" or "No, it does not" would seem to be about whatever was asked."""
    *above, last = source.title.split(HEADING_SEPARATOR)
    if above and _AN_OPTION.fullmatch(last) and last not in sentence.lower():
        return f"{last}: {sentence}"
    return f"{last} {sentence}" if replies_to(last, sentence) else sentence


def best_quotes(question: str, sources: Sequence[Source], room: int, most: int = 6) -> list[Quote]:
    """Up to `most` sentences, the best first, and after it as many as `room` allows. `sources` are ranked."""
    question = without_its_verb(question)
    scored, term = _scored(question, sources), term_asked_for(question)
    said = {source: text for source in sources if term and (text := term.definition_in(source))}
    least = max((it[0] for it in scored), default=0) * _SHARE_OF_THE_BEST
    best = sorted((it for it in scored if it[0] >= least), key=lambda each: -each[0])
    if term and term.heading:  # Its section is read in order, and other passages only share a word with it.
        found = (it for it in scored if it[3] in said and (term.heads(it[3].title) or term.defined.search(it[1])))
        best = sorted(found, key=lambda it: (only_points(it[1], it[2]), not term.defined.search(it[1]))) or best
    else:  # What looks like a definition may be only a remark, so it displaces no other answer.
        best = [it for it in scored if it[1] in said.get(it[3], "")][:2] + best
    # If the question names documents, what is said of another product is no answer.
    subject = set(keywords(question)).intersection(terms(" ".join(it.location.rpartition(".")[0] for it in sources)))
    quotes: dict[str, Quote] = {}
    for _, sentence, lead, source in best:
        if len(quotes) == most:
            break
        is_of_another = subject and subject.isdisjoint(terms(f"{heading(source)} {source.text}"))
        is_aside = is_of_another or only_points(sentence, lead or source.title) or sentence.endswith((":", "："))
        text, own = joined(lead, sentence), [each for each, quote in quotes.items() if quote.source == source.id]
        is_new = text not in quotes and not any(starts_with(each, text) for each in own)
        if not quotes or (is_new and not is_aside and width(text) <= room - sum(map(width, quotes))):
            # It takes the place of its lead.
            quotes = {text if it in own and starts_with(lead, it) else it: quote for it, quote in quotes.items()}
            quotes[text] = Quote(text=in_context(text, source), source=source.id)
    return list(quotes.values())


def is_close(question: str, source: Source, rarity: Mapping[str, float], widely: bool, loosely: bool = False) -> bool:
    """Whether `source` holds enough of the question's words. Rare ones count most."""
    if states_the_answer(source, question):
        return True
    held = set(terms(f"{heading(source)} {source.text}"))
    held |= {term for group in SYNONYMS if widely and group & held for term in group}
    asked = re.sub(r"\b[a-z]\b", "", without_filler(question))
    # A Chinese character is half a word, and a pair of them is often no word at all.
    words = {unit: 1 if unit.isascii() or len(unit) > 1 else 0.5 for unit in units(asked)}
    weights = {term: rarity.get(term, 1) * (1 if term in words else 0.3) for term in terms(asked)}
    share = sum(weights[term] for term in sorted(weights.keys() & held)) / (sum(weights.values()) or 1)
    has_two = sum(words[unit] for unit in words.keys() & held if rarity.get(unit, 1) > _THE_SUBJECT) >= 2
    return share > (_ENOUGH if has_two or loosely else _ENOUGH_IN_ONE_WORD)


def reworded(question: str, hits: Sequence[Source], rarity: Mapping[str, float]) -> list[str]:
    """The words that no document has, if the question is on the folder's subject and a hit is on the rest of it.

    In "Does Acme guard against ransomware?", a manual that never says "guard" may still have the answer.
    """
    known = {term for term in keywords(question) if rarity[term] < 1}
    tops = terms(" ".join(hit.location.partition("/")[0] for hit in hits if "/" in hit.location))
    subject = {term for term in known if term in tops or rarity[term] < _THE_SUBJECT}
    rest = {term for term in known - subject if rarity[term] > _COMMON}
    unknown = words_without(question, {term for term in rarity if rarity[term] < 1})
    is_on_it = any(rest & {*terms(hit.title)} or len(rest & {*terms(hit.text)}) > 1 for hit in hits)
    return unknown if subject and is_on_it and len(unknown) <= len(rest) else []


def absent_names(question: str, sources: Sequence[Source]) -> list[str]:
    """The question's names of which no source has a trace, so that no quote can be about them."""
    text = "\n".join(f"{heading(source)} {source.text}" for source in sources)
    present = set(terms(text))
    absent = (name for name in names_in(question) if present.isdisjoint([*keywords(name), *synonyms(name)]))
    return [name for name in absent if not name_pattern(" ".join(name)).search(text)]  # As "nodejs" in "Node.js".


def absent_feature(question: str, sources: Sequence[Source]) -> list[str]:
    """A passage on a "poll rate" and one on a "size limit" do not tell whether Acme supports rate limiting."""
    feature = feature_in(question)
    in_short = re.sub("(?<=..)[的后](?=..)", "", feature)  # 失败后重试 is 失败重试.
    names = [Topic(name) for name in (feature, in_short, *other_names(feature))] if feature else []
    is_there = any(name.is_mentioned_in(f"{heading(it)} {it.text}") for name in names for it in sources)
    return [feature] if feature and not is_there else []


def _scored(question: str, sources: Sequence[Source]) -> list[tuple[float, str, str, Source]]:
    wanted = set(terms(without_filler(question)))
    alike = synonyms(question) - wanted
    by_source = [[(*it, set(terms(it[0]))) for it in with_what_they_need(source.text)] for source in sources]
    counts = Counter(term for found in by_source for *_, held in found for term in held)
    total = sum(map(len, by_source))

    def weight(held: set[str]) -> float:
        # Rare terms tell more. The order is fixed so that equal sums are equal in every process.
        rarity = [math.log(1 + total / (counts[term] + 1)) for term in sorted(held & wanted)]
        return sum(rarity) + (math.log(1 + total) / 2 if held & alike else 0)

    # A passage with no word of Linux cannot tell whether Acme runs on it. A rival's name is not needed.
    tops = " ".join(source.location.partition("/")[0] for source in sources)
    needed = {name for name in names_in(question)[1:] if asks_whether(question) and not has_name(tops, name)}
    scored = []
    for rank, (source, found) in enumerate(zip(sources, by_source, strict=True)):
        # A sentence leans on its headings, and on the one before it, for what "it" and "he" mean.
        above = set(terms(heading(source)))
        passage = above.union(*(held for *_, held in found))
        own, aside = set(keywords(title := headings(source.title)[-1])), 0.5 if is_on_the_project(source) else 1
        aside *= 0.4 if needed and needed.intersection(absent_names(question, [source])) else 1
        before, lists = set[str](), list(list_sentences(source.text))
        for sentence, lead, held in found:
            before = set(terms(lead)) or before
            # An answer need not repeat the words of its question.
            held = held | (before if is_a_question(lead) else own if replies_to(title, lead or sentence) else set())
            score = weight(held) + 0.5 * weight(above - held) + 0.3 * weight(before - held - above) + weight(passage)
            score *= 1.25 ** kinds_given(question, sentence)
            # A section on just what is asked counts more. A row less, as every row has its columns' names.
            score *= (1.5 if len(own) > 1 and own <= wanted else 1) * (0.7 if is_row(sentence) else 1) * aside
            score *= 0.3 if _ITS_TYPE.sub("", sentence) == title else 1  # It only names an option.
            whole = with_its_code(sentence if lead else in_its_list(sentence, lists), source.text)
            score *= 0.6 if only_points(whole, lead or source.title) else 1
            scored.append((score / (1 + 0.1 * rank), whole, lead, source))
            before = set() if is_a_question(sentence) else held  # Only its answer has it as a lead.
    return scored
