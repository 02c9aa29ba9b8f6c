"""Refuses a `Command(update=…)` that would leave a thread unreadable.

LangGraph keeps such an update as a pending write until the waiting node ends. An agent's whole turn is one node, so
two answers may each bring a value for one key. A key with no reducer cannot take both.
"""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.channels import LastValue
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.pregel import Pregel
from langgraph.types import Command

from troupeflow.graphs.interop.interrupts import THE_CALLER
from troupeflow.state.errors import UsageError

_Graph = Pregel[Any, Any, Any, Any]


def check(graph: _Graph, given: Any, config: RunnableConfig | None) -> None:
    if isinstance(graph.checkpointer, BaseCheckpointSaver) and (thread := _thread_updated(given, config)):
        _refuse(graph, given, graph.checkpointer.get_tuple(thread))


async def acheck(graph: _Graph, given: Any, config: RunnableConfig | None) -> None:
    if isinstance(graph.checkpointer, BaseCheckpointSaver) and (thread := _thread_updated(given, config)):
        _refuse(graph, given, await graph.checkpointer.aget_tuple(thread))


def _thread_updated(given: Any, config: RunnableConfig | None) -> RunnableConfig | None:
    place = (config or {}).get("configurable", {})
    if not (isinstance(given, Command) and isinstance(given.update, Mapping) and "thread_id" in place):
        return None
    return {"configurable": {"checkpoint_ns": "", **place, "thread_id": str(place["thread_id"])}}


def _refuse(graph: _Graph, given: Any, saved: CheckpointTuple | None) -> None:
    for task, key, _ in (saved and saved.pending_writes) or ():
        if task == THE_CALLER and key in given.update and isinstance(graph.channels.get(key), LastValue):
            raise UsageError(
                f"a Command has already updated '{key}' in this node, and LangGraph cannot take a second value",
                "Leave the key out of the Command. To change it again, first call update_state, with the config of "
                "the subgraph if the step is in a nested pattern.",
            )
