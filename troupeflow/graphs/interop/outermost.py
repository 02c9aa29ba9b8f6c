"""One call of a compiled graph: it opens the thread's journal, and stands in for the `Run` that there is not."""

import contextlib
import uuid
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.runtime import get_runtime

from troupeflow.engine import billing, outcomes, wrapper
from troupeflow.engine.execution import NOT_FAILURES, ExecutionContext, Paused
from troupeflow.engine.member import Member, with_all_inside
from troupeflow.engine.step import Result, Step
from troupeflow.engine.superstep import Superstep
from troupeflow.engine.user_code import Interrupted, step_error
from troupeflow.engine.user_config import TOLD
from troupeflow.engine.variables import inline
from troupeflow.graphs import key_edits
from troupeflow.graphs.interop import ignored_edits, released_threads
from troupeflow.graphs.interop.checkpointed import Caller, Checkpointed, ObjectsLost, task_info
from troupeflow.graphs.node_state import ITEM, NodeOutput, State
from troupeflow.graphs.wiring import END, FINISH, Node, Wiring
from troupeflow.journal.journal import Unwritable
from troupeflow.journal.opening import open_store
from troupeflow.journal.saver import StoreSaver
from troupeflow.journal.thread_journal import Task, ThreadJournal
from troupeflow.runs import tasks
from troupeflow.runs.run import Run
from troupeflow.runs.setup import Setup
from troupeflow.state.config_keys import CHECKPOINTER
from troupeflow.state.errors import RunFailed, StoreError, TroupeflowError, UsageError
from troupeflow.state.graph_state import PROGRESS
from troupeflow.state.typed_state import TypedState
from troupeflow.state.values import fingerprint

Phase = Callable[["Outermost", State, Task], Awaitable[NodeOutput]]


@dataclass(frozen=True)
class Definition:
    """What was compiled. For a leaf, `wiring` is that of the one-node graph around it."""

    flow: Member
    wiring: Wiring
    schema: TypedState

    @cached_property
    def must_recover(self) -> bool:
        """A failure is then data for @finish. Otherwise the node raises it, and a resume starts at that node."""
        return bool(self.wiring.owner.rules.retries) or any(it.rules.undoes for it in with_all_inside(self.flow))

    @cached_property
    def derives_from_task(self) -> bool:
        """Its input or its list of items is made from the task, so it starts again when that is edited."""
        return bool(self.wiring.owner.rules.input) or any(node.for_each for node in self.wiring.nodes.values())

    @property
    def can_go_back(self) -> bool:
        rules = self.wiring.owner.rules
        return bool(self.must_recover or rules.check or "after" in rules.approve)


