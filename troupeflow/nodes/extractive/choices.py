"""In "Should we use Acme or Zeta?", only the documents can tell that two products are compared, and not two options."""

import re
from collections.abc import Collection
from pathlib import PurePath

from troupeflow.nodes.extractive.goal_parts import Part, goal_parts
from troupeflow.tools.documents.terms import content_of, name_pattern

AFTER_A_FILES_NAME = r"(?:[ _-]?(?:v?\d[\d.]*|docs?|manual|guide|main|master|\w{0,2}手册)){0,2}(?:\.[a-z]+)*"
_OF_CHOOSING = re.compile(
    r"(?i)\b(?:choos\w+|choice|pick|decid\w+|better|best|worse|(?:dis)?advantages?|strengths|weaknesses|recommend\w*"
    r"|pros|cons|compar\w+|different|stack up|should (?:we|I) (?:use|buy|adopt|go with)(?=.*\bor\b|,)|than)\b"
    r"|选[择型]?(?!项)|好(?:用|(?=在|\b))|更?适?合适?(?!并)|优[缺劣]点?|优势|推荐|相?比(?![例如率])|还是"
)
_BESIDE_THE_NAMES = re.compile(
    r"(?i)\b(?:one|help|us|between|over|against|vs|versus|overall|make|give)\b|[用该应在有和与跟更]|技术|给出|建议"
)


def asked_parts(goal: str, paths: Collection[PurePath]) -> list[Part]:
    """`goal_parts`, with a comparison for a request to choose among things that each have a file or a folder."""
    parts = goal_parts(goal)
    if any(part.compared for part in parts):
        return parts
    return list({each.text: each for part in parts for each in _as_a_comparison(part, paths)}.values())


def _as_a_comparison(part: Part, paths: Collection[PurePath]) -> list[Part]:
    for level in range(2):
        files = {path.parts[level] for path in paths if len(path.parts) > level}
        names = {re.sub(rf"(?i)(?<=..){AFTER_A_FILES_NAME}$", "", file) for file in files}
        patterns = (name_pattern(name).pattern for name in sorted(names, key=len, reverse=True) if len(name) > 1)
        named = re.compile("|".join([*patterns, "(?!)"]), re.IGNORECASE)
        things = {found.casefold(): found for found in named.findall(part.text)}
        rest = named.sub(" ", part.text)
        asks_more = bool(content_of(_BESIDE_THE_NAMES.sub(" ", _OF_CHOOSING.sub(" ", rest))))
        if len(things) > 1 and (_OF_CHOOSING.search(rest) or not asks_more):
            return [*(Part(text=thing, compared=True) for thing in things.values()), *[part] * asks_more]
    return [part]
