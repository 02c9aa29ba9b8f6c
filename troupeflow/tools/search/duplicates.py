"""Tells a passage that adds nothing to those before it, as copies of a file and versions of a manual are full of."""

import re
from collections import defaultdict
from itertools import pairwise
from pathlib import PurePosixPath

from troupeflow.state.sources import Source
from troupeflow.tools.documents.terms import units

_ALIKE = 0.75
_TELLING_LENGTH = 20
# What only says which copy it is. Any other version or date may be the very fact that is looked for.
_EDITION = re.compile(
    r"""(?imx)(?:^|(?<=[.。(（])\ ?) (?:(?:last|document)\ |最[后近]|文档)?
    (?:v|version|rev|revision|revised|updated|modified|版本|更新|修[订改]) (?:\ on|于|日期|时间)?
    [ .:：]*\d[\d./-]* (?=[.。)）]|$)"""
)
_FIGURE_OR_DENIAL = re.compile(r"(?i)\d+|\b(?:not?|never|cannot)\b|n['’]t|[不无未没]")


class Duplicates:
    def __init__(self) -> None:
        self._seen: defaultdict[object, list[tuple[str, set[tuple[str, str]]]]] = defaultdict(list)

    def is_new(self, source: Source, owner: str = "") -> bool:
        """Passages with other figures or denials say other things, and so do the same words of another `owner`."""
        text = _EDITION.sub("", source.text)
        words = units(text)
        # "It is free" says what its heading makes it say.
        subject = "" if len(words) >= _TELLING_LENGTH else source.title or PurePosixPath(source.location).stem
        pairs = set(pairwise(["", *words, ""]))
        like_it = self._seen[subject, *_FIGURE_OR_DENIAL.findall(text.lower())]
        for other_owner, other in like_it:
            if owner in ("", other_owner) and len(pairs & other) >= _ALIKE * len(pairs | other):
                return False
        like_it.append((owner, pairs))
        return True
