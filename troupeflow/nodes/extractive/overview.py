"""What a product's front pages say that it is, and that it offers."""

import re

from troupeflow.tools.documents.headings import headings, is_home_page, is_introduction, presents_the_product
from troupeflow.tools.documents.prose import clarity, instructs
from troupeflow.tools.documents.statement import Statement
from troupeflow.tools.documents.terms import is_chinese, name_pattern

_DEFINES = r"(?: ?[(（'“].*?[)）'”]|, [^,]+,)? ?(?:(?:is|are|was|is \w+ to be):? (?:an?|the|one)\b|是|定位)"


def introduction(thing: str, column: list[Statement], chinese: bool) -> list[Statement]:
    """Its front page's "Acme is a …" or else first words; failing that, such a sentence from elsewhere."""
    name = name_pattern(thing).pattern
    defines = re.compile(rf"(?i)\W*{name}{_DEFINES}")
    has_one_file = len({each.source.location for each in column}) == 1
    home = [each for each in column if is_home_page(each.source) or has_one_file]
    home.sort(key=lambda each: (each.source.location.count("/"), "readme" not in each.source.location.lower()))
    said = [it for it in [*home, *(each for each in column if each.in_front)] if defines.match(it.text)]
    # Far down a page, "Acme is a …" is more often a remark.
    said.sort(key=lambda each: (is_chinese(each.text) != chinese, not _is_at_the_top(each, name)))
    # A notice may stand before the first words, which start with the name if they have it.
    first = [*sorted(home[:3], key=lambda each: not re.match(f"(?i){name}(?!['’]s)", each.text)), *home[3:]]
    said += [each for each in first if _is_at_the_top(each, name) and each.place < 4 and not instructs(each.text)]
    return [*said, *(each for each in column if defines.match(each.text))][:1]


def highlights(column: list[Statement]) -> list[Statement]:
    """The best first. A sentence that ends in a list says most."""
    offers = [it for it in column if presents_the_product(it.source) and it.is_prose and clarity(it.text) > 1]
    offers = [it for it in offers if (it.is_subject or it.label) and (it.is_list or not it.leans)]
    return sorted(offers, key=lambda each: -each.worth - 2 * each.is_list)


def _is_at_the_top(statement: Statement, name: str) -> bool:
    *above, heading = headings(statement.source.title)
    return not heading or is_introduction(heading) or bool(re.match(f"(?i){'' if above else '.*'}{name}", heading))
