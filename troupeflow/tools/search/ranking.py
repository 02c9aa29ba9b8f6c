"""Orders an index's passages for a query: by its words, by its meaning, and by the manual that it names."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from sqlite3 import Connection

from troupeflow.state.sources import Source
from troupeflow.tools.documents.definitions import term_asked_for
from troupeflow.tools.documents.headings import headings, is_a_change_log, is_home_page, is_in_front
from troupeflow.tools.documents.terms import has_name, is_chinese, keywords, name_pattern, terms, without_filler
from troupeflow.tools.search.duplicates import Duplicates
from troupeflow.tools.search.index import sources

_MAX_TERMS = 200
_SPARE_HITS = 200
_DEFINITIONS = 2
# A word is a document's name if this share of the passages that have it are that document's.
_MOSTLY = 0.7
_OWN_WEIGHT = 2.0
_RARE, _A_FEW_PAGES, _LATIN_WEIGHT = 0.45, 0.05, 4
_NEXT_OF_THE_SAME_NAME = 0.8
# A change log has every topic in a few words, and much of it no longer holds.
_OF_A_CHANGE = 0.8
_ASKS_FOR_CHANGES = re.compile(
    r"(?i)\d\.\d|\bv\d|\b(?:new|latest|since|when (?:was|were|did)|which version|history)\b"
    r"|\b(?:change[sdl]|release|fixe|added|removed|deprecat|upgrad|dropped|renamed|bug ?fix)"
    r"|更新|升级|新[增版功特]|修复|废弃|弃用|移除|哪个版本|历史"
)
_MATCHING = "SELECT rowid FROM terms WHERE terms MATCH ?"
_WITHIN = "SELECT id FROM passages WHERE instr(lower(location) || '/', lower(?) || '/') = 1"
_TEXTS = f"SELECT id, title, text FROM passages WHERE id IN ({_MATCHING}) AND (? = '' OR +id IN ({_WITHIN}))"
# Ties go by place, not by when a file was indexed, so that a kept index and a new one agree.
_SCORES = f"""
    SELECT id, -bm25(terms, 0, 2, 1) AS score, location, title FROM terms JOIN passages ON passages.id = terms.rowid
    WHERE terms MATCH ? AND (? = '' OR +id IN ({_MATCHING})) AND (? = '' OR +id IN ({_WITHIN}))
    ORDER BY score DESC, location, id LIMIT ?
"""


@dataclass(frozen=True)
class _Name:
    phrase: str
    depth: int
    """How deep in the folder it first stands. In `acme/security.md`, Acme is the manual and security a topic."""
    distinctive: bool


def best_passages(
    db: Connection, query: str, limit: int, *, about: str = "", path: str = "", nearness: Mapping[int, float] | None
) -> list[Source]:
    """`nearness` says how near each passage is to the query in meaning, from 0 to 1."""
    needed = keywords(about) or keywords(query)
    if not needed:
        return []
    # A hit has a keyword of the query, or all those of `about`. Single characters only rank it.
    ranked = list(dict.fromkeys([*needed, *terms(without_filler(query))]))
    # A Chinese word is counted as its pairs and as its characters, which would drown a name in Latin letters.
    ranked += _rare_latin_words(db, query) * _LATIN_WEIGHT if is_chinese(query) else []
    expression = f"-name: ({_joined(' AND ' if about else ' OR ', needed)} AND {_joined(' OR ', ranked)})"
    of_a_change = 1 if _ASKS_FOR_CHANGES.search(query) else _OF_A_CHANGE

    def scored(among: str = "") -> dict[int, float]:
        values = (expression, among, among or '""', path, path, limit * 4 + _SPARE_HITS)
        rows = db.execute(_SCORES, values)
        return {at: score * (of_a_change if is_a_change_log(*place) else 1) for at, score, *place in rows}

    scores = scored()
    names = _names(db, about or query)
    topic = [term for term in keywords(query) if not any(term in name.phrase.split() for name in names)]
    owners: dict[int, str] = {}
    for name in names:
        own = f'name: "{name.phrase}"'
        if name.distinctive and topic and not about:
            own += f' OR ("{name.phrase}" AND {_joined(" OR ", topic)})'
        found = scored(own)
        scores |= found
        owners |= dict.fromkeys(_ids(db, _MATCHING, own) if nearness else found, name.phrase)
    if nearness:
        if about:
            nearness = {at: nearness[at] for at in _ids(db, _MATCHING, _joined(" AND ", needed))}
        if path:
            nearness = {at: nearness[at] for at in _ids(db, _WITHIN, path) if at in nearness}
        scores = _fused(db, scores, nearness, needed)
    topic_words = math.ceil(sum(1 if term.isascii() else 0.4 for term in topic))
    defining = [at for at in _defining(db, query, path) if at in scores or not about]
    return _distinct(db, dict.fromkeys([*defining, *_named_first(scores, owners, topic_words)]), owners, limit, about)


def rarities(db: Connection, wanted: Iterable[str]) -> dict[str, float]:
    """For each term, from 0 if all passages have it towards 1. One that none has gets more, the larger the folder."""
    total, counts = _total(db) + 2, {term: _count(db, f'"{term}"') for term in wanted}
    unknown = min(max(total / 160, 1), 5)
    return {term: math.log(total / (count + 1), total) if count else unknown for term, count in counts.items()}


def holds(db: Connection, path: str) -> bool:
    return not path or db.execute(_WITHIN, [path]).fetchone() is not None


def passages_naming(db: Connection, name: str) -> list[Source]:
    return sources(db, f"id IN ({_MATCHING})", _joined(" AND ", keywords(name))) if keywords(name) else []


def _rare_latin_words(db: Connection, query: str) -> list[str]:
    """A common one is mostly the product's name, and says less than the Chinese does. But it may name one page."""
    latin = [term for term in keywords(query)[:_MAX_TERMS] if term.isascii() and not term.isdigit()]
    few = _total(db) * _A_FEW_PAGES
    pages = {term for term in latin if 0 < _count(db, f'name: "{term}"') < few}
    return [term for term, rarity in rarities(db, latin).items() if rarity > _RARE or term in pages]


