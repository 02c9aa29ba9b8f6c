"""A workflow as a graph that LangGraph's caller drives.

A nested pattern has a node around it, in which the step wrapper runs. The outermost has none, so the wrapper's phases
are nodes before and after its own:

    @start → @enter → the pattern's nodes → @finish

If the workflow can be tried again or undone, @finish also leads back to @enter, at once or by way of @pause.
"""

import uuid
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import END, START, StateGraph
from langgraph.runtime import get_runtime
from langgraph.types import Command, Overwrite

from troupeflow.engine import outcomes, updates, wrapper
from troupeflow.engine.execution import NOT_FAILURES, ExecutionContext, Paused
from troupeflow.engine.member import Member, with_all_inside
from troupeflow.engine.step import Result, Step
from troupeflow.engine.superstep import Superstep
from troupeflow.engine.user_code import Interrupted, step_error
from troupeflow.engine.variables import inline
from troupeflow.graphs import builder, node_state
from troupeflow.graphs.interop import released_threads
from troupeflow.graphs.interop.checkpointed import Caller, Checkpointed, ObjectsLost
from troupeflow.graphs.node_state import State
from troupeflow.graphs.wiring import BEGIN, ENTER, FINISH, PAUSE, Node, Wiring
from troupeflow.journal.journal import Unwritable
from troupeflow.journal.opening import open_store
from troupeflow.journal.saver import StoreSaver
from troupeflow.journal.thread_journal import Task, ThreadJournal
from troupeflow.nodes.prompts import text_of
from troupeflow.runs import tasks
from troupeflow.runs.run import Run
from troupeflow.runs.setup import Setup
from troupeflow.state.config_keys import CHECKPOINTER
from troupeflow.state.errors import Fault, RunFailed, StoreError, TroupeflowError, UsageError
from troupeflow.state.graph_state import PROGRESS, WorkflowState
from troupeflow.state.typed_state import TypedState, schema_class
from troupeflow.state.usage import Usage, usage_metadata
from troupeflow.state.values import fingerprint, plain


def outer_graph(flow: Member, wiring: Wiring, schema: TypedState) -> builder.Graph:
    keys = WorkflowState.__annotations__ | schema.hints
    whole = schema_class("WorkflowState", keys | builder.state_keys(schema) | released_threads.KEYS)
    given = {key: hint for key, hint in keys.items() if key not in ("output", "workspace", "run_id")}
    made = {key: hint for key, hint in keys.items() if key != "task"}
    graph: builder.Graph = StateGraph(
        whole, input_schema=schema_class("Input", given), output_schema=schema_class("Output", made)
    )
    goes_back = _can_go_back(wiring.owner, flow)

    def add(name: str, phase: str, **options: Any) -> None:
        graph.add_node(name, builder.AsyncWork(name, partial(_phase, name, phase)), **options)

    add(BEGIN, "begin")
    add(ENTER, "enter")
    builder.add_wiring(graph, wiring, schema, ENTER, FINISH)
    ways = {END: "done"} | ({ENTER: "again", PAUSE: "failed"} if goes_back else {})
    add(FINISH, "finish", destinations=ways)
    add(PAUSE, "fail", destinations={ENTER: "resumed"})
    for name in released_threads.former_nodes(flow, wiring):
        add(name, "skip")
    return graph.add_edge(START, BEGIN).add_edge(BEGIN, ENTER)


def _can_go_back(root: Member, flow: Member) -> bool:
    return bool(_must_recover(root, flow) or root.rules.check or "after" in root.rules.approve)


def _must_recover(root: Member, flow: Member) -> bool:
    """A failure is then data for @finish. Otherwise the node raises it, and a resume starts at that node."""
    return bool(root.rules.retries) or any(member.rules.compensate for member in with_all_inside(flow))


async def _phase(name: str, phase: str, state: State, config: RunnableConfig) -> Any:
    invocation = builder.invocation_of(name)
    assert isinstance(invocation, Outermost)
    return await invocation.run_phase(phase, state, config)


