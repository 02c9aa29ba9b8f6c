"""What a run is given that is never stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol, TypedDict, Unpack

from langchain_core.runnables import RunnableConfig
from langgraph.store.base import BaseStore

from troupeflow.engine.execution import ExecutionContext
from troupeflow.engine.member import Member
from troupeflow.engine.step import Result, Step
from troupeflow.journal.journal import Journal
from troupeflow.journal.opening import Checkpointer
from troupeflow.state.errors import UsageError
from troupeflow.state.typed_state import TypedState
from troupeflow.state.usage import Budget


class Live(TypedDict, total=False):
    deps: Any
    config: RunnableConfig | None
    store: BaseStore | None


class Start(Live, total=False):
    checkpointer: Checkpointer
    run_id: str | None
    budget: Budget | None
    initial: Mapping[str, Any] | None
    reuse: bool
    thread: str | None


@dataclass(frozen=True, repr=False)
class Setup:
    flow: Member
    outermost: Member
    """The workflow itself or, for a leaf, the one-node graph around it."""
    schema: TypedState
    deps: Any = None
    config: RunnableConfig | None = None
    store: BaseStore | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.store, BaseStore | None):
            raise UsageError("store= is not a LangGraph Store", "To keep the run itself, pass checkpointer=.")
        if not isinstance(self.config, Mapping | None):
            raise UsageError("config= is not a dict", 'Write, for example, config={"configurable": {"user": "ann"}}.')

    @property
    def live(self) -> Live:
        return {"deps": self.deps, "config": self.config, "store": self.store}

    def execution(self, journal: Journal, **how: Any) -> ExecutionContext:
        live = (self.deps, self.schema, self.config, self.store)
        return ExecutionContext(journal, self.flow, *live, turns=journal.turns or (), **how)

    def root_step(self, execution: ExecutionContext) -> Step:
        return Step(execution, self.outermost, Result(execution.journal.ledger.creation["task"]))


class Flow(Member, Protocol):
    def setup(self, **live: Unpack[Live]) -> Setup: ...
