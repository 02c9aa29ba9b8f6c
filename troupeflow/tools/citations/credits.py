"""Finds the words and links that only say where a claim comes from."""

import re

from troupeflow.tools.citations.references import SLOT

_SOURCE = r"(?i:sources?|refs?|references?|(?:数据|资料)?来源|出处|参见)"
_LEAD = rf"[*_]{{0,2}}{_SOURCE}[*_]{{0,2}}[:：][*_ ]{{0,3}}"
_AND = r"[ ,;，；、]{0,3}(?:and[ ]|和)?"
_SLOTS = rf"{SLOT}\\?(?:{_AND}{SLOT}\\?)*+"
_NAMED_SLOTS = rf"(?:{_LEAD})?{_SLOTS}"
_IN_AN_ASIDE = r"(?:[^()（）⸢]|\(http[^()\s]{1,300}\)){0,100}"
CREDIT = (
    rf"(?:[(（\[]{_SLOTS}[)）\]]|[*_]{{1,2}}{_NAMED_SLOTS}[*_]{{1,2}}|{_NAMED_SLOTS}"
    rf"|[*_]{{0,2}}(?:[(（\[]{_SOURCE}|[(（](?:[Ss]ee|详?见|(?=\[|http))){_IN_AN_ASIDE}{_SLOTS}"
    r"[^()（）\]]{0,80}[)）\]](?:[*_]+(?!\w))?)"
)

_LINK = (
    rf"""(?:\[[^\[\]\n]{{0,300}}\]\([^\s⸢]{{1,2000}}(?:[ ]"[^"\n]{{0,300}}"\))?|<?http[^\s⸢]{{1,2000}})[ ]{_SLOTS}"""
)
_LINKS = (
    rf"[*_]{{0,2}}(?P<lead>{_LEAD})?(?P<links>{_LINK}(?:{_AND}{_LINK}){{0,20}}+)[*_]{{0,2}}"
    rf"(?P<stop>[.。])?(?:[ ]?{_SLOTS})?\s*"
)
_NEXT_LINKS = re.compile(_LINKS)
_LAST_LINKS = re.compile(rf"""(?<=[.!?。！？"”’」])[ ]?{_LINKS}\Z""")
_OPENS_A_SENTENCE = re.compile(
    r"(?:It|Its|The|They|Their|There|This|That|These|An?|Both|Each|In|On|For|With|By|But|If|However|Meanwhile)\b"
    r"|<br|它|该|其中|此外|另外|相比|不过|然而|[两二]者"
)
_GOES_ON = re.compile(r"[的是则也还在为和与有说称中上每]|提[供到]|支持|显示|指出|表[明示]|[^A-Z\u3400-\u9fff]")
_NAMES_A_PAGE = re.compile(r"(?:[ ][a-z]+|\.[a-z]{2,}|(?i:source|pricing|docs|documentation))\]\(|^<?http")
_A_SENTENCE_AS_A_LABEL = re.compile(r"\[[^\]]*(?:\d| (?:is|are|has|have|costs?) )")
_AN_EDITION = re.compile(r"(?:Pro|Plus|Free|Team|Business|Enterprise|Cloud|Premium|Lite)\b")
_ONLY_CITATIONS = re.compile(rf"(?:[\W_]*(?:sources?|来源))?(?:[^\w⸢]|{SLOT})*", re.I)
# Models often cite a whole row once, at the end of its remarks.
_HEADS_REMARKS = re.compile(r"(?i)notes?|remarks?|comments?|description|details|说明|备注|描述|含义")
_HEADS_SOURCES = re.compile(
    rf"(?:{_SOURCE}|citations?|(?:信息|引用|参考)来源|参考(?:资料|文献)?|引用)(?:\(s\)| links?| urls?|链接)?", re.I
)


def ends_in_links(text: str) -> bool:
    """Whether links follow its last full stop, which shows that its writer puts them after their claims."""
    return bool(_LAST_LINKS.search(text))


def after_links(text: str, start: int, *, links_follow_claims: bool) -> int:
    """Where the next sentence starts. Links at `start` credit the one before, unless they may be the next's subject."""
    found = _NEXT_LINKS.match(text, start)
    if not found:
        return start
    end = found.end()
    if found["lead"]:
        is_a_credit = True
    elif _A_SENTENCE_AS_A_LABEL.match(found["links"]):
        is_a_credit = False
    elif found["stop"] or end == len(text) or _OPENS_A_SENTENCE.match(text, end):
        is_a_credit = True
    else:  # "[Acme pricing](…) Bolt costs …" and "[Acme](…) Pro costs …" look alike.
        is_a_page = text[end].isupper() and bool(_NAMES_A_PAGE.search(found["links"]))
        is_a_credit = (links_follow_claims or is_a_page) and not any(
            it.match(text, end) for it in (_GOES_ON, _AN_EDITION)
        )
    return end if is_a_credit else start


def without_credits(sentence: str) -> str:
    return re.sub(CREDIT, " ", _LAST_LINKS.sub("", sentence))


def gives_sources(cell: str, column: str) -> bool:
    """Whether a cell's citations are for its whole row."""
    return bool(_ONLY_CITATIONS.fullmatch(cell) or _HEADS_SOURCES.fullmatch(column) or _HEADS_REMARKS.fullmatch(column))