class Outermost(Checkpointed):
    def __init__(self, definition: Definition, caller: Caller, from_host: dict[str, Any]) -> None:
        super().__init__(definition.wiring, caller)
        self.definition = definition
        self.from_host = from_host
        """The values of a graph around it that this call came with."""
        self.error: TroupeflowError | None = None
        """The failure that the state holds as data, with its traceback."""
        self.had_failed = False
        """The thread's last call ended in a failure."""
        self._is_connected = self._is_open = self._has_begun = self._has_sought_edits = False

    @property
    def is_subgraph(self) -> bool:
        return "|" in task_info().checkpoint_ns

    @property
    def may_be_stuck(self) -> bool:
        """This call went on with a thread that has branches, and met neither the end nor a question."""
        has_stopped = self._is_connected and self.journal.ledger.status != "running"
        return self.wiring.is_wide and not (self._has_begun or has_stopped)

    async def run_phase(self, phase: Phase, state: State, config: RunnableConfig, begins: bool) -> Any:
        if begins:
            info, self._is_connected, self._has_begun = task_info(), False, True
            thread = info.thread_id if isinstance(info.thread_id, int) else str(info.thread_id)  # It may be a UUID.
            run_id = fingerprint([thread, info.checkpoint_ns]) if info.thread_id is not None else uuid.uuid4().hex[:12]
            stored = state.get(PROGRESS, {})
            kept = {"remembered": stored.get("remembered", {}), "unset": stored.get("unset", [])}
            kept["was_stopped"] = bool(stored.get("begun")) and stored.get("goto") not in (END, FINISH)
            state = {**state, "run_id": run_id, PROGRESS: kept, "workspace": {}}
        superstep = Superstep(config["metadata"]["langgraph_step"])
        async with superstep.working(None, 0), self._connected(state, config):
            return await self.as_task(partial(phase, self), state, superstep)

    async def run_node(self, node: Node, state: State, config: RunnableConfig, superstep: Superstep) -> Any:
        """A halted pattern's nodes do nothing, so that its own edges lead to @finish."""
        stored = state.get(PROGRESS, {})
        if stored.get("halted"):
            return None
        _refuse_unbegun(state)
        if "input" in stored and not (state.get("task") is not None and self.definition.derives_from_task):
            with contextlib.suppress(ObjectsLost):
                async with self._connected(state, config):
                    return await super().run_node(node, state, config, superstep)
        return {PROGRESS: {"clock": [superstep.number], "halted": True}}

    async def act(self, node: Node, state: State, superstep: Superstep, afresh: bool = False) -> NodeOutput:
        if edited := self.take_edited_task(state):
            state = {**state, PROGRESS: state[PROGRESS] | {"input": inline(edited)}}
        try:
            output = await wrapper.limited(self.step, super().act(node, state, superstep, afresh))
        except Exception as error:
            if not self.definition.must_recover or isinstance(error, (*NOT_FAILURES, ObjectsLost)):
                raise
            self.error = _as_failure(error)
            failure = {"failure": self.error.fault().model_dump(), "halted_at": key_edits.place_of(node, state)}
            return NodeOutput({PROGRESS: {"clock": [superstep.number], "halted": True, **failure}})
        if edited:
            output.update["task"], output.update[PROGRESS]["input"] = None, inline(edited)
        return output

    async def open_task(self, state: State, node: Node | None) -> Task:
        task = await super().open_task(state, node)
        if not self._is_open and not self._has_begun:
            if not self.journal.ledger.creation and self.caller.saver and "input" not in state.get(PROGRESS, {}):
                await released_threads.move_journal(self.caller.saver, self.journal)
            if not self.journal.ledger.creation:
                raise StoreError("the checkpointer has lost this thread's journal", "Give the thread its task again.")
            self.open_run()
            ignored_edits.warn_of_hosts(self.step, self.from_host)
        if not (self._has_begun or self._has_sought_edits or ITEM in state):  # An item has a state of its own.
            self._has_sought_edits = True
            ignored_edits.warn_of_own(self.step, state)
        return task

    async def stop(self, why: Paused | Exception, superstep: Superstep) -> None:
        await super().stop(why, superstep)
        execution = self.step.execution
        if isinstance(why, Paused):
            if self.caller.loses_answers:
                cause = f"'{execution.root.name}' asks again, since no answer can reach it with checkpointer=False"
                warnings.warn(f"{cause}. Compile it with no argument.", stacklevel=1)
            if self.journal.ledger.status != "failed":  # A node beside it may just have.
                await outcomes.end_execution(execution, "run_paused", reason="question", text="Waiting for an answer.")
        elif self._is_open and not isinstance(why, (*NOT_FAILURES, ObjectsLost, RunFailed, UsageError)):
            await outcomes.close_execution(execution, error := _as_failure(why))
            raise self.run_failed() from error

    def open_run(self) -> None:
        self.had_failed = self.journal.ledger.status == "failed"
        self._is_open, self.step.key = True, self.step.trace.key or ""
        self.step.offered = self.step.given = Result(self.journal.ledger.creation["task"])
        self.journal.append("run_started")

    def take_edited_task(self, state: State) -> Result | None:
        """@start cleared the task, so one that is there now is an edit."""
        if state.get("task") is None:
            return None
        task = tasks.creation_record(state["task"])["task"]
        creation = self.journal.ledger.creation
        self.journal.add({"first_task": creation["task"]} | creation | {"task": task, ignored_edits.MESSAGES: None})
        return Result(task)

    def run_failed(self) -> RunFailed:
        setup = Setup(self.definition.flow, self.wiring.owner, self.definition.schema, self.step.execution.deps)
        return outcomes.run_failed(self.journal.ledger, Run(setup, self.journal.scratch_copy()))

    @contextlib.asynccontextmanager
    async def _connected(self, state: State, config: RunnableConfig) -> AsyncIterator[None]:
        try:
            async with self.caller.opening:
                if not self._is_connected:
                    await self._connect(state, config)
            yield
        except Unwritable as failure:
            raise failure.error from failure.error.__cause__
        except Interrupted:
            raise KeyboardInterrupt from None

    async def _connect(self, state: State, config: RunnableConfig) -> None:
        _refuse_unbegun(state)
        flow, schema = self.definition.flow, self.definition.schema
        self.caller.saver = _async_saver(config["configurable"].get(CHECKPOINTER), self.caller.is_sync)
        head = tasks.new_head(flow.name, {"task": ""}, state["run_id"])
        self.journal = ThreadJournal(head, self.caller.saver, str(config["configurable"].get("thread_id")))
        await self.journal.read()
        execution = ExecutionContext(self.journal, flow, get_runtime().context, schema, compiled=True)
        execution.max_concurrency = self.caller.max_concurrency
        execution.meter = billing.with_outer_run(None)
        told = config["configurable"].get(TOLD, {})
        self.step, self._is_connected = Step(execution, self.wiring.owner, Result(None), **told), True


def _refuse_unbegun(state: State) -> None:
    if not state.get("run_id"):
        raise UsageError("this thread has not begun a task", 'Pass {"task": …} or {"messages": […]}.')


def _async_saver(saver: object, is_sync: bool) -> BaseCheckpointSaver[Any] | None:
    """Nodes and subgraphs are async even under `invoke`, whose saver may have sync methods only."""
    if not isinstance(saver, BaseCheckpointSaver):
        return None
    return StoreSaver(open_store(saver)) if is_sync and not isinstance(saver, StoreSaver) else saver


def _as_failure(error: Exception) -> TroupeflowError:
    return error if isinstance(error, TroupeflowError) else step_error(error)
