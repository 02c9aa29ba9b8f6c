"""An invocation that LangGraph checkpoints. Each node starts from the state, and the journal only saves it calls."""

import asyncio
import logging
import warnings
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp
from langgraph.runtime import ExecutionInfo, get_runtime
from langgraph.types import Overwrite

from troupeflow.engine import undo, updates
from troupeflow.engine.execution import Paused
from troupeflow.engine.member import member_at
from troupeflow.engine.step import Step
from troupeflow.engine.superstep import Superstep
from troupeflow.graphs import edits, key_edits
from troupeflow.graphs.interop import edited_approvals, ignored_edits, interrupts
from troupeflow.graphs.invocation import Invocation
from troupeflow.graphs.node_state import ITEM, NodeOutput, State
from troupeflow.graphs.wiring import Node, Wiring
from troupeflow.journal import takeover
from troupeflow.journal.packing import Record
from troupeflow.journal.thread_journal import Task, ThreadJournal, current_task
from troupeflow.runs import tasks
from troupeflow.state import paths
from troupeflow.state.config_keys import CHECKPOINTER
from troupeflow.state.errors import UsageError
from troupeflow.state.graph_state import PROGRESS

Work = Callable[[State, Task], Awaitable[NodeOutput]]


@dataclass
class Caller:
    """What one call of a compiled graph brings, for all the graphs inside it."""

    is_sync: bool
    resumes: bool | None
    """Whether it came with an answer. That is not known inside another graph."""
    max_concurrency: int | None
    loses_answers: bool
    """Its host goes on, but it was compiled with `checkpointer=False`, and so starts anew."""
    saver: BaseCheckpointSaver[Any] | None = None
    opening: asyncio.Lock = field(default_factory=asyncio.Lock)


class SubgraphStopped(Paused):
    def __init__(self, signal: GraphBubbleUp) -> None:
        self.reason, self.signal = "question", signal


class ObjectsLost(Exception):
    """The pattern's variables held objects that no checkpoint can, so it must be replayed from its start."""


def task_info() -> ExecutionInfo:
    info = get_runtime().execution_info
    assert info is not None
    return info


def _place_in(state: State) -> str:
    """The running node, and its item if it has one."""
    return " ".join([get_config()["metadata"]["langgraph_node"], *state.get(ITEM, ())[1:]])


def _warn_of_repeats(steps: list[str], workspace: Record) -> None:
    """Not of a step whose result, or whose pattern's, a person has given."""
    if steps := [path for path in steps if workspace.keys().isdisjoint([path, *paths.ancestors(path)])]:
        warnings.warn(
            f"After update_state, LangGraph starts the stopped nodes again, so '{steps[0]}' may repeat what it did. "
            "To keep finished work, pass the edit as Command(update=…), or update the subgraph that stopped.",
            stacklevel=1,
        )


