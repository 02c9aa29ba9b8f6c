"""One pass over a run's graph, from the top to the end or to a pause."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from troupeflow.engine.budget import Meter
from troupeflow.engine.member import Member
from troupeflow.engine.user_code import Interrupted
from troupeflow.journal.journal import Journal, Unwritable

if TYPE_CHECKING:
    from troupeflow.engine.step import Progress

Reason = Literal["question", "budget", "step"]


class Paused(Exception):
    """A step cannot go on in this pass."""

    def __init__(self, reason: Reason) -> None:
        self.reason = reason


NOT_FAILURES = (Paused, Unwritable, Interrupted)


@dataclass(eq=False, repr=False)
class ExecutionContext:
    journal: Journal
    root: Member
    deps: Any = None
    meter: Meter | None = None
    permits: int | None = None
    """How many more leaves may start; `None` is any number."""
    probing: bool = False
    """This pass is on a scratch journal, only to learn what is ready, and must have no effects."""
    state: Mapping[str, Any] = field(default_factory=dict)
    kept: "dict[str, tuple[str, Progress]]" = field(default_factory=dict)
    """How far held patterns had got. A run hands this from pass to pass, so that stepping is not quadratic."""
    ready: list[str] = field(default_factory=list)
    ready_is_whole: bool = True
    holds: dict[Reason, str] = field(default_factory=dict)

    def hold(self, reason: Reason, text: str) -> Paused:
        self.holds[reason] = text
        return Paused(reason)

    def take_permit(self, path: str) -> None:
        if self.permits is None:
            return
        if self.permits == 0:
            self.ready.append(path)
            raise self.hold("step", "Paused between steps.")
        self.permits -= 1
