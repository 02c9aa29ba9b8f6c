"""What a product's front pages say that it offers, whether or not its rivals speak of the same things.

An item may mean the opposite away from the words above it. So it stands alone only under words that plainly announce
features, and is otherwise quoted with those words or not at all.
"""

import re
from collections.abc import Iterator
from itertools import groupby, pairwise

from troupeflow.nodes.extractive.manual import Manual, sections
from troupeflow.nodes.extractive.quoting import Quote
from troupeflow.state.sources import Source
from troupeflow.tools.documents.headings import headings, is_introduction, presents_the_product
from troupeflow.tools.documents.passages import is_item, is_row, text_lines
from troupeflow.tools.documents.prose import (
    clarity,
    instructs,
    is_phrase,
    is_statement,
    list_sentences,
    quotable,
    with_details,
)
from troupeflow.tools.documents.sentences import sentences
from troupeflow.tools.documents.terms import is_chinese, width

_ROOM, _LINE, _LONGEST = 2400, 50, 400  # In width. Each line takes some room, however short it is.
_FEW = 3
_ANNOUNCES = r"""(?ix)
    (?:(?:here\ are|main|key|core|major|notable|basic|top|some|other|its|the|(?:some|highlights)\ of|NAME(?:['’]s)?)\ )*
        (?:features(?:\ include|\ are|\ of\ NAME)?|feature\ (?:list|overview)|highlights|design\ principles)
    | what\ can\ NAME\ do\?
    | (?:it|NAME)\ (?:has|offers|provides|.*\ with)\ (?:many|the\ following|these)\ (?:features|principles)\b.{0,45}
    | (?:.*，)?(?:NAME\ ?|[本该](?:工具|框架|项目|库))?的?(?:具?[有备]|提供|支持)?(?:[以如]下)?
        (?:主要|核心|产品|功能|项目|模块|框架|技术|亮点)?(?:特[性点色]|亮点|功能)(?:[和与及](?:特[性点]|亮点|优[势点]))?
        (?:列表|介绍|概[览述]|如下|包括|有)?"""
_DENIES = re.compile(
    r"(?i)\b(?:no[nt]?|plan\w*|future|soon|upcoming|road ?map|missing|lacks?|removed?|deprecated|unsupported|disabled"
    r"|limitations?|require\w*|compar\w+|vs)\b|n['’]t|[不未待]|[计规]划|开发中|移除|对比"
)
_QUALIFIES = re.compile(r"(?i)\b(?:following|these|below|will (?:add|support|have|get))\b|[以如]下|即将|将(?:会|支持)")
_OFFERS = re.compile(r"\b(?:supports|provides|offers|allows|includes|comes with|has(?=:| \w+ built))\b|支持|提供|内置")
_CONCLUDES = re.compile(r"^(?:Therefore|Thus|So), |^(?:因此|所以)，?")  # From a sentence that is not quoted.
# A row with ticks, or with more than a name and a description, may compare or give a status.
_NOT_FOR_SURE = re.compile(r"^\[ \]|[❌🚧✗✘⏳]|\b(?:TODO|WIP)\b|: [✓✔✅]|(?:; [^:;]{1,40}: .*){2}")


def features(manual: Manual, used: set[str], chinese: bool) -> list[Quote]:
    """The sentences that end in a list, then its fullest page of features, in order and as far as there is room."""
    front = sections([each for each in manual.passages if presents_the_product(each)])
    by_page = groupby(front, key=lambda section: section[0].location)
    pages = [[quote for section in page for quote in _nested(section, manual)] for _, page in by_page]
    listed = max(pages, key=lambda it: (bool(it) and is_chinese(it[0].text) == chinese, len(it)), default=[])
    offers = [it for it in manual.statements if presents_the_product(it.source) and it.is_subject and it.is_prose]
    offers = [it for it in offers if _OFFERS.search(it.text[:60]) and (it.is_list or not (it.leans or listed[_FEW:]))]
    offers.sort(key=lambda each: (is_chinese(each.text) != chinese, -each.worth - 2 * each.is_list))
    chosen: list[Quote] = []
    for quote in [*(Quote(text=_CONCLUDES.sub("", it.text), source=it.source.id) for it in offers[:_FEW]), *listed]:
        # Another page may have the same sentence, with the name in place of "it". A cell has an item's sentences apart.
        ending = [*sentences(quote.text)][-1][-40:]
        if not any(ending in text for text in used if len(ending) > 20 or text == ending):
            if sum(_LINE + width(each.text) for each in chosen) >= _ROOM:
                return [*chosen, Quote(text="…", source=quote.source)]
            chosen.append(quote)
            used = used | {quote.text}
    return chosen


