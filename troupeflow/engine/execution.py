"""One execution of a run's graph, from the top to the end or to a pause."""

import functools
import uuid
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp
from langgraph.store.base import BaseStore

from troupeflow.engine import passed
from troupeflow.engine.budget import Limits
from troupeflow.engine.fingerprints import Masking
from troupeflow.engine.member import Member
from troupeflow.engine.user_code import Interrupted
from troupeflow.journal.journal import Journal, Unwritable
from troupeflow.state.turns import Turn
from troupeflow.state.typed_state import TypedState, typed_state
from troupeflow.state.values.growing_list import GrowingList

Reason = Literal["question", "budget", "step"]


class Paused(BaseException):
    """A step cannot go on for now. Like a cancellation, this passes a pattern's `except Exception`."""

    def __init__(self, reason: Reason) -> None:
        self.reason = reason


class GraphPaused(GraphBubbleUp):
    """Stops a task, or a graph after its superstep. Any other exception would cancel the nodes beside this one."""

    def __repr__(self) -> str:
        return "GraphInterrupt()"  # By this, tracers tell a pause from a failure.


NOT_FAILURES = (Paused, Unwritable, Interrupted)


@dataclass(eq=False, repr=False)
class ExecutionContext:
    journal: Journal
    root: Member
    deps: Any = None
    schema: TypedState = field(default_factory=typed_state)
    config: RunnableConfig | None = None
    store: BaseStore | None = None
    meter: Limits | None = None
    permits: int | None = None
    """How many more leaves may start; `None` is any number."""
    probing: bool = False
    """This execution is on a scratch journal, only to learn what is ready, and must have no effects."""
    compiled: bool = False
    """LangGraph's caller drives it, and there is no `Run`."""
    max_concurrency: int | None = None
    """What a compiled graph's caller asked for. A `Run` has it in `config`."""
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    turns: Sequence[Turn] = ()
    """The thread's earlier turns."""
    ready: list[str] = field(default_factory=list)
    ready_is_whole: bool = True
    pauses: dict[Reason, str] = field(default_factory=dict)
    abandoned: set[str] = field(default_factory=set)
    """Steps in which a sync call runs on, so that a retry would run beside it."""
    reached: set[str] = field(default_factory=set)
    """The steps that have given their result in this execution."""
    cut_short: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The leaves that were cancelled in the middle of their work, each with the entry that it would have had."""
    gave_none: dict[str, Any] = field(default_factory=dict)
    """By path, the functions that took an input, returned `None` and wrote nothing."""
    overwritten: set[str] = field(default_factory=set)
    """The keys of the typed state that a step has set past their reducers."""
    edited_keys: set[str] = field(default_factory=set)
    """The keys that a person has changed in a compiled graph."""
    edited_with_answer: set[str] = field(default_factory=set)
    """Those of them that were changed while it waited. What read them before does not run again."""
    objects: dict[object, Any] = field(default_factory=dict)
    """What a pattern's variables hold that is not plain data, by what stands for it in the state."""
    reply_ids: dict[str, str | None] = field(default_factory=dict)
    """In a compiled graph: by their text, the ids of the replies that LangGraph may have streamed already."""
    masking: Masking = field(default_factory=Masking)
    class_fingerprints: dict[str, str] = field(default_factory=dict)
    read_lists: dict[str, GrowingList] = field(default_factory=lambda: defaultdict(GrowingList))
    """By key of the state."""

    def earlier_sources(self) -> dict[str, Any]:
        """By id, what the thread's earlier turns found."""
        return {name: source for turn in self.turns for name, source in turn.sources.items()}

    @functools.cached_property
    def passed(self) -> dict[str, str]:
        """The fingerprints of `config` and `deps`, which each step records."""
        return passed.fingerprints(self.config, self.deps, self.masking)

    def pause(self, reason: Reason, text: str) -> Paused:
        self.pauses[reason] = text
        return Paused(reason)

    def take_permit(self, path: str) -> None:
        if self.permits is None:
            return
        if self.permits == 0:
            self.ready.append(path)
            raise self.pause("step", "Paused between steps.")
        self.permits -= 1
