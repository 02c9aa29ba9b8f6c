"""A folder search that is out of order until that has made a step fail."""

from typing import Any, Literal, get_args

from pydantic import PrivateAttr

from troupeflow.state.events import Event
from troupeflow.state.sources import Source
from troupeflow.tools.search.folder import FolderSearch

Fault = Literal["empty", "exception", "timeout"]
FAULTS: tuple[Fault, ...] = get_args(Fault)
# A model reads these, so they say what a real outage would, and nothing of a test.
_BROKEN, _LATE = "the search index could not be opened", "the search index did not answer in time"


class FaultySearch(FolderSearch):
    _fault: Fault | None = PrivateAttr(None)

    @classmethod
    def of(cls, sound: FolderSearch, fault: Fault) -> "FaultySearch":
        faulty = cls(**dict(sound))
        faulty._index, faulty._fault = sound._index, fault
        return faulty

    def search(self, query: str, **options: Any) -> list[Source]:
        return super().search(query, **options) if self._works() else []

    def naming(self, name: str) -> list[Source]:
        return super().naming(name) if self._works() else []

    def _works(self) -> bool:
        if self._fault == "exception":
            raise OSError(_BROKEN)
        if self._fault == "timeout":
            raise TimeoutError(_LATE)
        return not self._fault

    def note(self, event: Event) -> None:
        if is_failed_search(event):
            self._fault = None


def is_failed_search(event: Event) -> bool:
    error = event.error if event.type == "step_failed" else None
    return error is not None and (error.type == "NothingFound" or _BROKEN in error.cause or _LATE in error.cause)