class Outermost(Checkpointed):
    def __init__(self, flow: Member, wiring: Wiring, schema: TypedState, caller: Caller) -> None:
        super().__init__(wiring, caller)
        self._flow, self._schema = flow, schema
        self._recovers = _must_recover(wiring.owner, flow)
        self._run_id: str | None = None
        self._error: TroupeflowError | None = None

    async def run_phase(self, phase: str, state: State, config: RunnableConfig) -> Any:
        if phase == "fail" and "kind" in state and PROGRESS not in state:
            return await released_threads.answer(self._flow, dict(state), config)
        goto: list[str] = []
        superstep = Superstep(config["metadata"]["langgraph_step"])

        async def work(state: State, task: Task) -> Any:
            update, written = await getattr(self, "_" + phase)(state, task, goto)
            return update, self.step, written

        if phase == "begin":
            info = get_runtime().execution_info
            assert info is not None
            run_id = fingerprint([info.thread_id, info.checkpoint_ns]) if info.thread_id else uuid.uuid4().hex[:12]
            state = {**state, "run_id": run_id, PROGRESS: {}, "workspace": {}}
        async with superstep.working(None, 0):
            update = await self._guarded(self.as_task(work, state, superstep), config, state, phase == "begin")
        return Command(update=getattr(update, "update", None) if isinstance(update, Command) else update, goto=goto)

    async def run_node(self, node: Node, state: State, config: RunnableConfig, superstep: Superstep) -> Any:
        stored = state.get(PROGRESS, {})
        if stored.get("halted"):
            return None
        try:
            if "input" not in stored:
                raise ObjectsLost
            return await self._guarded(super().run_node(node, state, config, superstep), config, state, False)
        except ObjectsLost:
            return {PROGRESS: {"clock": [superstep.number], "halted": True}}

    async def act(self, node: Node, state: State, superstep: Superstep, afresh: bool = False) -> Any:
        state, taken = self._with_new_task(state)
        try:
            update, step, written = await wrapper.limited(self.step, super().act(node, state, superstep, afresh))
        except Exception as error:
            if not self._recovers or isinstance(error, (*NOT_FAILURES, ObjectsLost)):
                raise
            self._error = error if isinstance(error, TroupeflowError) else step_error(error)
            failure = {"halted": True, "failure": self._error.fault().model_dump()}
            return {PROGRESS: {"clock": [superstep.number], **failure}}, self.step, []
        if taken:
            update |= {"task": None, PROGRESS: update[PROGRESS] | {"input": state[PROGRESS]["input"]}}
        return update, step, written

    async def open_task(self, state: State, name: str, superstep: str, node: Node | None) -> Task:
        task = await super().open_task(state, name, superstep, node)
        if not self.journal.ledger.creation and self._released:
            await released_threads.move_journal(self._released, self.journal)
        if self.journal.ledger.creation and not self._opened:
            self._open()
        return task

    async def stop(self, why: Paused | Exception, superstep: Superstep) -> None:
        await super().stop(why, superstep)
        if isinstance(why, Paused):
            await outcomes.end_execution(
                self.step.execution, "run_paused", reason="question", text="Waiting for an answer."
            )
        elif self._opened and not isinstance(why, (*NOT_FAILURES, ObjectsLost, RunFailed, UsageError)):
            error = why if isinstance(why, TroupeflowError) else step_error(why)
            await outcomes.close_execution(self.step.execution, error)
            raise self._run_failed() from error

    async def _guarded(self, work: Any, config: RunnableConfig, state: State, begins: bool) -> Any:
        try:
            async with self.caller.opening:
                if self._run_id is None or begins:
                    await self._connect(state, config, begins)
            return await work
        except Unwritable as failure:
            raise failure.error from failure.error.__cause__
        except Interrupted:
            raise KeyboardInterrupt from None
        finally:
            work.close()

    async def _connect(self, state: State, config: RunnableConfig, begins: bool) -> None:
        saver = config["configurable"].get(CHECKPOINTER)
        saver = saver if isinstance(saver, BaseCheckpointSaver) else None
        is_served = saver is None or isinstance(saver, StoreSaver) or not self.caller.is_sync
        self.caller.saver = saver if is_served else StoreSaver(open_store(saver))
        if not (run_id := state.get("run_id")):
            raise UsageError("this thread has not begun a task", 'Pass {"task": …} or {"messages": […]}.')
        head = tasks.new_head(self._flow.name, {"task": ""}, run_id)
        self.journal = ThreadJournal(head, self.caller.saver, str(config["configurable"].get("thread_id")))
        await self.journal.read()
        self._released = saver if not begins and "input" not in state.get(PROGRESS, {}) else None
        execution = ExecutionContext(self.journal, self._flow, get_runtime().context, self._schema, compiled=True)
        self.step, self._run_id, self._opened = Step(execution, self.wiring.owner, Result(None)), run_id, False
        self._edits = None

    def _open(self) -> None:
        self._opened, self.step.key = True, self.step.trace.key or ""
        self.step.offered = self.step.given = Result(self.journal.ledger.creation["task"])
        self.journal.append("run_started")

    def _with_new_task(self, state: State) -> tuple[State, bool]:
        """@start cleared the task, so one that is there now is an edit."""
        if state.get("task") is None:
            return state, False
        task = tasks.creation_record(state["task"])["task"]
        self.journal.add(self.journal.ledger.creation | {"task": task})
        return {**state, PROGRESS: state[PROGRESS] | {"input": inline(Result(task))}}, True

    async def _begin(self, state: State, task: Task, goto: list[str]) -> Any:
        if state.get("task") is None and not state.get("messages"):
            raise UsageError("the graph was given no task", 'Pass {"task": …} or {"messages": […]}.')
        creation = tasks.creation_record(state["messages"] if state.get("task") is None else state["task"])
        self.journal.add(creation | tasks.initial_record(self._schema.values_in(state), strict=False))
        self._open()
        # The task is cleared, or it would outrank the thread's next message.
        fresh = {"task": None, "output": None, "workspace": Overwrite({}), PROGRESS: Overwrite({"begun": True})}
        return fresh | {"run_id": self._run_id}, []

    async def _enter(self, state: State, task: Task, goto: list[str]) -> Any:
        stored = state.get(PROGRESS, {})
        self._require_journal()
        if state.get("task") is not None:
            self._with_new_task({**state, PROGRESS: {}})
            self.step.offered = Result(self.journal.ledger.creation["task"])
        await released_threads.take_answers(self.journal, self._flow, state)
        await wrapper.prepare(self.step)
        await wrapper.start(self.step)
        progress = node_state.first_progress(self.step)
        if stored.get("begun") and "input" not in stored:
            return {"task": None, PROGRESS: progress}, []
        # The pattern starts again, and the journal gives each step that still stands.
        ledger, first = self.journal.ledger, updates.initial_state(self.step.execution)
        keys = {key for entry in ledger.records for key, *_ in updates.written_by(entry)} & first.keys()
        reset = self._schema.replacing({key: first[key] for key in keys})
        return {"workspace": Overwrite({}), PROGRESS: Overwrite(progress | {"replaying": True}), **reset}, []

    async def _skip(self, state: State, task: Task, goto: list[str]) -> Any:
        goto.append(FINISH)
        return {}, []

    async def _finish(self, state: State, task: Task, goto: list[str]) -> Any:
        step, stored = self.step, state.get(PROGRESS, {})
        self._require_journal()
        if "input" not in stored or (stored.get("halted") and "failure" not in stored):
            goto.append(ENTER)
            return {}, []
        try:
            if fault := stored.get("failure"):
                raise self._error if self._error and self._error.fault() == Fault(**fault) else Fault(**fault).error()
            result = node_state.result_of(step, self.wiring, state)
            is_drafted = not task.is_new and step.trace.standing == "draft"
            is_drafted = is_drafted and (step.trace.entry or {}).get("value") == result.data
            result = (is_drafted and await wrapper.recall(step)) or await wrapper.finish(step, result)
        except Exception as error:
            if not _can_go_back(step.member, self._flow):
                raise
            return await self._recover(error, state, goto), []
        await outcomes.close_execution(step.execution, result)
        return self._answer(result, state), updates.typed(step.execution, updates.written_by(step.trace.entry or {}))

    async def _recover(self, error: Exception, state: State, goto: list[str]) -> dict[str, Any]:
        try:
            await wrapper.recover(self.step, error)
            goto.append(ENTER)
        except TroupeflowError as failure:
            self._error = failure
            await outcomes.close_execution(self.step.execution, failure)
            goto.append(PAUSE)
        return {"workspace": dict.fromkeys(state.get("workspace", {}).keys() - self.journal.ledger.entries.keys())}

    async def _fail(self, state: State, task: Task, goto: list[str]) -> Any:
        """The undone entries have left the state by now, so a resume from here does those steps again."""
        if self.journal.ledger.status == "failed":
            raise self._run_failed() from self._error
        goto.append(ENTER)
        return {}, []

    def _answer(self, result: Result, state: State) -> dict[str, Any]:
        usage = usage_metadata(Usage(**self.journal.ledger.ending["usage"]))
        writers = updates.writers_in("", self.step.trace.entry or {})
        written = [each for path in writers for each in updates.written_by(self.journal.ledger.trace(path).entry or {})]
        reply = AIMessage(text_of(result.data), usage_metadata=usage)
        if "|" not in get_runtime().execution_info.checkpoint_ns:  # type: ignore[union-attr]
            return {"output": plain(result.data), "messages": [reply]}
        # As a node of another graph it gives back only what it wrote, or an appending reducer there would double it.
        return {"output": plain(result.data), "messages": Overwrite([reply]), PROGRESS: {"written": written}}

    def _run_failed(self) -> RunFailed:
        setup = Setup(self._flow, self.wiring.owner, self._schema, self.step.execution.deps)
        return outcomes.run_failed(self.journal.ledger, Run(setup, self.journal.scratch_copy()))

    def _require_journal(self) -> None:
        if not self.journal.ledger.creation:
            raise StoreError("the checkpointer has lost this thread's journal", "Give the thread its task again.")
