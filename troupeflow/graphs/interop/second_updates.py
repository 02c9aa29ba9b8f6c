"""Refuses a `Command(update=…)` that would leave a thread unreadable.

LangGraph keeps such an update as a pending write until the waiting node ends. An agent's whole turn is one node, so
two answers may each bring a value for one key. A key with no reducer cannot take both.
"""

import uuid
from collections.abc import Mapping
from typing import Any

from langgraph.channels import LastValue
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.pregel import Pregel
from langgraph.types import Command

from troupeflow.state.errors import UsageError

_THE_CALLERS = str(uuid.UUID(int=0))


def saver_to_ask(graph: Pregel[Any, Any, Any, Any], given: Any, config: Any) -> BaseCheckpointSaver[Any] | None:
    """None if this call can bring no second update."""
    has_update = isinstance(given, Command) and isinstance(given.update, Mapping)
    has_thread = "thread_id" in (config or {}).get("configurable", {})
    saver = graph.checkpointer
    return saver if has_update and has_thread and isinstance(saver, BaseCheckpointSaver) else None


def refuse(graph: Pregel[Any, Any, Any, Any], given: Any, saved: CheckpointTuple | None) -> None:
    for task, key, _ in (saved and saved.pending_writes) or ():
        if task == _THE_CALLERS and key in given.update and isinstance(graph.channels.get(key), LastValue):
            raise UsageError(
                f"a Command has already updated '{key}' in this node, and LangGraph cannot take a second value",
                "Leave the key out of the Command. To change it again, first call update_state, with the config of "
                "the subgraph if the step is in a nested pattern.",
            )
