"""Joins that forget which branches have arrived, when the workflow starts again.

LangGraph's own remember a branch that `update_state(…, as_node=…)` gave. In each later turn, the join would then run
before that branch has.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.channels import NamedBarrierValue

from troupeflow.state.config_keys import READ, SEND


class _Join(NamedBarrierValue[Any]):
    def update(self, values: Sequence[Any]) -> bool:
        if None not in values:
            return super().update(values)
        self.seen = set()
        return True


def with_clearable(channels: Mapping[str, Any]) -> dict[str, Any]:
    return {key: _Join(str, it.names) if type(it) is NamedBarrierValue else it for key, it in channels.items()}


def clear(node: RunnableConfig) -> None:
    """A node's update reaches only the state's keys."""
    channels = node["configurable"][READ].args[1]
    node["configurable"][SEND]([(key, None) for key, it in channels.items() if isinstance(it, _Join) and it.seen])
