"""The labels of text that a document hides, and what is left of a passage without that text."""

import re

HIDDEN, HIDDEN_ROW = "(hidden)", "(hidden row)"
# Before a colon, a label belongs to a column's name.
_LABELLED = re.compile(
    r"(?m)^.*\(hidden row\)(?!:).*|(?:^|(?<=; ))[^;\n]* \(hidden\)(?=;|$)|\(hidden: (?:[^()\n]|\([^()\n]*\))*\)"
)


def visible_text(title: str, text: str) -> str:
    """What someone who opens the document sees of a passage. A label in its title holds for all of it."""
    if HIDDEN in title:
        return ""
    return _LABELLED.sub(" ", text) if "(hidden" in text else text
