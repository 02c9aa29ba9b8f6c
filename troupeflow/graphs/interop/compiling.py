"""A workflow as a plain LangGraph graph: its own nodes, between nodes that hold the phases of the step wrapper.

    @start → @enter → the pattern's nodes → @finish → the end; @enter to try again; or a @pause for each question

The live step travels in a channel that is never stored. A node that finds it missing was resumed from a checkpoint, and
leads back to @enter, which replays the journal.
"""

import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Annotated, Any, cast, get_type_hints

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig, RunnableLambda
from langgraph.channels import UntrackedValue
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.runtime import get_runtime
from langgraph.types import Command, Overwrite, Send, interrupt
from typing_extensions import TypedDict

from troupeflow.engine import approval, outcomes, wrapper
from troupeflow.engine.execution import ExecutionContext, Paused
from troupeflow.engine.member import Member
from troupeflow.engine.step import Result, Step
from troupeflow.engine.user_code import Interrupted
from troupeflow.graphs.interop.adapters import usage_metadata
from troupeflow.graphs.interop.host_graph import HostedGraph, host_saver, is_subgraph
from troupeflow.graphs.wiring import NO_RECURSION_LIMIT, Node, Wiring
from troupeflow.journal.background import blocking
from troupeflow.journal.journal import Journal, Unwritable
from troupeflow.journal.opening import Checkpointer, aopen_store
from troupeflow.journal.packing import Record
from troupeflow.nodes.prompts import text_of
from troupeflow.runs import tasks
from troupeflow.runs.run import Run
from troupeflow.state.errors import TroupeflowError, UsageError
from troupeflow.state.graph_state import WorkflowResult, WorkflowState
from troupeflow.state.usage import Usage
from troupeflow.state.values import fingerprint, plain

BEGIN, ENTER, FINISH, PAUSE = "@start", "@enter", "@finish", "@pause"
# A host stores its state at each node. Prompts and inputs repeat other entries, so they stay in the journal alone.
_SHOWN = ("value", "author", "reads", "version", "usage", "sources", "details")

State = dict[str, Any]


@dataclass(repr=False)
class _Live:
    journal: Journal
    step: Step | None = None
    result: Result | None = None
    shown: dict[str, Record] = field(default_factory=dict)

    def workspace_changes(self) -> dict[str, Any]:
        entries, shown = self.journal.ledger.entries, self.shown
        changes: dict[str, Any] = dict.fromkeys(shown.keys() - entries.keys())
        for path, entry in entries.items():
            if shown.get(path) is not entry:
                changes[path] = {name: entry[name] for name in _SHOWN if name in entry}
        self.shown = dict(entries)
        return {"workspace": changes} if changes else {}


