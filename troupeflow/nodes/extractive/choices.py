"""In "Should we use Acme or Zeta?", only the documents can tell that two products are compared, and not two options."""

import re
from collections.abc import Collection
from pathlib import PurePath

from troupeflow.nodes.extractive.goal_parts import Part, goal_parts
from troupeflow.tools.documents.terms import content_of, name_pattern

AFTER_A_FILES_NAME = r"(?:[ _-]?(?:v?\d[\d.]*|docs?|manual|guide|main|master|\w{0,2}手册)){0,2}(?:\.[a-z]+)*"
# In these patterns, \0 stands for a name.
_SIDE_BY_SIDE = re.compile(
    r"(?i)\0(?:\W*(?:\b(?:and|or|vs|versus)\b|[和与跟或比、]|相比|相对于?)| or with|\W*好?\W*还是[用选]?"
    r"|[^\0]{0,30}\b(?:than|over|against|different from|compared? (?:to|with)))\W*\0"
)
_OF_CHOOSING = re.compile(
    r"(?i)\b(?:(?<!\0 )(?:choos\w+|pick|decid\w+|recommend\w*|compar\w+)|choice|better|best(?! way| practi)|worse|pros"
    r"|cons|(?:dis)?advantages?|strengths|weaknesses|different(?= from)|compared?(?= to| with)|stack up|than(?= \0)"
    r"|should (?:we|I) (?:use|buy|adopt|go with)(?=.*\bor\b|,))\b"
    r"|选型|选择?(?=[哪呢\W]|$)|好(?:用|(?=在|\b))|更?适?合适?(?!并)|优[缺劣]点?|优势|推荐|相?比(?![例如率])|还是"
)
_BESIDE_THE_NAMES = re.compile(
    r"(?i)\b(?:one|help|us|between|over|against|vs|versus|overall|make|give)\b|[用该应在有和与跟更]|技术|给出|建议"
)
# All that "What is Acme?" and the like have beside the name.
_OF_PRESENTING = re.compile(
    r"(?i)\b(?:what(?:['’]s| is| are| does| can)?|(?:main |key |core )?features|(?:used )?for|do|does|offer|have|and|of"
    r"|give me|an?|the(?= \w* ?features)|overview|introduction(?: to)?)\b|['’]s\b"
    r"|是?[做干]?(?:什么|啥)[是的]?|能|的?(?:简介|介绍|概述)|(?:都?有|哪些|的|主要|核心)|功能|特[点性]|[和与]"
)
_THE_DOCUMENTS = re.compile(r"(?i)(?:summari[sz]e )?(?:the|these|this) (?:doc(?:ument\w*|s)|manuals?)\W*|这些?文档")
_JOINS = re.compile(r"[\s_.-]+")


def asked_parts(goal: str, paths: Collection[PurePath]) -> list[Part]:
    """`goal_parts`, with a comparison for a request to choose among, or present, things with a file or folder each."""
    parts = goal_parts(goal)
    if len(parts) == 1 and _THE_DOCUMENTS.fullmatch(parts[0].text):
        tops = sorted({it.parts[0] for it in paths})
        front = [PurePath(it).stem for it in tops if re.match(r"(?i)(?:readme|index)\.", it)][:1]
        names = front or [it for it in tops if _has_a_manual(it, paths)]
        return [Part(text=name, compared=True) for name in names] or parts
    if any(part.compared for part in parts):
        return parts
    return list({each.text: each for part in parts for each in _as_a_comparison(part, paths)}.values())


def _as_a_comparison(part: Part, paths: Collection[PurePath]) -> list[Part]:
    # If it names a top folder, the names inside that are pages of its manual.
    names = (top := _names_in(part.text, paths, 0)) or _names_in(part.text, paths, 1)
    patterns = (name_pattern(name).pattern for name in sorted(names, key=len, reverse=True))
    named = re.compile("|".join([*patterns, "(?!)"]), re.IGNORECASE)
    things = {found.casefold(): found for found in named.findall(part.text)}
    rest = named.sub("\0", part.text)
    are_rivals = len(things) > 1 and _SIDE_BY_SIDE.search(rest)
    are_products = top and all(_has_a_manual(name, paths) for name in top)
    if are_products and (are_rivals or len(things) == 1) and not re.search(r"\w", _OF_PRESENTING.sub("", rest)):
        return [Part(text=thing, compared=True) for thing in things.values()]
    asks_more = bool(content_of(_BESIDE_THE_NAMES.sub(" ", _OF_CHOOSING.sub(" ", rest).replace("\0", " "))))
    if are_rivals and (_OF_CHOOSING.search(rest) or not asks_more):
        return [*(Part(text=thing, compared=True) for thing in things.values()), *[part] * asks_more]
    return [part]


def _has_a_manual(name: str, paths: Collection[PurePath]) -> bool:
    """A folder with a front page. `pricing.md` and `refunds/policy.md` are on topics, which a table would not suit."""
    named = name_pattern(name)
    front = re.compile(rf"(?i)readme|_?index\.|docs?$|{named.pattern}")
    return any(len(it.parts) > 1 and named.match(it.parts[0]) and front.match(it.parts[1]) for it in paths)


def _names_in(text: str, paths: Collection[PurePath], level: int) -> set[str]:
    """Those of the files and folders at that level. A word in small letters, as "logging", needs a folder."""
    names, letters = set(), _JOINS.sub("", text).casefold()
    for file, is_a_folder in {(it.parts[level], len(it.parts) > level + 1) for it in paths if len(it.parts) > level}:
        # The ending may belong to the name, as in MkDocs.
        spellings = (re.sub(rf"(?i)(?<=..){before}{AFTER_A_FILES_NAME}$", "", file) for before in ("", r"(?![a-z])"))
        # A pattern for each of thousands of files would take seconds.
        for name in (it for it in spellings if len(it) > 1 and _JOINS.sub("", it).casefold() in letters):
            names |= {name for it in name_pattern(name).findall(text) if is_a_folder or not re.fullmatch("[a-z]+", it)}
    return names
