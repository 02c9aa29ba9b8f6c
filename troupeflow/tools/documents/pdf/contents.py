"""Takes a table of contents or an index out of a PDF. It has the words of every question, and no answer."""

import re

from troupeflow.tools.documents.pdf.lines import Line, letters_of
from troupeflow.tools.documents.pdf.prices import A_PRICE

_A_PAGE = re.compile(r"(?<=[\s.·…])(\d{1,4})(?:[,–] ?\d{1,4}){0,30}$")
_DOTS = re.compile(r"(?:[.·] ?){4}|……")
_NUMBERING = re.compile(r"^\w?[\d.]* ")
_A_SENTENCE = re.compile(r"\w[.。]$")
_FRONT_PAGES = 40
_SAMPLE = 12


def without_contents(pages: list[list[Line]]) -> list[list[Line]]:
    texts = [letters_of("".join(line.text for line in page)) for page in pages]
    return [_without_entries(page, at, texts) for at, page in enumerate(pages)]


def _without_entries(page: list[Line], own: int, texts: list[str]) -> list[Line]:
    """A price list has dots and numbers too, but its words are not on the pages with those numbers."""
    found = {at: it for at, line in enumerate(page) if (it := _A_PAGE.search(line.text))}
    entries = {
        at: (words, int(it[1]))
        for at, it in found.items()
        if (page[at].gaps == 1 or _DOTS.search(it.string) or it.string[: it.start()].endswith(", "))
        and len(words := letters_of(_NUMBERING.sub("", it.string[: it.start()]))[:20]) > 1
        and not words.isdecimal()
    }
    sample = list(entries.values())[:: len(entries) // _SAMPLE + 1]
    if len(sample) < 4 or (offset := _offset(sample, own, texts)) is None:
        return page
    listed = {at for at, line in enumerate(page) if at in entries or _DOTS.search(line.text)}
    # The same page may have a price list too.
    sure = [at for at, (words, number) in entries.items() if _is_on(words, number + offset, own, texts)]
    first, last = sure[0], sure[-1]
    while first - 1 in listed:
        first -= 1
    while last + 1 in listed:
        last += 1
    between = set(range(first, last + 1))
    gone = between if 2 * len(listed & between) > len(between) else listed & between
    return [
        it for at, it in enumerate(page) if at not in gone or A_PRICE.search(it.text) or _A_SENTENCE.search(it.text)
    ]


def _is_on(words: str, page: int, own: int, texts: list[str]) -> bool:
    return page != own and 0 <= page < len(texts) and words in texts[page]


def _offset(entries: list[tuple[str, int]], own: int, texts: list[str]) -> int | None:
    """From the entries' numbers to the pages that have their words, if there are such."""
    labels, numbers = zip(*entries, strict=True)

    def hits(pages: tuple[int, ...], offset: int) -> int:
        return sum(_is_on(words, page + offset, own, texts) for words, page in zip(labels, pages, strict=True))

    best, offset = max((hits(numbers, offset), offset) for offset in range(-1, _FRONT_PAGES))
    # A table's labels may be on any page. Then one another's numbers do as well as their own.
    half = len(numbers) // 2
    return offset if best >= 0.6 * len(entries) and hits(numbers[half:] + numbers[:half], offset) <= best / 2 else None
