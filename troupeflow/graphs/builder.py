"""The one place where a pattern's wiring becomes a LangGraph graph, for `run()` and for `compile()`."""

from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel

from troupeflow.engine import updates, user_config
from troupeflow.engine.member import Member
from troupeflow.engine.step import Result, Step
from troupeflow.engine.superstep import Superstep
from troupeflow.graphs import fan_out, key_edits, node_state
from troupeflow.graphs.editable import EditableGraph
from troupeflow.graphs.edits import idle_step, label_after_edit
from troupeflow.graphs.invocation import Invocation, current
from troupeflow.graphs.node_state import State
from troupeflow.graphs.read_only import read_only
from troupeflow.graphs.untraced import with_untraced_nodes
from troupeflow.graphs.wiring import END, START, Node, Wiring
from troupeflow.journal.background import blocking
from troupeflow.state.config_keys import CHECKPOINTER
from troupeflow.state.errors import UsageError
from troupeflow.state.graph_state import PROGRESS, Entries, Progress
from troupeflow.state.typed_state import TypedState, schema_class
from troupeflow.state.values import encode

Graph = StateGraph[Any, Any, Any, Any]
Compiled = CompiledStateGraph[Any, Any, Any, Any]


class AsyncWork(Runnable[Any, Any]):
    """A node or an edge that serves `invoke` too. `RunnableLambda` would add a second span to each."""

    def __init__(self, name: str, work: Callable[[State, RunnableConfig], Awaitable[Any]]) -> None:
        self.name, self._work = name, work

    def invoke(self, input: State, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return blocking(self.ainvoke(input, config))

    async def ainvoke(self, input: State, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        return await self._work(input, config or {})


def state_keys(schema: TypedState) -> dict[str, Any]:
    return {"workspace": Entries, PROGRESS: Progress, **schema.hints}


def add_wiring(graph: Graph, wiring: Wiring, schema: TypedState, start: str = START, end: str = END) -> None:
    ids = {name: node.id for name, node in wiring.nodes.items()} | {START: start, END: end}
    joins = {name: is_sure for name, is_sure in wiring.joins.items() if ids[name] != END}
    entrances = ids | {name: f"@join {ids[name]}" for name, is_sure in joins.items() if not is_sure}
    for node in wiring.nodes.values():
        graph.add_node(node.id, AsyncWork(node.id, partial(_run, node)))
        if node.routes:
            routes: dict[Any, str] = {label: entrances[target] for label, target in node.routes.items()}
            graph.add_conditional_edges(node.id, AsyncWork("route", partial(_route, wiring, node, schema)), routes)
    edges = [(START, name) for name in wiring.entries]
    for source, target in edges + [(name, target) for name, node in wiring.nodes.items() for target in node.targets]:
        if not joins.get(target):
            graph.add_edge(ids[source], entrances[target])
    for name, is_sure in joins.items():
        if is_sure:
            graph.add_edge([ids[source] for source in wiring.sources(name) if source != START], ids[name])
        else:  # A node of its own, since a stored thread cannot be read once one of its nodes is deferred.
            graph.add_node(entrances[name], lambda state: None, defer=True).add_edge(entrances[name], ids[name])


def graph_of(wiring: Wiring, schema: TypedState, traced: bool = True) -> Compiled:
    if (key := (schema, traced)) not in wiring.graphs:
        if traced:
            add_wiring(graph := StateGraph(schema_class("PatternState", state_keys(schema))), wiring, schema)
            wiring.graphs[key] = graph.compile(name=wiring.owner.name)
        else:
            wiring.graphs[key] = with_untraced_nodes(graph_of(wiring, schema))
    compiled: Compiled = wiring.graphs[key]
    return compiled


def show_subgraphs(graph: Compiled, wiring: Wiring, schema: TypedState) -> None:
    """LangGraph finds a node's subgraph by what its function closes over, which tells nothing here."""
    for node in wiring.nodes.values():
        member = wiring.owner.child(node.runs) if node.runs else None
        if isinstance(own := getattr(member, "runnable", None), Pregel):
            graph.nodes[node.id].subgraphs = [read_only(own)]
        elif member and (inner := _wiring_in(member)):
            graph.nodes[node.id].subgraphs = [subgraph := EditableGraph.of(graph_of(inner, schema), inner)]
            show_subgraphs(subgraph, inner, schema)


async def run_graph(step: Step, wiring: Wiring) -> Result:
    execution, around = step.execution, current.get(None)
    is_inside = around is not None and step.parent is not None
    invocation = around.inside(step, wiring) if around and is_inside else Invocation(wiring.in_one_node or wiring)
    invocation.step, wiring, schema = step, invocation.wiring, execution.schema
    graph = graph_of(wiring, schema, traced=execution.compiled)
    at_once = (execution.max_concurrency if invocation.checkpointed else None) or wiring.concurrency
    config: RunnableConfig = {"max_concurrency": at_once, "configurable": {CHECKPOINTER: None}}
    options: dict[str, Any] = {}
    if not is_inside:
        given = {} if execution.probing else execution.config or {}
        config = {**given, **config, "configurable": {**given.get("configurable", {}), CHECKPOINTER: None}}
        graph = graph if execution.store is None else graph.copy({"store": execution.store})
        options["context"] = execution.deps
    if execution.probing or (is_inside and not (execution.compiled and step.is_node)):
        config["run_name"] = "@next" if execution.probing else step.name
    values = updates.state_of(step) if schema.hints else {}
    state = {PROGRESS: node_state.first_progress(step), **schema.replacing(values)}
    last = await invocation.invoke(graph, state, user_config.unlimited(config, is_inside), **options)
    result = node_state.result_of(step, wiring, last)
    if schema.hints and (invocation.checkpointed or key_edits.has_any(step)):
        made = updates.updates_of(execution, updates.own_writers(step))
        written = schema.fold(key_edits.first_values(step, last), made)
        edited = updates.edited_keys(written, schema.values_in(last))
        step.progress.updates = [[key, encode(value), "replace"] for key, value in edited.items()]
    return result


def _wiring_in(member: Member) -> Wiring | None:
    if member.leaf:
        return None
    if member.kind == "builtin":  # Its adviser is a workflow.
        return next(map(_wiring_in, member.members.values()))
    wiring: Wiring | None = member.wiring() if hasattr(member, "wiring") else None
    return wiring


def invocation_of(node: str) -> Invocation:
    if (invocation := current.get(None)) is None:
        raise UsageError(f"the node '{node}' was run outside its workflow", "Use the graph that compile() gives.")
    return invocation


async def _run(node: Node, state: State, config: RunnableConfig) -> Any:
    return await invocation_of(node.id).run(node, state, config)


async def _route(wiring: Wiring, node: Node, schema: TypedState, state: State, config: RunnableConfig) -> Any:
    stored, invocation = state.get(PROGRESS, {}), current.get(None)
    if stored.get("halted"):
        return wiring.way_out(node)
    if node.fans_out:
        is_running = invocation is not None and invocation.wiring is wiring
        pattern = invocation.step if invocation and is_running else await idle_step(wiring, schema, state)
        items = node_state.step_at(pattern, wiring, node.name, state, Superstep(), after=True).carry
        one_each = not (invocation and is_running) or invocation.checkpointed
        return fan_out.sends(wiring.nodes[node.routes["each"]], items, state, one_each) or "none"
    visited = stored.get("nodes", {}).get(node.id, {})
    if visited.get("final") or (invocation and invocation.wiring is wiring):
        return list(node.routes)[visited["route"]]
    return await label_after_edit(wiring, node, schema, state)