def _names(db: Connection, query: str) -> list[_Name]:
    """The words of `query` that name a part of the folder: a top folder, or documents that few others speak of."""
    words = without_filler(query).split()[:_MAX_TERMS]
    # "XXL-JOB" is one name, and Chinese has no spaces to go by.
    pieces = [piece for word in words for piece in re.findall(r"[!-~]+|[^!-~]+", word)]
    phrases = [each for piece in pieces for each in ([" ".join(terms(piece))] if piece.isascii() else keywords(piece))]
    total, names = _total(db), []
    for phrase in filter(None, dict.fromkeys(phrases)):
        own = _count(db, f'name: "{phrase}"')
        if not 0 < own < total:
            continue
        rows = db.execute(f"SELECT DISTINCT location FROM passages WHERE id IN ({_MATCHING})", [f'name: "{phrase}"'])
        depth, is_folder = min(_place(location, phrase) for (location,) in rows)
        distinctive = own >= _MOSTLY * _count(db, f'"{phrase}"')
        if distinctive or (is_folder and depth <= _shared_depth(db)):
            names.append(_Name(phrase, depth, distinctive))
    return [name for name in names if name.depth == min(each.depth for each in names)]


def _place(location: str, phrase: str) -> tuple[int, bool]:
    folders = location.split("/")[:-1]
    named = (at for at, folder in enumerate(folders) if has_name(folder, phrase) or phrase in terms(folder))
    depth = next(named, len(folders))
    return depth, depth < len(folders)


def _shared_depth(db: Connection) -> int:
    """How many folders all the documents have above them in common."""
    first, last = (it.split("/") for it in db.execute("SELECT min(location), max(location) FROM passages").fetchone())
    return next((at for at, pair in enumerate(zip(first, last, strict=False)) if pair[0] != pair[1]), 0)


def _fused(
    db: Connection, scores: Mapping[int, float], nearness: Mapping[int, float], needed: Sequence[str]
) -> dict[int, float]:
    """Words count as far as the folder has them: of a query in another language, only a name or a figure matches."""
    known = sum(_count(db, f'"{term}"') > 0 for term in needed[:_MAX_TERMS]) / len(needed[:_MAX_TERMS])
    weight = (0.2 + 0.8 * known) / max([*scores.values(), 1e-9])
    return {at: near + weight * scores.get(at, 0) for at, near in nearness.items()}


def _named_first(scores: Mapping[int, float], owners: Mapping[int, str], topic_words: int) -> list[int]:
    """After "Acme pricing", all that is Acme's comes first. The more else a query says, the less a name decides."""
    lead = max((score for at, score in scores.items() if at not in owners), default=0) / max(topic_words, 1)
    several, taken, final = len(set(owners.values())) > 1, Counter[str](), dict(scores)
    for at in sorted((at for at in scores if at in owners), key=lambda at: -scores[at]):
        # With several names, the one with more to say must not take every place.
        final[at] = lead + _OWN_WEIGHT * scores[at] * _NEXT_OF_THE_SAME_NAME ** (several * taken[owners[at]])
        taken[owners[at]] += 1
    return sorted(final, key=lambda at: -final[at])


def _defining(db: Connection, query: str, path: str) -> list[int]:
    """The passages that answer "What is …?". One that presents the thing comes before one that remarks on it."""
    if not (term := term_asked_for(query)):
        return []
    rows, places = db.execute(_TEXTS, [_joined(" AND ", term.words), path, path]), {}
    for at in [at for at, title, text in rows if term.defined.search(text) or term.heads(title)]:
        [source] = sources(db, "id = ?", at)
        if sentence := term.definition_in(source):
            is_headed = {*keywords(headings(source.title)[-1])} <= {*term.words}
            signs = is_home_page(source), is_headed, is_in_front(source), source.text.startswith(sentence)
            # A newcomer's section is near the front page, and is read from its start.
            distance = source.location.count("/") - is_home_page(source) if term.heading else -sum(signs)
            places[at] = is_chinese(sentence) != is_chinese(query), distance, source.location, at
    return sorted(places, key=places.__getitem__)[:_DEFINITIONS]


def _distinct(db: Connection, order: Iterable[int], owners: Mapping[int, str], limit: int, about: str) -> list[Source]:
    found: list[Source] = []
    duplicates = Duplicates()
    # The index holds stems, by which Teams would be found in another product's "Team plan".
    spellings = [name_pattern(word) for word in about.split() if word.istitle()]
    for at in order:
        [source] = sources(db, "id = ?", at)
        is_about = all(it.search(f"{source.location} {source.title} {source.text}") for it in spellings)
        if is_about and duplicates.is_new(source, owners.get(at, "")):
            found.append(source)
        if len(found) == limit:
            break
    return found


def _joined(operator: str, found: Sequence[str]) -> str:
    # Terms hold only letters and digits, so the quotes keep each one from being read as FTS5 syntax.
    return "(" + operator.join(f'"{term}"' for term in found[:_MAX_TERMS]) + ")"


def _ids(db: Connection, select: str, value: str) -> Iterator[int]:
    return (at for (at,) in db.execute(select, [value]))


def _count(db: Connection, expression: str) -> int:
    return int(db.execute(f"SELECT count(*) FROM ({_MATCHING})", [expression]).fetchone()[0])


def _total(db: Connection) -> int:
    return int(db.execute("SELECT count(*) FROM passages").fetchone()[0])
