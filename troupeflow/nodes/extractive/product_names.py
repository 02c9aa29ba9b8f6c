"""In "Compare Acme and Zeta pack sizes", only the documents can tell where the last name ends."""

import re
from collections.abc import Collection, Iterable
from itertools import islice
from pathlib import PurePath

from troupeflow.nodes.extractive.choices import AFTER_A_FILES_NAME, asked_parts
from troupeflow.nodes.extractive.goal_parts import Part
from troupeflow.state.sources import Source
from troupeflow.tools.documents.terms import name_pattern
from troupeflow.tools.search.folder import FolderSearch

_MOST_PATHS = 2000
_KIND = r"(?:tools?|frameworks?|librar(?:y|ies)|databases?|products?|servers|工具|框架|数据库|平台|产品|软件|系统)"
_NO_TOPIC = re.compile(rf"(?<![a-z]){_KIND}(?<![a-rt-z])$|^(?:as|using|please|briefly|side$)\b|选型|哪")
# "Acme Pro" and "Acme cloud" may be other products than Acme.
_AN_EDITION = re.compile(r"[A-Z\d+#]|(?:pro|plus|lite|free|cloud|enterprise|community|server|desktop|mobile)\b|.*版|.$")


def top_paths(searches: Iterable[object] = (), sources: Iterable[Source] = ()) -> list[PurePath]:
    """The first two levels of each searched folder, and where the sources are."""
    paths = [PurePath(each.location) for each in sources if "://" not in each.location]
    for folder in (each.path for each in searches if isinstance(each, FolderSearch)):
        paths += (it.relative_to(folder) for level in ("*", "*/*") for it in islice(folder.glob(level), _MOST_PATHS))
    return paths


def as_documented(goal: str, paths: Collection[PurePath]) -> list[Part]:
    """One for each of `asked_parts`. Words that stand after the last name become a topic of every thing."""
    parts = asked_parts(goal, paths)
    things = [part.text for part in parts if part.compared]
    for level in range(2 if things else 0):
        names, topics = _split(goal, things, {path.parts[level] for path in paths if len(path.parts) > level})
        if names:
            meant = dict(zip(things, names, strict=True))
            return [
                Part(text=meant[it.text], compared=True, aspects=[*topics, *it.aspects]) if it.compared else it
                for it in parts
            ]
    return parts


def _split(goal: str, things: list[str], files: set[str]) -> tuple[list[str], list[str]]:
    """A name for each thing, and the topics. There are none unless the first thing has a file or folder of its own."""

    def is_known(name: str) -> bool:
        pattern = re.compile(rf"(?i)(?:{name_pattern(name).pattern}){AFTER_A_FILES_NAME}")
        return bool(name) and any(map(pattern.fullmatch, files))

    if not (first := next(filter(is_known, (things[0], re.sub(rf"^.*?{_KIND} ?", "", things[0]))), "")):
        return [], []
    names = [first, *things[1:]]
    last = next((at for at, name in enumerate(names) if not is_known(name)), 0)
    whole, *more = names[last:]
    ends = (at for at in reversed(range(2, len(whole))) if whole[at] == " " or not whole[at].isascii())
    end = next((at for at in ends if is_known(whole[:at].strip())), 0)
    name, topics = whole[:end].strip(), [whole[end:].strip(), *more]
    if not (last and name) or name in names or first.endswith(topics[0]) or any(map(_AN_EDITION.match, topics)):
        return names, []
    if any(map(name_pattern(whole).match, files)):  # As in acme-sync-guide.md.
        return names, []
    # In "Acme, Zeta drive and bolt", the list of names goes on.
    if more and (re.search(rf"[,，、] ?{re.escape(whole)}", goal) or any(map(is_known, more))):
        return names, []
    return [*names[:last], *[name] * len(topics)], [it for it in topics if not _NO_TOPIC.search(it)]
