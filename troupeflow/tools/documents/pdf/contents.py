"""Takes a table of contents or an index out of a PDF. It has the words of every question, and no answer."""

import re

from troupeflow.tools.documents.pdf.lines import Line, letters_of

_A_PAGE = re.compile(r"(?<=[\s.·…])(\d{1,4})(?:[,–] ?\d{1,4}){0,30}$")
_DOTS = re.compile(r"(?:[.·] ?){4}|……")
_NUMBERING = re.compile(r"^\w?[\d.]* ")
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
    if len(sample) < 4 or not _point_to_their_words(sample, own, texts):
        return page
    listed = [at for at, line in enumerate(page) if at in entries or _DOTS.search(line.text)]
    between = range(listed[0], listed[-1] + 1)
    gone = between if 2 * len(listed) > len(between) else set(listed)
    return [line for at, line in enumerate(page) if at not in gone]


def _point_to_their_words(entries: list[tuple[str, int]], own: int, texts: list[str]) -> bool:
    labels, numbers = zip(*entries, strict=True)

    def hits(pages: tuple[int, ...], offset: int) -> int:
        places = zip(labels, (page + offset for page in pages), strict=True)
        return sum(at != own and 0 <= at < len(texts) and words in texts[at] for words, at in places)

    best, offset = max((hits(numbers, offset), offset) for offset in range(-1, _FRONT_PAGES))
    # A table's labels may be on any page. Then one another's numbers do as well as their own.
    half = len(numbers) // 2
    return best >= 0.6 * len(entries) and hits(numbers[half:] + numbers[:half], offset) <= best / 2