def _nested(section: list[Source], manual: Manual) -> list[Quote]:
    """An item under another is quoted with that one, or not at all."""
    groups: dict[tuple[Source, str], list[str]] = {}
    outer = ""
    for source, line, text in _listed(section, manual):
        outer = outer if line.startswith(" ") else text
        if outer and text:
            groups.setdefault((source, outer), []).extend([text] * line.startswith(" "))
    quotes = (Quote(text=with_details(item, *inner), source=source.id) for (source, item), inner in groups.items())
    return [quote for quote in quotes if not quote.text.endswith((":", "："))]


def _listed(section: list[Source], manual: Manual) -> Iterator[tuple[Source, str, str]]:
    """Each line, and what to quote of it: an item, or one sentence under each title."""
    announces = re.compile(_ANNOUNCES.replace("NAME", f"(?-x:{manual.name.pattern})")).fullmatch
    *above, heading = headings(section[0].title)
    # Under "Rsync › Features" are another product's.
    if any(not (announces(it) or is_introduction(it) or manual.name.search(it)) for it in above[1:]):
        return
    is_headed = any(map(announces, [*above[-1:], heading]))
    # What the next items are quoted after, or `None` if they are left out.
    label = "" if announces(heading) else _label(heading) if is_headed else None
    if is_headed and label is None:
        return
    wants_a_sentence = is_headed
    lines = [(source, line) for source in section for line in text_lines(source.text)]
    for (source, line), (_, following) in pairwise([*lines, (section[0], "")]):
        found, said = "", [text for text, _ in quotable(line)] or [""]
        if is_item(line) or is_row(line):
            item = said[0] if width(line) > _LONGEST else re.sub("(?<=[。！；]) ", "", " ".join(said))
            label = None if item.endswith((":", "：")) and _DENIES.search(item) else label
            if label is not None and is_phrase(item.rstrip(":：")) and not _NOT_FOR_SURE.search(item):
                found = item if line.startswith(" ") else label + item
            wants_a_sentence = False
        elif line.endswith((":", "：")):
            label = "" if announces(said[-1][:-1]) and not _DENIES.search(said[-1]) else None
            label = _label(said[-1][:-1]) if label is None and is_headed and is_row(following) else label
            whole = (it for it in list_sentences(source.text) if it.startswith(said[-1]) and clarity(said[-1][:60]) > 0)
            found = next(whole, "") if is_headed and label is None else ""
        elif not re.search(r"[.。!！]\W*$", line):
            label = _label(line) if is_headed else None
            wants_a_sentence = label is not None
        elif _QUALIFIES.search(said[-1]) and _DENIES.search(said[-1]):
            return
        elif _QUALIFIES.search(said[-1]) and (is_item(following) or is_row(following)):
            label = None
        elif wants_a_sentence:
            telling = (it for it in said if manual.name.search(it) or clarity(it) > 1)
            found = next((it for it in [*telling, *said[:1]] if is_statement(it) and not instructs(it)), "")
            wants_a_sentence = not found
        yield source, line, found


def _label(title: str) -> str | None:
    return None if _DENIES.search(title) or width(title) > _LINE * 2 else title + ("：" if is_chinese(title) else ": ")
