"""Picks the sentences of the sources that best answer a question."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePosixPath

from pydantic import BaseModel

from troupeflow.nodes.extractive.aspects import with_synonyms
from troupeflow.state.sources import Source
from troupeflow.tools.documents.sentences import sentences
from troupeflow.tools.documents.terms import has_name, is_chinese, keywords, terms, units, width, without_filler

_FOOTNOTE = re.compile(r"\[(?:\d+|citation needed)\]")
_ASKS_FOR_A_NUMBER = re.compile(
    r"(?i)\bhow (?:many|much|long|old)\b|\bwhen\b|\bwhat (?:year|percent)|多少|多久|几|时候|何时|哪一?年"
)
_NUMBER = re.compile(
    r"(?i)\d|\b(?:two|three|four|five|six|seven|eight|nine|ten|hundred|thousand)\b|[两二三四五六七八九十百千万]"
)
# A sentence far behind the best is more likely noise than a second answer.
_SHARE_OF_THE_BEST = 0.45


class Quote(BaseModel, frozen=True):
    text: str
    source: str
    """The source's id."""


def quotable(source: Source) -> list[str]:
    """Its sentences, without footnote marks, which would pass for the report's own."""
    return [sentence for sentence in sentences(_FOOTNOTE.sub("", source.text)) if re.search(r"\w", sentence)]


def heading(source: Source) -> str:
    return f"{source.title} {source.location.rpartition('.')[0]}"


def best_quotes(question: str, sources: Sequence[Source], room: int, most: int = 6) -> list[Quote]:
    """Up to `most` sentences, of `room` width in all, the best first. `sources` are in the search's order."""
    scored = sorted(_scored(question, sources), key=lambda each: -each[0])
    if not scored:
        return []
    # If the question names the best sentence's document, what is said of another product is no answer.
    subject = set(keywords(question)).intersection(terms(PurePosixPath(scored[0][2].location).stem))
    quotes: dict[str, Quote] = {}
    for score, sentence, source in scored:
        if len(quotes) == most or score < scored[0][0] * _SHARE_OF_THE_BEST:
            break
        if subject and subject.isdisjoint(terms(f"{heading(source)} {source.text}")):
            continue
        text = sentence if quotes else clipped(sentence, question, room)
        if text not in quotes and width(text) <= room:
            quotes[text] = Quote(text=text, source=source.id)
            room -= width(text)
    return list(quotes.values())


def mentions(source: Source, thing: str) -> bool:
    return has_name(f"{heading(source)} {source.text}", thing)


def is_close(question: str, source: Source) -> bool:
    """Whether `source` holds two of the question's words, and 40% of them. A Chinese character is half a word."""
    words = {unit: 1 if unit.isascii() or len(unit) > 1 else 0.5 for unit in units(without_filler(question))}
    held = sum(words[unit] for unit in words.keys() & units(f"{heading(source)} {source.text}"))
    return held >= max(min(2, sum(words.values())), 0.4 * sum(words.values()))


def absent_names(question: str, sources: Sequence[Source]) -> list[str]:
    """The question's names of which no source has a trace, so that no quote can be about them."""
    present = {term for source in sources for term in terms(f"{heading(source)} {source.text}")}
    words = without_filler(question).split()
    # Chinese has no capitals, but it puts the subject first.
    names = [
        word
        for at, word in enumerate(words)
        if (word != word.lower() and not question.startswith(word + " ")) or (at == 0 and is_chinese(word))
    ]
    return [name for name in dict.fromkeys(names) if present.isdisjoint(keywords(with_synonyms(name)))]


def clipped(sentence: str, question: str, room: int) -> str:
    """`sentence`, or if that is wider than `room` the stretch of it with most of the question's keywords."""
    if width(sentence) <= room:
        return sentence
    pieces = re.findall(r"[!-~]{1,80}\s*|.", sentence)
    wanted = set(keywords(question))
    stretches = []
    for start in range(0, len(pieces), 3):
        end, size = start, 2 * width("…")
        while end < len(pieces) and (size := size + width(pieces[end])) <= room:
            end += 1
        stretches.append(
            ("…" if start else "") + "".join(pieces[start:end]).strip() + ("…" if end < len(pieces) else "")
        )
        if end == len(pieces):
            break
    return max(stretches, key=lambda stretch: len(wanted.intersection(terms(stretch))))


def _scored(question: str, sources: Sequence[Source]) -> list[tuple[float, str, Source]]:
    wanted = set(terms(without_filler(question)))
    synonyms = set(keywords(with_synonyms(question))) - wanted
    by_source = [[(each, set(terms(each))) for each in quotable(source)] for source in sources]
    counts = Counter(term for found in by_source for _, held in found for term in held)
    total = sum(map(len, by_source))

    def weight(held: set[str]) -> float:
        # Rare terms tell more. The order is fixed so that equal sums are equal in every process.
        rarity = [math.log(1 + total / (counts[term] + 1)) for term in sorted(held & wanted)]
        return sum(rarity) + (math.log(1 + total) / 2 if held & synonyms else 0)

    wants_a_number = bool(_ASKS_FOR_A_NUMBER.search(question))
    scored = []
    for rank, (source, found) in enumerate(zip(sources, by_source, strict=True)):
        # A sentence leans on its headings, and on the one before it, for what "it" and "he" mean.
        above = set(terms(heading(source)))
        passage = above.union(*(held for _, held in found))
        before: set[str] = set()
        for sentence, held in found:
            score = weight(held) + 0.5 * weight(above - held) + 0.3 * weight(before - held - above) + weight(passage)
            if wants_a_number and _NUMBER.search(sentence):
                score *= 1.25
            scored.append((score / (1 + 0.1 * rank), sentence, source))
            before = held
    return scored
