"""Finds what a thing's own documents state about it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from troupeflow.state.sources import Source
from troupeflow.tools.documents.headings import headings, is_on_the_project
from troupeflow.tools.documents.prose import is_entry, is_statement, list_sentences, quotable
from troupeflow.tools.documents.statement import Statement
from troupeflow.tools.documents.terms import name_pattern


class Manual:
    """The passages under a thing's name or, if there are none, those that speak of several things."""

    def __init__(self, thing: str, things: Sequence[str], sources: Sequence[Source]) -> None:
        self.thing, self.name = thing, name_pattern(thing)
        self._patterns = {name: name_pattern(name) for name in {thing, *things}}
        self._add_on = re.compile(rf"(?i){self.name.pattern}-[a-z]")  # As in "acme-sync copies …".
        owned = [(source, *self._owners(source)) for source in sources]
        top = min((level for _, level, owner in owned if owner == {thing}), default=None)
        # In `acme/plugins/zeta.md`, it is Acme that speaks. A site's pages have their name at any level.
        own = [it for it, level, owner in owned if owner == {thing} and (level == top or "://" in it.location)]
        # A name that is also a common word, as Teams is, needs a document of its own.
        as_a_word = re.compile(rf" {re.escape(thing.lower())}\b(?![./-]\w)")
        may_share = not own and (thing == thing.lower() or not any(as_a_word.search(it.text) for it in sources))
        shared = [source for source, _, owner in owned if may_share and not owner and self._is_on_it(source)]
        versus = [it for it in sources if "://" in it.location and len(self._named(it.title)) > 1]  # A last resort.
        self.passages = list(filter(self._is_on_it, own))
        found = self._statements(self.passages or shared or versus)
        self.statements = [it for it in found if self.passages or it.source not in versus or self.name.match(it.text)]

    def _named(self, text: str) -> set[str]:
        whole = {name: pattern for name, pattern in self._patterns.items() if pattern.search(text)}
        # "Acme Pro" holds "Acme", and is not about it.
        return {name for name in whole if not any(len(it) > len(name) and whole[name].search(it) for it in whole)}

    def _owners(self, source: Source) -> tuple[int, set[str]]:
        levels = [*source.location.split("/"), *headings(source.title)]
        sole = ((at, found) for at, found in enumerate(map(self._named, levels)) if len(found) == 1)
        return next(sole, (0, set()))

    def _is_on_it(self, source: Source) -> bool:
        return not is_on_the_project(source) and not any(map(self._add_on.match, headings(source.title)[1:]))

    def _statements(self, sources: list[Source]) -> list[Statement]:
        found = [each for part in sections(sources) for it in part for each in self._stated(it, 10 * (it != part[0]))]
        # A manual may be there in several copies. It may also open many sections with one sentence, changed by a word.
        found = list({(headings(each.source.title)[-1], each.text): each for each in reversed(found)}.values())[::-1]
        endings = Counter(text[-40:] for text in {each.text for each in found})
        return [each for each in found if endings[each.text[-40:]] < 3]

    def _stated(self, source: Source, start: int) -> Iterator[Statement]:
        subject = owner = {self.thing} if self.passages else set()
        # Another product's manual may name it in passing, and say nothing of it.
        is_elsewhere = "/" in source.location and "://" not in source.location
        for place, (text, starts_a_paragraph) in enumerate(quotable(source.text), start):
            here = self._named(text)
            speaks_of = self._named(text[: len(self.thing) + 12]) if is_elsewhere else here
            subject = owner or speaks_of or (set() if starts_a_paragraph else subject)
            starts_with_a_name = self.name.match(text) or re.match(r"[a-z][\w-]* ?是一", text)
            starts_well = not text[0].islower() or (starts_with_a_name and not re.match(r"\w+\.\w", text, re.ASCII))
            is_whole = starts_well and (is_statement(text) or is_entry(text, source)) and not self._add_on.match(text)
            if subject == {self.thing} and (self.thing in here or not here) and is_whole:
                yield Statement(text, source, place, self.name)
        for text in list_sentences(source.text) if owner else ():
            if self._named(text) <= owner:
                yield Statement(text, source, -2, self.name, is_list=True)


def sections(sources: Sequence[Source]) -> list[list[Source]]:
    return [list(section) for _, section in groupby(sources, key=lambda each: (each.location, each.title))]
