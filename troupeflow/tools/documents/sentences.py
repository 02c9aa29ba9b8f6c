"""Where sentences end, in English and Chinese."""

import re
from collections.abc import Iterator

from troupeflow.tools.documents.terms import UNSPACED, width

_END = re.compile(
    r"""[。！？]+[”’」』）)]*|[.!?]+["'”’)\]]*(?= +["'“‘(\[]?[^\Wa-z])|\n"""
    # A program's name may start a sentence in lower case. Abbreviations are seldom this long.
    r"|(?<=[a-z]{5})(?<!approx)\.(?= [a-z])"
)
_ABBREVIATION = re.compile(r"(?:\b(?:[A-Za-z]|Mrs?|Ms|Dr|Prof|St|Jr|Sr|No|Inc|Ltd|Co|Gen|Rev|Mt|Fig|vs|ca|al)|^\d+)\.$")
_ENDS_A_LINE = re.compile(r"""(?<!\be\.g|\bi\.e)[.!?:。！？：]["'”’」』）)]*$""")
_STARTS_AN_ITEM = re.compile(r"[-*•·]\s|\d+[.)、]\D")
_LABEL = re.compile(r"[^:：,，]{1,24}(?:: |：)")
_UNSPACED_SEAM = re.compile(f"[{UNSPACED}，、；]{{2}}")
# Editors and page layouts wrap no narrower than this, so a shorter line was ended on purpose.
_WRAPPED_WIDTH = 50


def sentences(text: str) -> Iterator[str]:
    start = 0
    for end in _END.finditer(text):
        if _ABBREVIATION.search(text[max(start, end.end() - 8) : end.end()].lstrip()) and end[0] == ".":
            continue
        if sentence := text[start : end.end()].strip():
            yield sentence
        start = end.end()
    if rest := text[start:].strip():
        yield rest


def unwrap(text: str, *, flowing: bool = False) -> str:
    """`text` without the line breaks that only a margin caused. In a `flowing` paragraph, short lines run on too."""
    parts: list[str] = []
    previous = ""
    for line in filter(None, (" ".join(line.split()) for line in text.splitlines())):
        if previous:
            parts.append(_seam(previous, line, flowing))
        parts.append(line)
        previous = line
    return "".join(parts)


def _seam(previous: str, line: str, flowing: bool) -> str:
    runs_on = width(previous) >= _WRAPPED_WIDTH or line[0].islower() or (flowing and not _LABEL.match(line))
    is_an_item = _STARTS_AN_ITEM.match(line) and previous.count("(") <= previous.count(")")  # Not "(see page\n8)."
    explains = flowing and previous.endswith(":") and line[0].islower() and not _LABEL.match(line)
    if not runs_on or (_ENDS_A_LINE.search(previous[-8:]) and not explains) or is_an_item:
        return "\n"
    return "" if _UNSPACED_SEAM.fullmatch(previous[-1] + line[0]) else " "
