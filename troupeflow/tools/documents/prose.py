"""Finds the sentences of a passage that can be quoted."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate

from troupeflow.state.sources import Source
from troupeflow.tools.documents.headings import is_a_feature
from troupeflow.tools.documents.passages import is_item, is_row, text_lines
from troupeflow.tools.documents.questions import is_a_question, is_a_reply, replies_to
from troupeflow.tools.documents.sentences import sentences
from troupeflow.tools.documents.terms import is_chinese, width

# A footnote's mark would pass for one of the report's own.
_MARKS = re.compile(r"^(?: *- )?(?:\d{1,3}(?:、|\. )|\[[xX]\] )?| ?\[(?:\^?\d+|citation needed)\]")
_A_FOOTNOTE = re.compile(r"\*+ |[†‡]")
_DENIES_A_LIST = re.compile(
    r"(?i)(?=.*(?:\b(?:not|cannot|non-\w+|missing|lacks?|unsupported|planned|removed)\b|n['’]t|不支持|[尚暂][未不]|[计规]划))"
    r".{1,100}[:：]"
)
_ENDS_A_STATEMENT = re.compile(r"(?:(?<!\.)(?<!e\.g)(?<!i\.e)(?<!\beg|\bie)\.|[!。！；]|[\u3400-\u9fff];)[\"'”’)）]?$")
_NOT_PROSE = re.compile(r"^[$#>|(（“\".~]|^(?:Yes|No)[,.!]|://|\w@\w|[{}=`]|::|\w\(\)|-{3}|\s\|\s")
_POINTS_ELSEWHERE = re.compile(
    r"(?i)\b(?:(?:below|above)(?! [$€£]?\d)|following|as follows|here)\b"
    r"|\b(?:th(?:is|e next) (?:sections?|page|guide|chapter|example))\b"
    r"|\b(?:welcome to|(?:the|our|its|s) (?:\w+ ){0,2}documentation|(?:this|full) document(?:ation)?|tutorial|guide)\b"
    r"|(?:^|[,(;] ?|\b(?:please|and) )(?:see|refer to|read|check out|visit|have a look)\b"
    r"|\bfor (?:more|further) (?:info|det)|\b(?:described|documented|explained) (?:at|in)\b"
    r"|^(?:section|chapter|table|figure|example) [\d.]+ (?:also )?(?:describe|show|illustrate|list|explain)s\b"
    r"|^examples?: \S+/|^(?:new|added|changed) in (?:version |v)?\d[\d.]*$"
    r"|\byou can (?:find|read|learn)\b|扫码|二维码|交流群|感谢|点此"
    r"|如[下上图]|[上下][图述]|(?<!上)下文|上文|图中|参[考见阅]|详见|本[章节文]|欢迎|综上|在此|下面"
    # After a number, as in 20 人以下, it means "or fewer".
    r"|(?<!\d)(?<!\d.)(?<!\d..)(?<!\d...)以下"
)
_ONLY_POINTS = re.compile(
    r"(?:See|Read|Refer to) (?:above|below|.*\bfor (?:more|further|details))\b|[!-~]+$"
    r"|.{0,4}参[见考](?: ?第 ?[\d.]+ ?[节章](?: ?“[^”]*”)?)?\W*$"
)
_LEANS = re.compile(
    r"(?:It|Its|They|This|That|These|Those|Such|However|But|And|Or|So|Then|Now|Also|Otherwise|Thus|Therefore|Instead|Rather"
    r"|Alternatively|Finally|Next|Again|Both|For (?:example|instance)|In (?:this|that|addition|other)|On the other)\b"
    r"|(?:\w+,|With|Without) it\b|(?:\w+ ){1,5}them\b"
    r"|.*\b(?:this(?! (?:project|library|package|tool|framework|software))|these|those)\b"
    r"|[它此该这其但而则即也]|因此|所以|同时|另外|然后|否则|例如|比如"
)
_A_PAIR = re.compile(r"[^:;.。]{2,40}: [$€£¥￥]?\d[^:;]{,30}")  # A row of two cells.
_A_STAMP = re.compile(
    r"(?i)(?:since|date|copyright|(?:last )?(?:added|changed|modified|updated)(?: in)?)(?: version)?:"
)
_A_PRONOUN = re.compile(r"(?:It|Its|They|This|These)\b|它")
_STARTS_MIDWAY = re.compile(r"[a-z,，]|以?及|或|和|并|但|而")
_GOES_ON = re.compile(r"```|but\b|但|(?:[a-z, ]{1,12}|[\u3400-\u9fff]{1,3})[:：]?\n```")
_LONGEST_LIST = 520
_BETWEEN_ITEMS = re.compile(r"[:;] |[：；]")
_STOPS = ".,;。，；"
_AN_EXCEPTION = re.compile(
    r"\b(?:not|cannot|might|may|if|unless|refuses?)\b|n['’]t\b|\b(?:in|since|of) (?:version|v?\d+\.\d)|并不|不能"
)
_SIGNS = [
    (re.compile(r"\bcan\b|可以"), 0.8),
    (re.compile(r"、.*、|, [^,]{1,25},? (?:and|or) |; .*; |；.*；"), 0.4),  # It lists particulars.
    (re.compile(r"(?i)[a-z]_[a-z]|[a-z]\.[a-z]\w|\w\[|\w/\w+/"), -0.7),  # It names code.
    (re.compile(r" --?\w"), -1.2),  # It names an option of a command.
    (_AN_EXCEPTION, -1.0),
]
_SAYS_WHAT_IT_DOES = re.compile(
    r"\b(?:supports?|supported|provides?|offers?|uses|allows?|lets|includes?|comes with|built.in|[Bb]y default)\b"
    r"|\bautomatic|\b(?:is|are) \w+ed (?:with|using)\b|支持|提供|采用|内置|默认|自动"
)
_STARTS_WITH_WHAT_IT_DOES = re.compile(r"(?:Supports|Provides|Built.in) |(?:.*，)?(?:支持|提供|内置|允许)..")
_INSTRUCTS = re.compile(
    r"(?:If|When|Once|After|Before|Note|NOTE|Please|Make|Let|Do|Due|Get|Create|Follow|Run|Use|Set|Add|While|Ah|Say|Suppose|Optional)\b"
    r"|.*(?:\b(?:I|[Ww]e|must|should|need to|is now)\b|请(?!求))|如果|若|确[认保]|.*点击"
)


def quotable(passage: str) -> Iterator[tuple[str, bool]]:
    """Each sentence and table row outside code, and whether it starts a paragraph.

    An item starts with the words that lead to its list, if those deny it. A table's footnote may be on any cell.
    """
    lines, denial = text_lines(passage), ""
    has_footnotes = any(is_row(line) or line.startswith("** ") for line in lines)
    for line in (line for line in lines if not (has_footnotes and _A_FOOTNOTE.match(line))):
        found = [line] if is_row(line) and len(line) < 400 else [*sentences(_MARKS.sub("", line))]
        if not is_item(line):
            denial = found[-1] if found and _DENIES_A_LIST.fullmatch(found[-1]) else ""
        elif denial and found:
            found[0] = denial + " " * denial.endswith(":") + found[0]
        yield from ((sentence, not at) for at, sentence in enumerate(found) if re.search(r"\w", sentence))


def with_what_they_need(passage: str) -> Iterator[tuple[str, str]]:
    """Each quotable sentence, and the words without which it would seem to be about something else.

    "It …" needs the sentences back to its subject, and an answer its question. If each item of a list has a line such
    as "Cost: $5", that needs its item, and is left out if the passage starts after the item.
    """
    found = list(quotable(passage))
    listed = (line for line in text_lines(passage) if is_item(line) and not line.startswith(" "))
    items = {text for line in listed for text, starts_a_line in quotable(line) if starts_a_line}
    pairs = {text: label(text) for text, starts in found if starts and text not in items and _A_PAIR.fullmatch(text)}

    def alternates(name: str) -> bool:
        order = "".join("-" if text in items else ":" * (pairs.get(text) == name) for text, _ in found)
        return bool(re.fullmatch("-?:(?:-:)+-?", order))

    of_items = set(filter(alternates, set(pairs.values())))
    answered = list(_questions_and_answers(passage))
    before = last = item = ""
    for text, starts_a_line in found:
        item = text if text in items else item
        if starts_a_line:
            lead = before if any(line.endswith(last) and text in below for line, below in answered) else ""
        else:
            lead = before if is_a_question(last) or is_a_reply(text) or _A_PRONOUN.match(text) else ""
        if pairs.get(text) not in of_items:
            yield text, lead
        elif item:
            yield text, item
        before, last = joined(lead, text), text


def _questions_and_answers(passage: str) -> Iterator[tuple[str, str]]:
    """Each line that ends in a question, with the next if that answers it. Nothing answers a list of questions."""
    lines = passage.split("\n")
    for above, line, below in zip(["", *lines], lines, lines[1:], strict=False):
        is_listed = is_item(line) and is_item(above) and is_a_question(above)
        is_another = is_a_question(below) or is_item(below) or is_row(line)
        if is_a_question(line) and not is_listed and (not is_another or is_a_reply(below.lstrip(" -"))):
            yield line, below


def joined(lead: str, sentence: str) -> str:
    return lead + " " * (not lead.endswith("。")) + sentence if lead else sentence


def starts_with(text: str, lead: str) -> bool:
    """With whole words, so that "Port: 8080" does not start with "Port: 80"."""
    return joined(text, "").startswith(joined(lead, ""))


def list_sentences(passage: str) -> Iterator[str]:
    """Each sentence that a list completes, such as "Acme supports: tapes; disks.", on one line."""
    # An item's second paragraph ends the lines that are found, but not the list.
    for lead, lines, indent, goes_on in re.findall(
        r"(?m)^(?! *- )(.*[:：])(\n( *)- .*(?:\n\3 *- .*){2,})$(?=(\n.*[.)。）]\n\3- )?)",
        "\n".join(text_lines(passage)),
    ):
        nested = (re.split(r"\n +- ", item) for item in lines.split(f"\n{indent}- ")[1:])
        lead, items = [*sentences(lead)][-1], [with_details(*each).rstrip(_STOPS) for each in nested]
        joint, stop = ("；", "。") if lead[-1] == "：" else ("; ", ".")
        # Of a long list of what it supports, the start is worth quoting.
        fits = sum(size < _LONGEST_LIST for size in accumulate(width(each) + 2 for each in [lead, *items])) - 1
        shown = [*items[:fits], "…"] if 2 < fits < len(items) and says_what_it_does(lead) else items
        rest = ["…"] if goes_on and shown == items else []
        text = f"{lead}{joint[1:]}{joint.join([*shown, *rest])}{stop}"
        # "The following" points to the list, which is now here.
        is_whole = is_statement(re.sub(r"following|as follows|如下|以下", "", text)) and (
            shown != items or fits == len(items)
        )
        is_flat = all(len([*sentences(item)]) == 1 and not item.endswith((":", "：")) for item in shown)
        if is_whole and is_flat and not instructs(lead):
            yield text.replace(f"…{stop}", "…")


def in_its_list(sentence: str, lists: Sequence[str]) -> str:
    """The one of `list_sentences` that it leads to or is an item of, or else itself."""
    for whole in lists:
        lead, *items = _BETWEEN_ITEMS.split(whole.rstrip(_STOPS))
        item = sentence.removeprefix(lead).lstrip(":： ").rstrip(_STOPS)
        if (not item and sentence.endswith((":", "："))) or item in items:
            return whole
    return sentence


def only_points(sentence: str, lead: str) -> bool:
    """Whether it leaves the answer to other text, as "See below" and a question do. A bare "Yes." to one does not."""
    return bool(_ONLY_POINTS.match(sentence) or is_a_question(sentence)) and not replies_to(lead, sentence)


def with_its_code(sentence: str, passage: str) -> str:
    """A sentence such as "To start it, run:" with its code, if that is one short line and surely all of its own."""
    _, *after = passage.split(f"{sentence}\n")
    found = re.match(r"(`{3,})\n *(.{1,160})\n\1(?:\n|\Z)", after[0]) if len(after) == 1 else None
    if not found or sentence[-1] in ".!。！" or _GOES_ON.match(after[0], found.end()):
        return sentence
    # In "`ls -a` lists all files, and `ls -d` …", the code after the words is not what they describe.
    return sentence if _STARTS_MIDWAY.match(sentence) and sentence[-1] not in ":：" else joined(sentence, found[2])


def with_details(item: str, *details: str) -> str:
    """An item and those under it, on one line. Side by side, they would pass for its equals."""
    if not details:
        return item
    start, joint, end = ("（", "；", "）") if is_chinese(item) else (" (", "; ", ")")
    return f"{item.rstrip(_STOPS + ':：')}{start}{joint.join(each.rstrip(_STOPS) for each in details)}{end}"


@lru_cache(maxsize=100)
def is_statement(sentence: str) -> bool:
    """Whether it is prose that ends as a statement does, and says something away from its page."""
    balanced = len(re.findall("[(（]", sentence)) == len(re.findall("[)）]", sentence))
    unfit = is_row(sentence) or _NOT_PROSE.search(sentence) or _POINTS_ELSEWHERE.search(sentence)
    return balanced and not unfit and bool(_ENDS_A_STATEMENT.search(sentence))


def is_phrase(line: str) -> bool:
    """Whether it is prose that says something away from its page, with or without a full stop."""
    return bool(line) and not (_NOT_PROSE.search(line) or _POINTS_ELSEWHERE.search(line) or line[-1] in ":：?？,，…")


def is_entry(line: str, source: Source) -> bool:
    """Whether it states something with no full stop: a table's row, or a list's item that says what a product has."""
    if not is_phrase(line):
        return False
    if is_row(line) or _is_a_lone_pair(line, source.text):
        return True
    is_listed = f"- {line}" in map(str.lstrip, source.text.split("\n"))
    return is_listed and (is_a_feature(line, source) or bool(_STARTS_WITH_WHAT_IT_DOES.match(line)))


def _is_a_lone_pair(line: str, passage: str) -> bool:
    """Of several lines such as "Cost: $5", none speaks for the whole product."""
    if not _A_PAIR.fullmatch(line) or _A_STAMP.match(line):
        return False
    start = line.partition(":")[0] + ":"
    return [each for each in passage.split("\n") if each.startswith(start)] == [line]


def label(line: str) -> str:
    """What a row is about, or the words before the colon in "Failover: …"."""
    found = re.match(r"[^:]*: ([^;]{2,24});" if is_row(line) else r"([^:：,，]{2,24})(?:: |：)", line)
    return found[1] if found else ""


def says_what_it_does(sentence: str) -> bool:
    return bool(_SAYS_WHAT_IT_DOES.search(sentence))


def leans_on_another(sentence: str, *, opens_a_section: bool) -> bool:
    """Whether it needs the text next to it to be understood. Straight after a heading, "it" is the product."""
    return bool(_LEANS.match(sentence)) and not (
        opens_a_section and re.match(r"It (?!is \w+ (?:to|that)\b)|Its|它", sentence)
    )


def clarity(sentence: str) -> float:
    """What its wording adds to its worth. Most of all, it gains by saying what something does."""
    signs = sum(weight for pattern, weight in _SIGNS if pattern.search(sentence))
    return 1.3 * says_what_it_does(sentence) + signs - 1.5 * instructs(sentence) - 0.5 * (width(sentence) < 40)


def instructs(sentence: str) -> bool:
    return bool(_INSTRUCTS.match(sentence))
