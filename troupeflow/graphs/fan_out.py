"""A node that runs once for each item of a list.

A checkpointed graph gets a `Send` for each item. Elsewhere one `Send` carries them all: LangGraph's work for a task
grows with the number of tasks beside it, and it would hold every item's task in memory at once.
"""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable
from typing import Any

from langgraph.types import Send

from troupeflow.engine.execution import Paused
from troupeflow.engine.step import Result, Step
from troupeflow.engine.superstep import Places
from troupeflow.engine.variables import inline
from troupeflow.graphs.node_state import ITEM, State
from troupeflow.graphs.wiring import Node
from troupeflow.state.graph_state import PROGRESS


@dataclasses.dataclass
class _Stop:
    why: BaseException | None = None


def sends(node: Node, items: Result, state: State, one_each: bool) -> list[Send]:
    progress = {key: value for key, value in state[PROGRESS].items() if key != "nodes"}
    shared = {key: value for key, value in state.items() if key not in ("workspace", "messages", "output")}
    if not one_each:
        return [Send(node.id, {**shared, PROGRESS: progress | {"input": inline(items)}})] if items.count() else []
    return [
        Send(node.id, {**shared, PROGRESS: progress | {"input": inline(item)}, ITEM: [number, name]})
        for number, (name, item) in enumerate(items.items(node.name).items())
    ]


async def run_items(node: Node, step: Step, state: State, act: Callable[[Step], Awaitable[None]]) -> None:
    """After a failure no more items start, and those in flight finish, since they are paid for."""
    stop = step.shared(_Stop)
    if ITEM in state:
        step.item = state[ITEM][1]
        async with step.shared(Places).up_to(node.max_parallel):
            if stop.why:
                raise stop.why
            try:
                await act(step)
            except Exception as error:
                stop.why = error
                raise
    else:
        await _run_all(node, step, act)


async def _run_all(node: Node, step: Step, act: Callable[[Step], Awaitable[None]]) -> None:
    execution, progress, items = step.execution, step.progress, step.given.items(node.name)
    waiting, failures, writers = iter(items.items()), dict[str, Exception](), dict[str, Any]()

    async def work() -> None:
        for name, item in waiting:
            own = dataclasses.replace(progress, carry=item, runs=None, visited={}, paused={}, writers={})
            one = step.with_progress(own)
            one.item = name
            try:
                await act(one)
            except Paused as pause:
                progress.paused[name] = pause
                if pause.reason != "question" and not execution.probing:
                    execution.ready_is_whole = False
                    break
            except Exception as error:
                failures[name] = error
            finally:
                progress.visited.update(own.visited)
                writers[name] = own.writers
            if failures:
                break

    is_stepped = execution.permits is not None and not step.inside_leaf
    async with asyncio.TaskGroup() as workers:
        for _ in range(1 if is_stepped else min(node.max_parallel or len(items), len(items))):
            workers.create_task(work())
    if failures:
        raise next(failures[name] for name in items if name in failures)
    progress.writers = {child: paths for name in items for child, paths in writers.get(name, {}).items()}
