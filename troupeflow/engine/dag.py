"""Runs a DAG with no barrier: each step starts when its own inputs are done."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine, Mapping, Sequence
from functools import cache, lru_cache, partial
from graphlib import TopologicalSorter
from typing import Any

import networkx as nx
from langgraph.config import get_stream_writer

from troupeflow.engine.execution import Paused
from troupeflow.engine.step import Result, Step
from troupeflow.state import paths
from troupeflow.state.errors import TroupeflowError
from troupeflow.state.values import plain

Needs = Mapping[str, Sequence[str]]
Sees = Callable[[str], bool]
RunOne = Callable[[str, Result, Sees], Coroutine[Any, Any, Result]]


def as_graph(needs: Needs) -> "nx.DiGraph[str]":
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from(needs)
    graph.add_edges_from((needed, name) for name in needs for needed in needs[name])
    return graph


def structural_fault(needs: Needs) -> str | None:
    """Why these steps cannot be run, if they cannot."""
    for name in needs:
        for needed in needs[name]:
            if needed not in needs:
                return f"step '{name}' needs '{needed}', which is not in the plan (steps: {', '.join(needs)})"
    graph = as_graph(needs)
    if nx.is_directed_acyclic_graph(graph):
        return None
    cycle = [edge[0] for edge in nx.find_cycle(graph.reverse())]
    return "the steps form a cycle: " + " needs ".join(f"'{name}'" for name in [*cycle, cycle[0]])


def final_steps(needs: Needs) -> list[str]:
    needed = {name for names in needs.values() for name in names}
    return [name for name in needs if name not in needed]


def gathered(step: Step, names: Sequence[str]) -> Result:
    """One finished step's result as it is; those of several as `{name: value}`."""
    return step.result(names[0]) if len(names) == 1 else Result.join({name: step.result(name) for name in names})


async def run_dag(
    step: Step, needs: Needs, run_one: RunOne, *, max_parallel: int | None, keep_going: bool
) -> dict[str, TroupeflowError]:
    """Do all that can be done, and give the failures. `run_one` gets a name, its input and its `sees`.

    After a failure, steps in flight always finish, since they are paid for. With `keep_going`, so does all that does
    not need the failed step; then a pause comes before a failure, so that a replan never sees half a round.
    """
    order = TopologicalSorter(dict.fromkeys(needs, ()))  # Named first, so that they start in the order of `needs`.
    for name in needs:
        order.add(name, *needs[name])
    order.prepare()
    ready, upstream = deque(order.get_ready()), upstream_in(needs)
    running: dict[asyncio.Task[Result], str] = {}
    ended: asyncio.Queue[asyncio.Task[Result]] = asyncio.Queue()
    failures: dict[str, TroupeflowError] = {}
    paused: Paused | None = None
    stopping = False
    step.progress.ranks = _ranks(needs) if step.execution.schema.hints else {}
    width = 1 if step.execution.permits is not None and not step.inside_leaf else max_parallel or len(needs)
    try:
        while running or (ready and not stopping):
            while ready and not stopping and len(running) < width:
                name = ready.popleft()
                given = gathered(step, needs[name]) if needs[name] else step.given
                task = asyncio.create_task(run_one(name, given, partial(upstream, name)))
                task.add_done_callback(ended.put_nowait)
                running[task] = name
            task = await ended.get()
            name = running.pop(task)
            try:
                result = task.result()
            except Paused as pause:
                paused = pause
                if pause.reason == "step" and ready and not step.execution.probing:
                    stopping, step.execution.ready_is_whole = True, False
            except TroupeflowError as error:
                failures[name] = error
                stopping = stopping or error.fatal or not keep_going
            else:
                _stream(step, name, result)
                order.done(name)
                ready += order.get_ready()
    finally:
        await cancel_all(list(running))
    if paused and not any(error.fatal or not keep_going for error in failures.values()):
        raise paused
    return {name: failures[name] for name in needs if name in failures}


def _stream(step: Step, name: str, result: Result) -> None:
    """These steps are no nodes, so a compiled graph's caller would hear nothing of them until all are done."""
    if step.execution.compiled and (path := paths.join(step.path, name)) not in step.progress.workspace:
        get_stream_writer()({"step": path, "value": plain(result.data)})


def _ranks(needs: Needs) -> dict[str, int]:
    """As LangGraph would apply the steps' updates: by superstep and then by name, and not as they happen to finish."""
    order = (name for names in nx.topological_generations(as_graph(needs)) for name in sorted(names))
    return {name: rank for rank, name in enumerate(order)}


async def cancel_all(tasks: Sequence[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


def upstream_in(needs: Needs) -> Callable[[str, str], bool]:
    """Whether a step comes after another. Worked out on demand, since most steps never look at the workspace."""
    graph = cache(lambda: as_graph(needs))
    ancestors = lru_cache(256)(lambda name: nx.ancestors(graph(), name))
    return lambda name, other: other in ancestors(name)