def _merge_answers(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    return old | new


class _Private(TypedDict, total=False):
    troupeflow_live: Annotated[_Live, UntrackedValue]
    troupeflow_answers: Annotated[dict[str, Any], _merge_answers]


def compile_workflow(
    flow: Member, wiring: Wiring, checkpointer: Checkpointer, state: type[WorkflowState] | None
) -> CompiledStateGraph[Any, Any, Any, Any]:
    schema = state or WorkflowState
    keys = get_type_hints(schema, include_extras=True) if isinstance(schema, type) else {}
    if not keys.keys() >= WorkflowState.__annotations__.keys():
        raise UsageError(f"state={state!r} is not a subclass of WorkflowState", "Derive it from WorkflowState.")
    whole = _schema("WorkflowState", keys | get_type_hints(_Private, include_extras=True))
    given = _schema("Input", {key: hint for key, hint in keys.items() if key not in ("output", "workspace", "run_id")})
    nodes = _Nodes(flow, wiring, [key for key in keys if key not in WorkflowState.__annotations__])
    graph: StateGraph[Any, Any, Any, Any] = StateGraph(whole, input_schema=given, output_schema=WorkflowResult)

    def add(name: str, work: Callable[[State, RunnableConfig], Awaitable[Any]], destinations: dict[str, str]) -> None:
        graph.add_node(name, _either_way(name, work), input_schema=whole, destinations=destinations)

    add(BEGIN, nodes.begin, {ENTER: ""})
    add(ENTER, nodes.enter, dict.fromkeys([*wiring.entry_ids(), FINISH], ""))
    for node in wiring.nodes.values():
        following = {FINISH if target == END else target: label for target, label in wiring.destinations(node).items()}
        add(node.id, nodes.runner(node), following)
    add(FINISH, nodes.finish, {END: "done", ENTER: "again", PAUSE: "question"})
    add(PAUSE, nodes.pause, {ENTER: ""})
    graph.add_edge(START, BEGIN)
    config: RunnableConfig = {"recursion_limit": NO_RECURSION_LIMIT}
    if wiring.width > 1:
        config["max_concurrency"] = (
            wiring.width + 8
        )  # Sync `invoke` has a thread a node, and stores with the same pool.
    return HostedGraph.of(graph, flow, checkpointer, list(keys), config)


def _schema(name: str, keys: dict[str, Any]) -> Any:
    return cast(Any, TypedDict)(name, keys, total=False)


def _either_way(name: str, work: Callable[[State, RunnableConfig], Awaitable[Any]]) -> Any:
    async def twin(state: State, config: RunnableConfig) -> Any:
        try:
            return await work(state, config)
        except Unwritable as failure:
            raise failure.error from failure.error.__cause__
        except Interrupted:
            raise KeyboardInterrupt from None

    def node(state: State, config: RunnableConfig) -> Any:
        return blocking(twin(state, config))

    return RunnableLambda(node, twin, name=name)


class _Nodes:
    def __init__(self, flow: Member, wiring: Wiring, added_keys: list[str]) -> None:
        self.flow, self.wiring, self.added_keys = flow, wiring, added_keys

    async def begin(self, state: State, config: RunnableConfig) -> Command[Any]:
        """Give this task of the thread a journal of its own."""
        task = state.get("task")
        if task is None and not state.get("messages"):
            raise UsageError("the graph was given no task", 'Pass {"task": …} or {"messages": […]}.')
        messages = state.get("messages") or []
        creation = tasks.creation_record(messages if task is None else task)
        saver, place = host_saver(config), config["configurable"]
        store = await aopen_store(saver) if saver else None
        # The namespace holds this node's task id, so a second try of this node finds the same journal.
        run_id = fingerprint([str(place["thread_id"]), place["checkpoint_ns"]]) if store else uuid.uuid4().hex[:12]
        if store is not None and await store.call(store.head, run_id) is not None:
            journal = await Journal.open(store, run_id)
        else:
            journal = await Journal.create(tasks.new_head(self.flow.name, creation, run_id), store, [creation])
        # The task is cleared, or it would outrank the thread's next message.
        fresh = {"task": None, "output": None, "workspace": Overwrite({}), "troupeflow_answers": Overwrite({})}
        return Command(update=fresh | {"run_id": run_id, "troupeflow_live": _Live(journal)}, goto=ENTER)

    async def enter(self, state: State, config: RunnableConfig) -> Command[Any]:
        live = state.get("troupeflow_live")
        if live is None:
            live = _Live(await Journal.open(await aopen_store(host_saver(config)), state["run_id"]))
            live.shown = {path: {} for path in state.get("workspace", {})}
            live.shown |= {path: entry for path, entry in live.journal.ledger.entries.items() if _shows(state, entry)}
        journal = live.journal
        if journal.ledger.status == "done":
            live.result = Result(journal.ledger.ending["value"])
            return Command(update={"troupeflow_live": live}, goto=FINISH)
        if live.step is None:
            waiting = {question["id"] for question in journal.ledger.pending()}
            answers = {name: it for name, it in state.get("troupeflow_answers", {}).items() if name in waiting}
            await approval.record_answers(journal, self.flow, answers)
            added = {key: state[key] for key in self.added_keys if key in state}
            live.step = outcomes.root_step(ExecutionContext(journal, self.flow, get_runtime().context, state=added))
            outcomes.open_pass(live.step.drive)
        try:
            live.result = await wrapper.begin(live.step)
        except Exception as halt:
            live.step.halt = halt
        goes_on = live.result is None and live.step.halt is None
        return Command(update={"troupeflow_live": live}, goto=self.wiring.entry_ids() if goes_on else FINISH)

    def runner(self, node: Node) -> Callable[[State, RunnableConfig], Awaitable[Command[Any]]]:
        async def run(state: State, config: RunnableConfig) -> Command[Any]:
            live: _Live | None = state.get("troupeflow_live")
            if live is None or live.step is None:
                return self._onward(node, [END], {})
            try:
                following = await wrapper.limited(live.step, self.wiring.advance(node, live.step))
            except TroupeflowError as timed_out:
                live.step.halt, following = timed_out, [END]
            await live.journal.flush()
            return self._onward(node, following, live.workspace_changes())

        return run

    def _onward(self, node: Node, following: list[str], update: State) -> Command[Any]:
        if following == [END] and self.wiring.width > 1:
            # Nodes that run side by side stay in step, or @finish would run beside their join, and again after it.
            following = list(self.wiring.destinations(node))
        return Command(update=update, goto=[FINISH if target == END else target for target in following])

    async def finish(self, state: State, config: RunnableConfig) -> Command[Any]:
        live: _Live | None = state.get("troupeflow_live")
        if live is None:
            return Command(goto=ENTER)
        if live.step:
            outcome = await _settle(live.step, live.result)
            if outcome is None:
                return Command(goto=ENTER)
            await outcomes.close_pass(live.step.drive, outcome)
            run = Run(self.flow, live.journal, live.step.drive.deps)
            live.step = None
            if isinstance(outcome, TroupeflowError):
                raise outcomes.run_failed(live.journal.ledger, run) from outcome
            if isinstance(outcome, Paused):
                questions = [Send(PAUSE, question) for question in live.journal.ledger.pending()]
                return Command(update=live.workspace_changes(), goto=questions)
        ledger = live.journal.ledger
        output = plain(ledger.ending["value"])
        reply = AIMessage(
            text_of(ledger.ending["value"]), usage_metadata=usage_metadata(Usage(**ledger.ending["usage"]))
        )
        # A parent whose reducer only appends would double the messages that it gave us.
        messages = Overwrite([reply]) if is_subgraph(config) else [reply]
        return Command(update={"output": output, "messages": messages, **live.workspace_changes()}, goto=END)

    async def pause(self, question: State, config: RunnableConfig) -> Command[Any]:
        shown = {"id": question["id"], "step": question["step"] or None, "kind": question["kind"]}
        shown["value"] = plain(question["value"])
        while True:
            try:
                answer = await approval.checked_answer(self.flow, question, interrupt(shown))
            except UsageError as refusal:  # LangGraph keeps a resume value, so raising would refuse it for ever.
                shown = shown | {"refused": str(refusal)}
            else:
                return Command(update={"troupeflow_answers": {question["id"]: dict(answer)}}, goto=ENTER)


async def _settle(step: Step, known: Result | None) -> Result | Paused | TroupeflowError | None:
    """The root step's outcome, or `None` if it is to be tried again."""
    try:
        try:
            if step.halt:
                raise step.halt
            return known or await wrapper.finish(step, step.carry)
        except Exception as error:
            await wrapper.recover(step, error)
            return None
    except (Paused, TroupeflowError) as stop:
        return stop


def _shows(state: State, entry: Record) -> bool:
    return bool(state.get("workspace", {}).get(entry["step"], {}).get("version") == entry["version"])
