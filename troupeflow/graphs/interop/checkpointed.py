"""An invocation that LangGraph checkpoints. Each node starts from the state, and the journal only saves it calls."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.config import get_config
from langgraph.errors import GraphBubbleUp
from langgraph.runtime import get_runtime
from langgraph.types import Overwrite

from troupeflow.engine.execution import Paused
from troupeflow.engine.step import Step
from troupeflow.engine.superstep import Superstep
from troupeflow.graphs import edits, node_state
from troupeflow.graphs.interop import interrupts
from troupeflow.graphs.invocation import Invocation
from troupeflow.graphs.node_state import State
from troupeflow.graphs.wiring import Node, Wiring
from troupeflow.journal.thread_journal import Task, ThreadJournal, current_task
from troupeflow.state.config_keys import CHECKPOINTER
from troupeflow.state.graph_state import PROGRESS

Work = Callable[[State, Task], Awaitable[tuple[dict[str, Any], Step, list[Any]]]]


@dataclass
class Caller:
    """What one call of a compiled graph brings, for all the graphs inside it."""

    is_sync: bool
    may_answer: bool
    """False for `invoke(None)`, where LangGraph would hand out an earlier call's resume value again."""
    saver: BaseCheckpointSaver[Any] | None = None
    opening: asyncio.Lock = field(default_factory=asyncio.Lock)


class SubgraphStopped(Paused):
    def __init__(self, signal: GraphBubbleUp) -> None:
        self.reason, self.signal = "question", signal


class ObjectsLost(Exception):
    """The pattern's variables held objects that no checkpoint can, so it must be replayed from its start."""


class Checkpointed(Invocation):
    checkpointed = True
    journal: ThreadJournal

    def __init__(self, wiring: Wiring, caller: Caller, around: Task | None = None) -> None:
        super().__init__(wiring)
        self.caller, self._around = caller, around
        self.patience = 0.005 if caller.is_sync else 0.0  # Each node then comes from a thread of its own.
        self._edits: tuple[str, dict[str, Any]] | None = None

    def inside(self, step: Step, wiring: Wiring) -> Invocation:
        """LangGraph tells a node's subgraphs apart by counting, so only its own member's first try can be one."""
        task, first = current_task.get(), step.trace.attempt == 1 and not step.trace.feedback
        if step.is_node and not (first and task.notes.get("subgraph", step.key) == step.key):
            self.journal.note(task, subgraph=None)
        elif step.is_node:
            self.journal.note(task, subgraph=step.key)
            inner = Checkpointed(wiring, self.caller, task)
            inner.journal = self.journal
            return inner
        return super().inside(step, wiring)

    async def invoke(self, graph: Any, state: dict[str, Any], config: RunnableConfig, **options: Any) -> State:
        assert self._around is not None
        state[PROGRESS] |= {"after": self._around.notes["superstep"], "replaying": self._around.replaying}
        try:
            last = await super().invoke(graph, state, config | {"configurable": {CHECKPOINTER: self.caller.saver}})
        except GraphBubbleUp as signal:
            raise SubgraphStopped(signal) from None
        except ObjectsLost:
            self.journal.note(self._around, subgraph=None)
            plain = Invocation(self.wiring)
            plain.step = self.step
            return await plain.invoke(graph, state, config)
        self.journal.note(self._around, subgraph=None)
        return last

    async def run_node(self, node: Node, state: State, config: RunnableConfig, superstep: Superstep) -> Any:
        async def act(state: State, task: Task) -> Any:
            return await self.act(node, state, superstep, afresh=task.is_new and not task.replaying)

        return await self.as_task(act, state, superstep, node)

    async def as_task(self, work: Work, state: State, superstep: Superstep, node: Node | None = None) -> Any:
        """Do a node's work with its records in its own task's log, and its questions as interrupts."""
        config, info, stored = get_config(), get_runtime().execution_info, state.get(PROGRESS, {})
        assert info is not None
        async with self.caller.opening:
            task = await self.open_task(state, info.task_id, info.checkpoint_id, node)
            if self._edits is None and "input" in stored:  # The state is edited only between calls.
                self._edits = (info.checkpoint_id, await edits.take_edits(self.step, state.get("workspace", {})))
        task.replaying, task.waiting = bool(stored.get("replaying")), []
        if node and node.runs and info.checkpoint_ns in config["configurable"].get("checkpoint_map", ()):
            self._reopen(task, node)
        edited = self._edits[1] if self._edits and self._edits[0] == info.checkpoint_id else {}
        state = {**state, "workspace": {**state.get("workspace", {}), **edited}} if edited else state
        root, refusals = self.step.execution.root, {}
        try:
            if task.notes.get("asked") and self.caller.may_answer:
                refusals = await interrupts.take_answers(self.journal, task, root, config, bool(edited))
            update, step, written = await work(state, task)
        except Paused as pause:
            await self.stop(pause, superstep)
            asked = pause.signal if isinstance(pause, SubgraphStopped) else None
            raise asked or interrupts.interrupt_for(self.journal, task, refusals) from None
        except Exception as error:
            await self.stop(error, superstep)
            raise
        finally:
            await self.journal.flush()
        if isinstance(update.get("workspace", {}), dict):
            update["workspace"] = edited | update.get("workspace", {})
        progress = update.setdefault(PROGRESS, {"clock": [superstep.number]})
        (progress.value if isinstance(progress, Overwrite) else progress)["after"] = info.checkpoint_id
        return node_state.with_typed_keys(update, step, written)

    async def open_task(self, state: State, name: str, superstep: str, node: Node | None) -> Task:
        stored, workspace = state.get(PROGRESS, {}), state.get("workspace", {})
        known = [self.journal.ledger.creation.get("task"), *stored.get("input", {}).get("$result", ())]
        for source in self.wiring.sources(node.name) if node else ():
            carry = stored.get("nodes", {}).get(self.wiring.id_of(source), {}).get("carry", {})
            if (path := carry.get("$entry")) in workspace and (entry := self.journal.ledger.entries.get(path)):
                known.append(entry["value"])
        inside = self._around.id if self._around else None
        current_task.set(task := self.journal.open_task(name, superstep, stored.get("after"), inside, known))
        return task

    async def act(self, node: Node, state: State, superstep: Superstep, afresh: bool = False) -> Any:
        if state[PROGRESS].get("holds_objects") not in (None, self.step.execution.id):
            cause = "'%s' keeps objects in step.local that a checkpoint cannot hold, so it is replayed from its start."
            logging.getLogger("troupeflow").warning(cause, self.step.member.name)
            raise ObjectsLost
        return await super().act(node, state, superstep, afresh)

    async def stop(self, why: Paused | Exception, superstep: Superstep) -> None:
        await superstep.others_stopped()  # They are paid for, and an exception would cancel them.

    def _reopen(self, task: Task, node: Node) -> None:
        """The caller has gone back to a checkpoint inside this node's subgraph, which may have ended since."""
        ledger = self.journal.ledger
        inner = [path for path, entry in ledger.finished() if entry["origin"] == [*self.step.origin, node.runs]]
        task.notes.pop("subgraph", None)
        self.journal.append("dropped", paths=[], reopened=inner[-1:])
