"""Follows HTML's lists of definitions. An option is a heading, or its "Default: 5" would pass for the next one's."""

import re
from dataclasses import replace

from troupeflow.tools.documents.blocks import Block

_AN_OPTION = re.compile(r"--?[A-Za-z][\w.-]*|[A-Za-z][\w.]*_\w+|[a-z][a-z\d]*(?= ?\(|$)")
_A_SIGNATURE = re.compile(r"(?:(?:class|exception|property|\w*method|static|async|coroutine) )+([\w.]+)(?=[(:\[¶]|$)")
_A_CLASS = re.compile(r"(?:\w+\.)*[A-Z][A-Za-z\d]*")
_DEEPEST = 4


class OptionLists:
    def __init__(self) -> None:
        self._options: list[str] = []  # For each open list. A term that is no option is empty.
        self._last = ""

    def start(self, tag: str) -> None:
        if tag == "dl":
            self._options = [*self._options[-_DEEPEST:], ""]
        elif tag == "dt" and self._last != "dt" and self._options:  # Terms that follow each other share a definition.
            self._options[-1] = ""
        elif re.fullmatch(r"h\d", tag):
            self._options = [""] * len(self._options)
        self._last = tag if tag in ("dl", "dt", "dd") else self._last

    def end(self, tag: str) -> None:
        if tag == "dl":
            self._options, self._last = self._options[:-1], "dd"

    def under_its_option(self, block: Block) -> Block:
        is_a_term = self._last == "dt" and " — " not in block.text  # Not a line of a table of contents.
        found = is_a_term and (_A_SIGNATURE.match(block.text) or _AN_OPTION.match(block.text))
        if found and self._options[-1:] == [""]:
            self._options[-1] = found[found.lastindex or 0]
        options = [*filter(None, self._options)]
        # With its name over them all, the short members of a class would outrank what is said of the class itself.
        options[:-1] = [it for it in options[:-1] if not _A_CLASS.fullmatch(it)]
        return replace(block, headings=(*options, *block.headings)) if options else block
