"""What a product's front pages say that it is."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from troupeflow.nodes.extractive.manual import Manual
from troupeflow.tools.documents.definitions import AN_ASIDE
from troupeflow.tools.documents.headings import headings, is_home_page, is_introduction, presents_the_product
from troupeflow.tools.documents.prose import instructs, is_phrase, quotable
from troupeflow.tools.documents.statement import Statement
from troupeflow.tools.documents.terms import is_chinese, width

_DEFINES = AN_ASIDE + r" ?(?:(?:is|are|was|is \w+ to be):? (?:an?|the|one)\b(?!.{,12} trademark)|是|定位)"
_LEADS_TO_A_LIST = re.compile(r"(?:[,，][^,，]{1,12})?[:：]$")
# Badges and rows of links have few words in lower case, and no long run of Chinese.
_A_TAGLINE = re.compile(r"(?![A-Z][a-z]+ing for )(?=(?:.*? [a-z]{2,}){3}|.*[\u3400-\u9fff]{8})[^:：·•|]{,300}")
_APPEALS = re.compile(r"(?i)sponsor|donat|sending money|赞助|捐[赠助]|推荐[一给：]")
_A_SIDE_PAGE = re.compile(r"(?i)readme[-_.](?!zh|c[nh]|en)[^/]+\.")  # As in README-TESTING.md.
_AFTER_A_NAME = re.compile(r"(?i)(?<=[a-z]{4})(?:\d|-python|-java|-go|-js)$")  # As in Jinja2.
_SHORTEST = 16  # A slogan such as "Simple." says nothing.


def introduction(manual: Manual, chinese: bool) -> list[Statement]:
    """Its front page's "Acme is a …" or else first words; failing that, such a sentence from elsewhere."""
    column, name = manual.statements, manual.name.pattern
    has_one_file = len({each.source.location for each in column}) == 1
    home = [each for each in [*_taglines(manual), *column] if is_home_page(each.source) or has_one_file]
    home.sort(key=lambda each: _distance(each.source.location))
    # A product may go by another name than its folder's.
    after = "" if manual.thing.lower() in ("readme", "index") else "(?: [-–—]|[:：,])"
    titles = (re.match(rf"(\w+){after}", each.source.title) for each in home[:1])
    name = "(?:{})".format("|".join([name, *(title[1] for title in titles if title)]))
    short = re.escape(_AFTER_A_NAME.sub("", manual.thing))
    defines = re.compile(rf"(?i)\W*(?:{name}|{short}|\w+ \((?:\w+:? )?{name}\)){_DEFINES}")
    said = [it for it in [*home, *(each for each in column if each.in_front)] if defines.match(it.text)]
    # Far down a page, "Acme is a …" is more often a remark.
    said.sort(key=lambda each: (is_chinese(each.text) != chinese, not _is_at_the_top(each, name), not each.is_prose))
    # A notice may stand before the first words, which start with the name if they have it.
    home = [each for each in home if width(each.text) >= _SHORTEST]
    first = [*sorted(home[:3], key=lambda each: not re.match(f"(?i){name}(?!['’]s)", each.text)), *home[3:12]]
    first = [each for each in first if _is_at_the_top(each, name) and each.place < 4 and not instructs(each.text)]
    said += [each for each in first[:1] if not _is_an_appeal(each)]
    elsewhere = (each for each in column if defines.match(each.text))
    in_full = re.compile(rf"The (?i:{name})(?: [A-Z]\w+| and)+{_DEFINES}")
    openings = (it for it in column if it.place == 0 and presents_the_product(it.source) and in_full.match(it.text))
    return [*islice(chain(said, elsewhere, _telling_titles(manual), openings), 1)]


def _distance(location: str) -> tuple[int, bool, bool]:
    return location.count("/"), "readme" not in location.lower(), bool(_A_SIDE_PAGE.search(location))


def _telling_titles(manual: Manual) -> Iterator[Statement]:
    """A landing page may have only slogans, and say what the product is in its title: "Acme - Quick backup server"."""
    tells = re.compile(
        rf"(?i){manual.name.pattern}(?: [-–—|] |: |：)(?!.*(?:\bdoc|manual|guide|文档|手册|指南)).{{{_SHORTEST},}}"
    )
    top = min((each.location.count("/") for each in manual.passages if is_home_page(each)), default=0)
    for source in (each for each in manual.passages if is_home_page(each) and each.location.count("/") == top):
        if tells.fullmatch(title := headings(source.title)[0]):
            yield Statement(title, source, -3, manual.name)


def _taglines(manual: Manual) -> Iterator[Statement]:
    """The line under a home page's title, and those that say what the product is, may have no full stop."""
    defines = re.compile(rf"(?i){manual.name.pattern}{_DEFINES}.{{8}}")
    for at, source in enumerate(filter(is_home_page, manual.passages)):
        for place, (line, _) in enumerate(quotable(source.text)):
            is_under_the_title = at == place == 0 and manual.name.match(source.title) and _A_TAGLINE.fullmatch(line)
            text = _LEADS_TO_A_LIST.sub("", line)
            if (is_under_the_title or defines.match(text)) and is_phrase(text):
                yield Statement(text, source, place, manual.name)


def _is_an_appeal(statement: Statement) -> bool:
    """Sponsors' own words often stand above a product's."""
    before = statement.source.text.partition(statement.text)[0]
    return bool(_APPEALS.search(statement.text) or (_APPEALS.search(before) and not statement.is_subject))


def _is_at_the_top(statement: Statement, name: str) -> bool:
    *above, heading = headings(statement.source.title)
    return not heading or is_introduction(heading) or bool(re.match(f"(?i){'' if above else '.*'}{name}", heading))
