"""Steps that hand data to each other through a variable, such as a module's list, where no run records it.

A kept step does not fill the variable again. So a fork keeps all the steps that share one, or none of them.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from troupeflow.engine.fingerprints import Survey
from troupeflow.engine.fingerprints.survey import Place, overlaps

Origin = tuple[str, ...]


@dataclass
class Shared:
    name: str
    is_cache: bool = True
    writers: set[Origin] = field(default_factory=set)
    readers: set[Origin] = field(default_factory=set)
    onlookers: set[Origin] = field(default_factory=set)
    """The readers that do not write. Their fingerprints hold what the variable held, and so tell nothing of an edit."""


def shared_variables(surveys: Mapping[Origin, list[Survey]]) -> Iterator[Shared]:
    """Those that are written and read. A log that nobody reads is none, and nor is a cache."""
    written: defaultdict[int, dict[Place, Shared]] = defaultdict(dict)
    each = [(origin, survey) for origin, found in surveys.items() for survey in found]
    for origin, survey in each:
        for place, write in survey.likely_writes.items():
            shared = written[place[0]].setdefault(place, Shared(write.name))
            shared.is_cache &= write.is_caching
            shared.writers.add(origin)
    for origin, survey in each:
        for read in survey.reads | survey.counted:
            for place, shared in written.get(read[0], {}).items():
                if not overlaps(place, [read]):
                    continue
                if not overlaps(place, survey.likely_writes):
                    shared.onlookers.add(origin)
                    shared.readers.add(origin)
                elif read in survey.reads and not shared.is_cache:
                    shared.readers.add(origin)
    return (shared for places in written.values() for shared in places.values() if shared.readers)
