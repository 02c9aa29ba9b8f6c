"""The passages that say most about a thing, or about one topic of it.

By words alone, "features" finds a page on feature flags, and "retries" the place where it is said most often.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import groupby

from troupeflow.nodes.extractive.choices import AFTER_A_FILES_NAME
from troupeflow.nodes.extractive.features import features
from troupeflow.nodes.extractive.manual import Manual
from troupeflow.nodes.extractive.overview import introduction
from troupeflow.state.sources import Source
from troupeflow.tools.documents.headings import is_a_feature, is_home_page, is_in_front, presents_the_product
from troupeflow.tools.documents.statement import Statement
from troupeflow.tools.documents.terms import is_chinese, keywords, name_pattern
from troupeflow.tools.documents.topic import Topic
from troupeflow.tools.search.duplicates import Duplicates

_MOST_PAGES, _ON_A_TOPIC = 300, 2


def presenting(thing: str, sources: Sequence[Source], chinese: bool) -> list[Source]:
    """What it is, its features and its price, then the rest of its front pages, and the openings of other pages."""
    own = _own(thing, sources)
    openings = [next(page) for _, page in groupby(own, key=lambda each: each.location)]
    nearest = set(sorted(openings, key=lambda each: each.location.count("/"))[:_MOST_PAGES])
    manual = Manual(thing, [thing], [each for each in own if each in nearest or is_in_front(each)])
    listed = {quote.source for quote in features(manual, set(), chinese)}

    def place(it: Statement) -> tuple[bool, bool, bool, float]:
        is_wanted = it.states_its_price or is_a_feature(it.text, it.source)
        return is_chinese(it.text) != chinese, not is_wanted, not presents_the_product(it.source), -it.worth

    first = [*_sources(introduction(manual, chinese)), *(each for each in manual.passages if each.id in listed)]
    return list(filter(Duplicates().is_new, [*first, *_sources(sorted(manual.statements, key=place))]))


def on_the_topic(thing: str, topic: str, hits: Sequence[Source]) -> list[Source]:
    """Those of `hits` whose sentences tell best what the thing does about it."""
    if not keywords(topic):
        return []
    wanted, manual = Topic(topic), Manual(thing, [thing], _own(thing, hits) or hits)
    on_it = (each for each in manual.statements if each.is_on(wanted, wholly=False))
    return _sources(sorted(on_it, key=lambda each: -each.score(wanted)))[:_ON_A_TOPIC]


def _own(thing: str, sources: Sequence[Source]) -> Sequence[Source]:
    """Those in a top folder or file of just its name, since `acme-pro` is not Acme's. Or all, in its own manual."""
    name = name_pattern(thing)
    is_named = re.compile(rf"(?i)(?:{name.pattern}){AFTER_A_FILES_NAME}").fullmatch
    own = [each for each in sources if is_named(each.location.partition("/")[0])]
    homes = (each for each in sources if is_home_page(each) and "/" not in each.location)
    return own or (sources if any(name.match(it.title) or name.match(it.text) for it in homes) else [])


def _sources(statements: Iterable[Statement]) -> list[Source]:
    return list(dict.fromkeys(each.source for each in statements))