class Checkpointed(Invocation):
    checkpointed = True
    journal: ThreadJournal

    def __init__(self, wiring: Wiring, caller: Caller, around: Task | None = None) -> None:
        """`around` is the task of the node that this graph runs in."""
        super().__init__(wiring)
        self.caller, self._around = caller, around
        self.patience = 0.005 if caller.is_sync else 0.0  # Each node then comes from a thread of its own.
        self._edits: dict[str, dict[str, Record]] = {}
        """By checkpoint, of which there is one: the state is edited only between calls."""
        self._has_looked_back = self._has_new_keys = False
        self._answered: set[str] = set()
        """The questions whose answers came with this call, and so after any edit."""
        self._edited_stop: dict[str, str] = {}
        """By this call's first checkpoint: the one where the thread had stopped, if `update_state` led on from it."""

    def inside(self, step: Step, wiring: Wiring) -> Invocation:
        """LangGraph tells a node's subgraphs apart by counting, so only its own member's first try can be one."""
        if not step.is_node:
            return super().inside(step, wiring)
        task = current_task.get()
        if step.trace.attempt > 1 or step.trace.feedback or task.notes.get("subgraph", step.key) != step.key:
            self.journal.note(task, subgraph=None)
            key_edits.warn_of_lost(step, has_nodes=not wiring.in_one_node)
            return super().inside(step, wiring)
        self.journal.note(task, subgraph=step.key)
        inner = Checkpointed(wiring, self.caller, task)
        inner.journal = self.journal
        return inner

    async def invoke(self, graph: Any, state: dict[str, Any], config: RunnableConfig, **options: Any) -> State:
        assert self._around is not None
        state[PROGRESS] |= {"after": self._around.notes["superstep"], "replaying": self._around.replaying}
        if self.step.execution.schema.hints:
            state[PROGRESS]["first_values"] = key_edits.stored_values(updates.state_of(self.step))
        with_saver = config["configurable"] | {CHECKPOINTER: self.caller.saver}
        try:
            last = await super().invoke(graph, state, config | {"configurable": with_saver})
        except GraphBubbleUp as signal:
            raise SubgraphStopped(signal) from None
        except ObjectsLost:
            self.journal.note(self._around, subgraph=None)
            replay = Invocation(self.wiring)
            replay.step = self.step
            return await replay.invoke(graph, state, config)
        self.journal.note(self._around, subgraph=None)
        return last

    async def run_node(self, node: Node, state: State, config: RunnableConfig, superstep: Superstep) -> Any:
        addressed = config["configurable"].get("checkpoint_map", ())
        is_first = not self._has_looked_back or task_info().checkpoint_id in self._edits

        async def act(state: State, task: Task) -> NodeOutput:
            if is_first and not task.loaded:  # One that goes on may be an item beside the one that was addressed.
                ignored_edits.warn_of_restart(node.name, task_info().checkpoint_ns, addressed)
            if node.runs and task_info().checkpoint_ns in addressed:
                self._reopen(task, node.runs)
            return await self.act(node, state, superstep, afresh=task.is_new and not task.replaying)

        return await self.as_task(act, state, superstep, node)

    async def act(self, node: Node, state: State, superstep: Superstep, afresh: bool = False) -> NodeOutput:
        if state[PROGRESS].get("holds_objects") not in (None, self.step.execution.id):
            cause = f"'{self.step.member.name}' keeps objects in step.local that a checkpoint cannot hold"
            if (task := current_task.get()).is_new and task.replaying:  # A replay would only stop here again.
                raise UsageError(f"{cause}, so it cannot pass a breakpoint", "Keep only plain data there.")
            logging.getLogger("troupeflow").warning("%s, so it is replayed from its start.", cause)
            raise ObjectsLost
        return await super().act(node, key_edits.with_outer_edits(self.step, state), superstep, afresh)

    async def as_task(self, work: Work, state: State, superstep: Superstep, node: Node | None = None) -> Any:
        """Do a node's work with its records in its own task's log, and its questions as interrupts."""
        checkpoint, refusals = task_info().checkpoint_id, {}
        async with self.caller.opening:
            task = await self.open_task(state, node)
            if not self._edits and "input" in state.get(PROGRESS, {}):
                self._edits[checkpoint] = await edits.take_edits(self.step, state.get("workspace", {}))
            if checkpoint in self._edits:
                place = key_edits.place_of(node, state) if node else state[PROGRESS].get("halted_at")
                self._has_new_keys |= key_edits.record(self.step, state, place)
                if not task.loaded:
                    await self._outdate_approvals(state, self._edits[checkpoint], node)
        if edited := self._edits.get(checkpoint):
            state = {**state, "workspace": state["workspace"] | edited}
        try:
            if task.notes.get("asked") and self.caller.resumes is not False:
                answers = await interrupts.given_answers(self.journal, task, get_config(), self.caller.resumes)
                self._answered |= {question["id"] for question, _ in answers}
                refusals = await interrupts.take_answers(self.step.execution, answers, bool(edited))
            output = await work(state, task)
        except Paused as pause:
            await self.stop(pause, superstep)
            if isinstance(pause, SubgraphStopped):
                raise pause.signal from None
            if self.caller.resumes is None and self.caller.saver:
                await interrupts.clear_old_answer(self.caller.saver, get_config())
            self.journal.note(task, place=_place_in(state))
            raise interrupts.interrupt_for(self.journal, task, refusals) from None
        except Exception as error:
            try:
                await self.stop(error, superstep)
            finally:
                if node and not task.notes.get("subgraph"):
                    self.journal.note(task, place=_place_in(state), failed=True)
            raise
        finally:
            await self.journal.flush()
        if edited and isinstance(made := output.update.get("workspace", {}), dict):
            output.update["workspace"] = edited | made
        progress = output.update.setdefault(PROGRESS, {})
        patch = progress.value if isinstance(progress, Overwrite) else progress
        patch |= {"clock": patch.get("clock", [superstep.number]), "after": checkpoint}
        return output.for_langgraph()

    async def open_task(self, state: State, node: Node | None) -> Task:
        info, stored = task_info(), state.get(PROGRESS, {})
        inside, known = self._around.id if self._around else None, self._inputs_of(node, stored)
        task = self.journal.open_task(info.task_id, info.checkpoint_id, stored.get("after"), inside, known)
        task.replaying, task.waiting = bool(stored.get("replaying")), []
        current_task.set(task)
        if not self._has_looked_back:
            self._has_looked_back, last = True, self.journal.newest.get(inside)
            if task.is_new:
                takeover.reserve_questions(self.journal, task, also_answered=bool(self.caller.resumes))
            has_stopped = task.is_new and last and takeover.has_stopped(self.journal, last)
            # Only if `update_state` alone led from there to here. Going back in the history runs a node again.
            if last and has_stopped and last in await self._sources_back("update"):
                self._edited_stop = {info.checkpoint_id: last}
                repeated = takeover.left_behind(self.journal, last) + self._drop_outdated_approvals()
                _warn_of_repeats(repeated, state.get("workspace", {}))
        stop = self._edited_stop.get(info.checkpoint_id)
        takeover.take_over(self.journal, task, _place_in(state), stop, also_answered=bool(self.caller.resumes))
        return task

    def _drop_outdated_approvals(self) -> list[str]:
        """Their steps start again, and ask again. Gives those that had called a tool."""
        ledger, repeated = self.journal.ledger, []
        for path in takeover.outdated_approvals(ledger):
            member = member_at(self.step.execution.root, ledger.traces[path].origin)
            if member and member.leaf and paths.is_within(path, self.step.path):
                repeated += [path] if undo.calls_that_worked(ledger.traces[path].calls.values()) else []
                self.journal.append("dropped", paths=[path, *ledger.below(path)], reopened=[])
        return repeated

    async def _outdate_approvals(self, state: State, edited: Record, node: Node | None) -> None:
        task = state.get("task")
        has_new_task = task is not None and tasks.creation_record(task)["task"] != self.journal.ledger.creation["task"]
        has_edits = edited or self._has_new_keys or has_new_task
        questions = edited_approvals.touched(self.step, edited, but=self._answered) if has_edits else []
        # To go back to a checkpoint, LangGraph makes a fork of it.
        if questions and "update" in (await self._sources_back("fork")).values():
            edited_approvals.outdate(self.step, questions, goes_on=node is not None)

    async def _sources_back(self, through: str) -> dict[str, str | None]:
        """By id: of the running node's checkpoint and those before it, up to the first with another source."""
        info, sources = task_info(), dict[str, str | None]()
        place = {"thread_id": str(info.thread_id), "checkpoint_ns": info.checkpoint_ns.rpartition("|")[0]}
        config: RunnableConfig | None = {"configurable": place | {"checkpoint_id": info.checkpoint_id}}
        while self.caller.saver and config:
            saved = await self.caller.saver.aget_tuple(config)
            source = sources[config["configurable"]["checkpoint_id"]] = saved.metadata.get("source") if saved else None
            config = saved.parent_config if saved and source == through else None
        return sources

    async def stop(self, why: Paused | Exception, superstep: Superstep) -> None:
        await superstep.others_stopped()  # They are paid for, and an exception would cancel them.

    def _inputs_of(self, node: Node | None, stored: Record) -> list[Any]:
        """What the node's records are likely to repeat."""
        ledger = self.journal.ledger
        sources = [self.wiring.id_of(name) for name in self.wiring.sources(node.name)] if node else []
        carried = [stored.get("nodes", {}).get(source, {}).get("carry", {}).get("$entry") for source in sources]
        values = [ledger.entries[path]["value"] for path in carried if path in ledger.entries]
        return [ledger.creation.get("task"), *stored.get("input", {}).get("$result", ()), *values]

    def _reopen(self, task: Task, key: str) -> None:
        """The caller has gone back to a checkpoint inside this node's subgraph, which may have ended since."""
        inner = [path for path, entry in self.journal.ledger.finished() if entry["origin"] == [*self.step.origin, key]]
        task.notes.pop("subgraph", None)
        self.journal.append("dropped", paths=[], reopened=inner[-1:])
