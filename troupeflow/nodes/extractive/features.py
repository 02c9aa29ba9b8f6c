"""What a product's front pages say that it offers, whether or not its rivals speak of the same things."""

import re
from collections.abc import Iterator
from itertools import groupby

from troupeflow.nodes.extractive.manual import Manual, sections
from troupeflow.nodes.extractive.quoting import Quote
from troupeflow.state.sources import Source
from troupeflow.tools.documents.headings import lists_features, presents_the_product
from troupeflow.tools.documents.passages import is_row, text_lines
from troupeflow.tools.documents.prose import clarity, instructs, is_phrase, is_statement, list_sentences, quotable
from troupeflow.tools.documents.terms import is_chinese, width

_ROOM, _LINE, _LONGEST = 2400, 50, 400  # In width. Each line takes some room, however short it is.
_FEW = 3
_ANNOUNCES = re.compile(r"(?i)\bfeatures\b|principles|特[点性色]|(?:主要|核心|以下|如下).{0,4}功能|功能(?:包括|如下)")
_DENIES = re.compile(r"(?i)\b(?:not?|plan\w*|future|missing|removed?|deprecated|unsupported)\b|n['’]t|[不未]|[计规]划")


def features(manual: Manual, used: set[str], chinese: bool) -> list[Quote]:
    """The sentences that end in a list, then its fullest page of features, in order and as far as there is room."""
    front = sections([each for each in manual.passages if presents_the_product(each)])
    pages = [
        [it for each in page for it in _listed(each, manual)] for _, page in groupby(front, lambda it: it[0].location)
    ]
    listed = max(pages, key=lambda it: (bool(it) and is_chinese(it[0].text) == chinese, len(it)), default=[])
    offers = [it for it in manual.statements if presents_the_product(it.source) and it.is_subject and it.is_prose]
    offers = [it for it in offers if clarity(it.text[:60]) > 1 and (it.is_list or not (it.leans or listed[_FEW:]))]
    offers.sort(key=lambda each: (is_chinese(each.text) != chinese, -each.worth - 2 * each.is_list))
    chosen: list[Quote] = []
    for quote in [*(Quote(text=it.text, source=it.source.id) for it in offers[:_FEW]), *listed]:
        # Another page may have the same sentence, with the name in place of "it".
        is_new = not any(quote.text[-40:] in text for text in used if len(quote.text) > 20 or text == quote.text)
        if is_new and sum(_LINE + width(each.text) for each in chosen) < _ROOM:
            chosen.append(quote)
            used = used | {quote.text}
    return chosen


def _listed(section: list[Source], manual: Manual) -> Iterator[Quote]:
    """Each item, and one sentence under each title. Items that complete a sentence are quoted only with it."""
    is_headed = takes_items = takes_rows = wants_a_sentence = lists_features(section[0])
    for source in section:
        lists = [each for each in list_sentences(source.text) if is_headed and clarity(each[:60]) > 0]
        for line in text_lines(source.text):
            found, said = "", [text for text, _ in quotable(line)] or [""]
            if line.startswith("- ") or is_row(line):
                item = said[0] if width(line) > _LONGEST else re.sub("(?<=[。！；]) ", "", " ".join(said))
                is_taken = takes_items or (takes_rows and is_row(line))
                found, wants_a_sentence = item if is_taken and is_phrase(item) else "", False
            elif line.endswith((":", "：")):
                takes_rows = is_headed and not _DENIES.search(said[-1])
                takes_items = bool(_ANNOUNCES.search(said[-1])) and not _DENIES.search(said[-1])
                found = next((it for it in lists if not takes_items and it.startswith(said[-1])), "")
            elif not re.search(r"[.。!！]\W*$", line):
                takes_items = takes_rows = wants_a_sentence = is_headed and not _DENIES.search(line)
            elif wants_a_sentence:
                telling = (it for it in said if is_statement(it) and (manual.name.search(it) or clarity(it) > 1))
                found = next((it for it in [*telling, *said[:1]] if is_statement(it) and not instructs(it)), "")
                wants_a_sentence = not found
            if found:
                yield Quote(text=found, source=source.id)
