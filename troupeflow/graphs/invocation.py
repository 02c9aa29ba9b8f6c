"""One invocation of a pattern's graph: what its nodes do with their state, and the live things that they need."""

import inspect
from contextvars import ContextVar
from functools import partial
from typing import Any, cast

from langchain_core.runnables import RunnableConfig

from troupeflow.engine import channels, memo, reads, tracing
from troupeflow.engine.execution import GraphPaused, Paused
from troupeflow.engine.step import Step
from troupeflow.engine.superstep import Superstep
from troupeflow.engine.variables import entries_named
from troupeflow.graphs import fan_out, key_edits, node_state
from troupeflow.graphs.node_state import NodeOutput, State
from troupeflow.graphs.wiring import Node, Wiring
from troupeflow.journal.packing import Record
from troupeflow.state import paths
from troupeflow.state.config_keys import CHECKPOINTER, DURABILITY
from troupeflow.state.errors import UsageError
from troupeflow.state.scoped import scoped
from troupeflow.state.values import fingerprint

current: ContextVar["Invocation"] = ContextVar("troupeflow_invocation")
"""Not in the config, which LangGraph hands out with each streamed checkpoint."""


class Invocation:
    """With no checkpoints: after a stop, the graph is replayed from the top, and the journal gives what is known."""

    checkpointed = False
    patience = 0.0
    step: Step

    def __init__(self, wiring: Wiring) -> None:
        self.wiring = wiring
        self.pause: Paused | None = None
        self.failure: Exception | None = None
        self._superstep = Superstep(-2)

    def inside(self, step: Step, wiring: Wiring) -> "Invocation":
        """The invocation of a pattern that runs in one of this graph's nodes."""
        return Invocation(wiring.in_one_node or wiring)

    async def invoke(self, graph: Any, state: dict[str, Any], config: RunnableConfig, **options: Any) -> State:
        if not config["configurable"][CHECKPOINTER]:  # With the caller's "sync", LangGraph would wait for a checkpoint.
            config = {**config, "configurable": config["configurable"] | {DURABILITY: "async"}}
        try:
            with scoped(current, self):
                return cast(State, (await graph.ainvoke(state, config, version="v2", **options)).value)
        except GraphPaused:
            raise self.failure or self.pause or AssertionError() from None

    async def run(self, node: Node, state: State, config: RunnableConfig) -> Any:
        if self._superstep.number != (number := config["metadata"]["langgraph_step"]):
            self._superstep = Superstep(number)
        superstep = self._superstep
        async with superstep.working(node.rank if self.wiring.is_wide else None, self.patience):
            return await self.run_node(node, state, config, superstep)

    async def run_node(self, node: Node, state: State, config: RunnableConfig, superstep: Superstep) -> Any:
        try:
            with channels.warning_of_lost_writes(self.step):
                return (await self.act(node, state, superstep)).for_langgraph()
        except Paused as pause:
            self.pause = pause
            raise GraphPaused from None
        except Exception as error:
            self.failure = self.failure or error
            await superstep.others_stopped()  # They are paid for.
            raise

    async def act(self, node: Node, state: State, superstep: Superstep, afresh: bool = False) -> NodeOutput:
        put_back = superstep.shared.setdefault(key_edits.PutBack, key_edits.PutBack())
        state, missing = put_back.into(self.step, node, state)
        step = node_state.step_at(self.step, self.wiring, node.name, state, superstep)
        progress, carry = step.progress, step.carry
        progress.runs, progress.afresh = node.runs, afresh and not node.runs_plan
        await (fan_out.run_items(node, step, state, partial(_act, node)) if node.for_each else _act(node, step))
        _raise_pause(step)
        route = await _route(node, step, node_state.visits(state, node)) if node.choose else {}
        output = node_state.output_of(step, self.wiring, node, state, carry, route)
        put_back.note(node, state, output.written)
        if missing:
            await superstep.others_stopped(late_ones_too=True)
            output.written[:0] = put_back.updates(step.execution.schema, missing)
        return output


async def _act(node: Node, step: Step) -> None:
    try:
        if inspect.isawaitable(work := node.action(step)):
            await work
    except BaseExceptionGroup:
        if not step.progress.paused:
            raise
    _raise_pause(step)
    if step.progress.failure:
        await tracing.trace_failure(step, step.progress.failure)


def _raise_pause(step: Step) -> None:
    """However the pattern caught it, that member has no result yet."""
    if step.progress.paused:
        raise next(iter(step.progress.paused.values()))


async def label_of(node: Node, step: Step) -> str:
    assert node.choose is not None
    label = node.choose(step)
    label = await label if inspect.isawaitable(label) else label
    if label not in node.routes:
        routes = ", ".join(map(repr, node.routes))
        raise UsageError(f"the branch from '{node.name}' chose {label!r}", f"Give one of its labels: {routes}.")
    return label


async def _route(node: Node, step: Step, visits: int) -> Record:
    """Chosen in the node and recorded, so that a replay goes the same way. The edge then reads it from the state."""

    def situation() -> str:
        variables = node_state.dump_variables(step, step.codec)
        values = [reads.observe(step, f"#own/{path}") for path in sorted({*entries_named(variables)})]
        return fingerprint([step.carry.data, step.key, variables, list(step.progress.visited), *values])

    async def choose() -> int:
        step.progress.looked_at.clear()
        label = await label_of(node, step)
        for name in sorted(step.progress.looked_at):
            reads.note(step, f"#own/{paths.join(step.path, name)}")
        return list(node.routes).index(label)

    def only_looks() -> bool:
        return situation() == before

    before = situation()
    number = await memo.once(step, f"branch {node.id} {visits} {before}", choose, keep=only_looks)
    return {"route": number, "final": not only_looks()}
