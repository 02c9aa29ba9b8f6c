"""A workflow as a graph that LangGraph's caller drives.

A nested pattern has a node around it, in which the step wrapper runs. The outermost has none, so the wrapper's phases
are nodes before and after its own:

    @start → @enter → the pattern's nodes → @finish

If the workflow can be tried again or undone, @finish also leads back to @enter, at once or by way of @pause.
"""

from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph import END, START, StateGraph

from troupeflow.graphs import builder
from troupeflow.graphs.interop import joins, phases, released_threads
from troupeflow.graphs.interop.outermost import Definition, Outermost, Phase
from troupeflow.graphs.node_state import State
from troupeflow.graphs.wiring import BEGIN, ENTER, FINISH, PAUSE
from troupeflow.state.graph_state import PROGRESS, WorkflowState
from troupeflow.state.typed_state import schema_class


def outer_graph(definition: Definition) -> builder.Graph:
    keys = WorkflowState.__annotations__ | definition.schema.hints
    whole = schema_class("WorkflowState", keys | builder.state_keys(definition.schema) | released_threads.KEYS)
    given = {key: hint for key, hint in keys.items() if key not in ("output", "workspace", "run_id")}
    made = {key: hint for key, hint in keys.items() if key != "task"}
    graph: builder.Graph = StateGraph(
        whole, input_schema=schema_class("Input", given), output_schema=schema_class("Output", made)
    )

    def add(name: str, phase: Phase, **options: Any) -> None:
        graph.add_node(name, builder.AsyncWork(name, partial(_run, name, phase)), **options)

    ways = {END: "done"} | ({ENTER: "again", PAUSE: "failed"} if definition.can_go_back else {})
    add(BEGIN, phases.begin)
    add(ENTER, phases.enter)
    add(FINISH, phases.finish)
    add(PAUSE, phases.fail, destinations={ENTER: "resumed"})
    graph.add_conditional_edges(
        FINISH, builder.AsyncWork("route", partial(_way_on, ways)), {label: to for to, label in ways.items()}
    )
    builder.add_wiring(graph, definition.wiring, definition.schema, ENTER, FINISH)
    for name in released_threads.former_nodes(definition.flow, definition.wiring):
        add(name, phases.skip)
    return graph.add_edge(START, BEGIN).add_edge(BEGIN, ENTER)


async def _way_on(ways: dict[str, str], state: State, config: RunnableConfig) -> str:
    return ways.get(state.get(PROGRESS, {}).get("goto"), ways[END])


async def _run(name: str, phase: Phase, state: State, config: RunnableConfig) -> Any:
    outermost = builder.invocation_of(name)
    assert isinstance(outermost, Outermost)
    if name == PAUSE and released_threads.is_question(state):
        return await released_threads.answer(outermost.definition.flow, dict(state))
    update = await outermost.run_phase(phase, state, config, begins=name == BEGIN)
    if name == ENTER:
        joins.clear(config)
    return update
