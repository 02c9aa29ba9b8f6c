"""The labels of text that a document hides, and what is left of a passage without that text."""

import re

from troupeflow.state.sources import Source

HIDDEN, HIDDEN_ROW = "(hidden)", "(hidden row)"
# In other formats, such words are the author's own.
_CAN_HIDE = re.compile(r"(?i)://|\.(?:html?|docx|xlsx|pptx)$")
# Before a colon, a label belongs to a column's name.
_LABELLED = re.compile(
    r"(?m)^.*\(hidden row\)(?!:).*|(?:^|(?<=; ))[^;\n]* \(hidden\)(?=;|$)|\(hidden: (?:[^()\n]|\([^()\n]*\))*\)"
)


def visible_text(passage: Source) -> str:
    """What someone who opens the document sees of it. A label in its title holds for all of it."""
    if not _CAN_HIDE.search(passage.location):
        return passage.text
    if any(heading.endswith(HIDDEN) for heading in passage.title.split(" › ")):
        return ""
    return _LABELLED.sub(" ", passage.text) if "(hidden" in passage.text else passage.text
