"""Finds what a thing's own documents state about it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from troupeflow.state.sources import Source
from troupeflow.tools.documents.headings import headings, is_on_the_project
from troupeflow.tools.documents.prose import is_entry, is_statement, list_sentences, quotable
from troupeflow.tools.documents.statement import Statement
from troupeflow.tools.documents.terms import name_pattern


def statements(thing: str, things: Sequence[str], sources: Sequence[Source]) -> list[Statement]:
    """From the documents under its name or, if there are none, from those that speak of several things."""
    patterns = {name: name_pattern(name) for name in {thing, *things}}
    add_on = re.compile(rf"(?i){patterns[thing].pattern}-[a-z]")  # As in "acme-sync copies …".

    def named(text: str) -> set[str]:
        whole = {name for name, pattern in patterns.items() if pattern.search(text)}
        # "Acme Pro" holds "Acme", and is not about it.
        return {name for name in whole if not any(len(it) > len(name) and patterns[name].search(it) for it in whole)}

    def owners(source: Source) -> tuple[int, set[str]]:
        levels = [*source.location.split("/"), *headings(source.title)]
        sole = ((at, found) for at, found in enumerate(map(named, levels)) if len(found) == 1)
        return next(sole, (0, set()))

    def stated(source: Source, owner: set[str], start: int) -> Iterator[Statement]:
        # Another product's manual may name it in passing, and say nothing of it.
        subject, is_elsewhere = owner, "/" in source.location and "://" not in source.location
        for place, (text, starts_a_paragraph) in enumerate(quotable(source.text), start):
            here = named(text)
            speaks_of = named(text[: len(thing) + 12]) if is_elsewhere else here
            subject = owner or speaks_of or (set() if starts_a_paragraph else subject)
            starts_well = not text[0].islower() or (patterns[thing].match(text) and not re.match(r"\w+\.\w", text))
            is_whole = starts_well and (is_statement(text) or is_entry(text, source))
            if subject == {thing} and (thing in here or not here) and is_whole and not add_on.match(text):
                yield Statement(text, source, place, patterns[thing])
        for text in list_sentences(source.text) if owner else ():
            if named(text) <= owner:
                yield Statement(text, source, -2, patterns[thing], is_list=True)

    owned = [(source, *owners(source)) for source in sources]
    top = min((level for _, level, owner in owned if owner == {thing}), default=None)
    # In `acme/plugins/zeta.md`, it is Acme that speaks. A site's pages have their name at any level.
    own = [(it, owner) for it, level, owner in owned if owner == {thing} and (level == top or "://" in it.location)]
    # A name that is also a common word, as Teams is, needs a document of its own.
    as_a_word = re.compile(rf" {re.escape(thing.lower())}\b(?![./-]\w)")
    if not own and (thing == thing.lower() or not any(as_a_word.search(source.text) for source in sources)):
        own = [(source, owner) for source, _, owner in owned if not owner]
    found: list[Statement] = []
    for at, (source, owner) in enumerate(own):
        goes_on = at and (own[at - 1][0].location, own[at - 1][0].title) == (source.location, source.title)
        if not is_on_the_project(source) and not any(map(add_on.match, headings(source.title)[1:])):
            found += stated(source, owner, 10 if goes_on else 0)
    # A manual may be there in several copies. It may also open many sections with one sentence, changed by a word.
    found = list({(headings(each.source.title)[-1], each.text): each for each in reversed(found)}.values())[::-1]
    endings = Counter(text[-40:] for text in {each.text for each in found})
    return [each for each in found if endings[each.text[-40:]] < 3]
