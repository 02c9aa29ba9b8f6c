"""Reads a model's correction of a report, which must be the whole report and nothing else."""

import re
from collections.abc import Iterable, Iterator

from troupeflow.state.errors import OutputError
from troupeflow.tools.citations.markdown import address
from troupeflow.tools.citations.references import without_references
from troupeflow.tools.citations.report import Claim, Mark, Report
from troupeflow.tools.documents.terms import keywords, terms

_LEAST_KEPT = 0.7
_AN_ID = re.compile(r"S[0-9a-f]{6}")
_NOT_FOUND = re.compile(r"(?i)\b(?:no|not|nothing|none|unknown)\b|n['’]t|没有|未|无法|不详")
_LEFT_OUT = re.compile(r"(?i)unchanged|omitted|the same|as before|不变|省略|同上|同原文|未[作做]?[修改]")
_A_LEAD = re.compile(
    r"(?i)[^\n#|\[]{0,120}(?:(?:corrected|revised|updated|fixed) (?:\w+ )?(?:report|version)"
    r"|(?:[修更]正|修[改订])[后过]的.{0,4}(?:报告|版本))[^\n\[]{0,120}\n\s*(?:---+\s+)?"
)
_NOTES_ON_CHANGES = re.compile(
    r"(?im)(?:^---+\s+)?^[#*_>(（ ]*(?:(?:notes?|注)[*:： ]+)?(?P<words>"
    r"(?:(?:summary of |key )?(?:changes|corrections)(?: made)?|(?:[修更]正|修[改订])(?:说明|内容|之处))"
    r"(?=[* ]*(?:[:：]|$))"
    r"|I(?: have|['’]ve)? (?:corrected|changed|removed|fixed|updated)|let me know|我?已(?:[修更]正|修改)"
    r"|(?:the |all )?(?:rest|remaining|other)\b.{0,40}unchanged|其[余他].{0,10}不变)"
)
_FENCED = re.compile(r"(?s)```+(?:markdown|md)?\n(.*)\n```+")


def whole_report(draft: str, report: Report, claims: list[Claim], said: str) -> str:
    """`claims` are those of the draft that had no fault."""
    reply = _without_chatter(draft, said)
    sound = "".join(f"{written(report, claim, by_address=True)} " for claim in claims)
    # One claim may have to go with the fault that it rests on.
    may_go = int(len(_LEFT_OUT.findall(said)) <= len(_LEFT_OUT.findall(draft)))
    words, held = set(keywords(without_references(sound))), set(terms(reply))
    if (
        len(reply) < _LEAST_KEPT * len(sound)
        or len(words & held) < _LEAST_KEPT * len(words)
        or _lost(_not_resting_on_faults(report, claims), reply) > may_go
    ):
        raise OutputError("it is only a part of the report")
    is_about_it = not _AN_ID.search(draft) and held.intersection(keywords(draft))
    if not (words or is_about_it or _AN_ID.search(reply) or _NOT_FOUND.search(reply)):
        raise OutputError("it is not the report")
    if _AN_ID.search(sound) and not _AN_ID.search(reply):
        raise OutputError("it has lost the report's citations")
    return reply


def _without_chatter(draft: str, reply: str) -> str:
    """Models announce their correction, wrap it, and list their changes after it. What the draft has too is its own."""
    reply = reply.split("<report>", 1)[-1].rsplit("</report>", 1)[0].strip()
    if (lead := _A_LEAD.match(reply)) and lead[0].partition("\n")[0] not in draft:
        reply = reply[lead.end() :]
    notes = (it.start() for it in _NOTES_ON_CHANGES.finditer(reply) if it.start() and it["words"] not in draft)
    # What cites a source is a part of the report, however it starts.
    reply = reply[: next((at for at in notes if not re.search(rf"{_AN_ID.pattern}|://", reply[at:])), None)].strip()
    fenced = None if draft.startswith("```") else _FENCED.fullmatch(reply)
    return fenced[1].strip() if fenced else reply


def _not_resting_on_faults(report: Report, sound: list[Claim]) -> Iterator[Claim]:
    """What cites nothing, and goes on from a fault in its paragraph, may well go with it."""
    is_after_a_fault = False
    for piece in report.body:
        if isinstance(piece, str):
            is_after_a_fault &= "\n" not in piece
        elif piece not in sound:
            is_after_a_fault = True
        elif piece.numbers or not is_after_a_fault:
            yield piece


def _lost(claims: Iterable[Claim], reply: str) -> int:
    """How many of the claims no line of the reply has half the words of."""
    lines = [set(terms(line)) for line in re.split(r"\n(?![a-z])", reply)]
    said = [set(keywords(without_references(claim.text))) for claim in claims if claim.may_state_a_fact]
    return sum(all(2 * len(words & line) < len(words) for line in lines) for words in said)


def written(report: Report, claim: Claim, *, by_address: bool = False) -> str:
    """The claim as its writer would have it: with ids, and without the marks that are made anew for each report.

    With `by_address`, a page that was cited by its address still is, since an id stands for only one of its passages.
    """

    text = ""
    for part in claim.parts:
        if isinstance(part, str):
            text += part
        elif isinstance(part, Mark):
            text += f"[{part.about}]" if part.kind == "unknown_source" and "://" not in part.about else ""
        elif not (by_address and part.number in report.pages):
            text += f"[{report.passages[part.number - 1].id}]"
        elif re.search(r"://\S+ $", text):
            text = text.rstrip()
        else:
            text += f"[{part.number}]({address(report.passages[part.number - 1].location)})"
    return text.rstrip()
