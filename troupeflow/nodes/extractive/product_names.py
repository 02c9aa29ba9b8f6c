"""In "Compare Acme and Zeta pack sizes", only the documents can tell where the last name ends."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import islice
from pathlib import PurePath

from troupeflow.nodes.extractive.goal_parts import Part
from troupeflow.state.sources import Source
from troupeflow.tools.documents.terms import name_pattern
from troupeflow.tools.search.folder import FolderSearch

_MOST_PATHS = 2000
_KIND = r"(?:tools?|frameworks?|librar(?:y|ies)|databases?|products?|servers|工具|框架|数据库|平台|产品|软件|系统)"
_ONLY_A_KIND = re.compile(rf"(?<![a-z]){_KIND}$|^as |选型")
# "Acme Pro" and "Acme cloud" may be other products than Acme.
_AN_EDITION = re.compile(r"[A-Z\d+#]|(?:pro|plus|lite|free|cloud|enterprise|community|server|desktop|mobile)\b|.*版|.$")


def top_paths(searches: Iterable[object] = (), sources: Iterable[Source] = ()) -> list[PurePath]:
    """The first two levels of each searched folder, and where the sources are."""
    paths = [PurePath(each.location) for each in sources if "://" not in each.location]
    for folder in (each.path for each in searches if isinstance(each, FolderSearch)):
        paths += (it.relative_to(folder) for level in ("*", "*/*") for it in islice(folder.glob(level), _MOST_PATHS))
    return paths


def as_documented(parts: Sequence[Part], paths: Collection[PurePath]) -> list[Part]:
    """One for each of `parts`. Words that the task puts after the last name become a topic of every thing."""
    things = [part.text for part in parts if part.compared]
    for level in range(2 if things else 0):
        names, topics = _split(things, {path.parts[level] for path in paths if len(path.parts) > level})
        if names:
            meant = dict(zip(things, names, strict=True))
            return [
                Part(text=meant[it.text], compared=True, aspects=[*topics, *it.aspects]) if it.compared else it
                for it in parts
            ]
    return list(parts)


def _split(things: list[str], files: set[str]) -> tuple[list[str], list[str]]:
    """A name for each thing, and the topics. There are none unless the first thing has a file or folder of its own."""

    def is_known(name: str) -> bool:
        return bool(name) and any(map(re.compile(rf"(?i)(?:{name_pattern(name).pattern})(?:[\W_]|$)").match, files))

    if not (first := next(filter(is_known, (things[0], re.sub(rf"^.*?{_KIND} ?", "", things[0]))), "")):
        return [], []
    names = [first, *things[1:]]
    last = next((at for at, name in enumerate(names) if not is_known(name)), 0)
    whole, *more = names[last:]
    ends = (at for at in reversed(range(2, len(whole))) if whole[at] == " " or not whole[at].isascii())
    end = next((at for at in ends if is_known(whole[:at].strip())), 0)
    name, topics = whole[:end].strip(), [whole[end:].strip(), *more]
    if not (last and name) or name in names or any(is_known(it) for it in more) or any(map(_AN_EDITION.match, topics)):
        return names, []
    return [*names[:last], *[name] * len(topics)], [it for it in topics if not _ONLY_A_KIND.search(it)]
