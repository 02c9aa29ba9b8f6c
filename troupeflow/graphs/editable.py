"""A pattern's graph as `update_state` reaches it, so that an edit loses nothing in silence."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from langchain_core.runnables import RunnableConfig
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, StateSnapshot, StateUpdate

from troupeflow.graphs.wiring import END, FINISH, Wiring
from troupeflow.state.config_keys import CHECKPOINTER
from troupeflow.state.errors import UsageError
from troupeflow.state.graph_state import PROGRESS

_Updates = Sequence[Sequence[StateUpdate]]


class EditableGraph(CompiledStateGraph[Any, Any, Any, Any]):
    @classmethod
    def of(cls, graph: CompiledStateGraph[Any, Any, Any, Any], wiring: Wiring, **changes: Any) -> Self:
        vars(graph.builder)["wiring"] = wiring  # The builder is shared by copies, which `with_config` makes.
        return cls(**{name: part for name, part in vars(graph).items() if not name.startswith("_")} | changes)

    def bulk_update_state(self, config: RunnableConfig, supersteps: _Updates) -> RunnableConfig:
        self._warn_of_outer_keys(supersteps)
        if not self._may_drop(config, supersteps):
            return super().bulk_update_state(config, supersteps)
        last = config
        for updates in supersteps:  # One at a time, since each changes which nodes are due.
            at = _moved(config, last)
            last = super().bulk_update_state(at, [self._with_branches(updates, self.get_state(at))])
        return last

    async def abulk_update_state(self, config: RunnableConfig, supersteps: _Updates) -> RunnableConfig:
        self._warn_of_outer_keys(supersteps)
        if not self._may_drop(config, supersteps):
            return await super().abulk_update_state(config, supersteps)
        last = config
        for updates in supersteps:
            at = _moved(config, last)
            last = await super().abulk_update_state(at, [self._with_branches(updates, await self.aget_state(at))])
        return last

    @property
    def _wiring(self) -> Wiring:
        wiring: Wiring = vars(self.builder)["wiring"]
        return wiring

    def _warn_of_outer_keys(self, supersteps: _Updates) -> None:
        """LangGraph drops a key that the graph does not have, and a nested pattern's lacks these."""
        given = [it[0].update if isinstance(it[0], Command) else it[0] for updates in supersteps for it in updates]
        for key in ("task", "messages", "output"):
            if key not in self.channels and any(isinstance(it, Mapping) and key in it for it in given):
                instead = (
                    "its last step's entry" if key == "output" else "`task`, or an earlier entry, in the outer state"
                )
                cause = f"The state of '{self.name}' has no `{key}`, so that edit is lost"
                warnings.warn(f"{cause}. Edit {instead} instead.", stacklevel=1)

    def _may_drop(self, config: RunnableConfig, supersteps: _Updates) -> bool:
        place = config.get("configurable", {})
        if not self._wiring.is_wide or (place.get("checkpoint_ns") and CHECKPOINTER not in place):  # A subgraph's.
            return False
        given = map(_stood_in_for, supersteps)
        return all(supersteps) and any(self._wiring.beside(it) or self._wiring.leaves_waiting(it) for it in given)

    def _with_branches(self, updates: Sequence[StateUpdate], now: StateSnapshot) -> Sequence[StateUpdate]:
        """LangGraph follows only the given node's edges, and forgets the nodes due beside it. Their join would hang."""
        nodes, stored = _stood_in_for(updates), now.values.get(PROGRESS, {})
        *others, last = updates
        given: Any = last[0] if isinstance(last[0], Command) else Command(update=last[0])
        has_ended = not now.tasks and stored.get("goto") == END
        if has_ended and self._wiring.leaves_waiting(nodes) and _is_for_steps(given.update):
            # The old output no longer counts as the end, so `refuse_dead_end` notices if no new one is reached.
            progress = {"goto": FINISH, "clock": stored.get("clock", [])}
            return [*others, StateUpdate(replace(given, update={**given.update, PROGRESS: progress}), *last[1:])]
        beside = self._wiring.beside(nodes)
        if given.goto or not (due := [task.name for task in now.tasks if task.name in beside]):
            return updates
        return [*others, StateUpdate(replace(given, goto=due), *last[1:])]


def refuse_dead_end(now: StateSnapshot) -> None:
    """For what cannot be kept, such as a node before the given one that another branch needs too."""
    stored = now.values.get(PROGRESS, {})
    has_stand_in = any("version" not in entry for entry in now.values.get("workspace", {}).values())
    # An update that gives no step's result, such as `as_node=END`, has ended the thread on purpose.
    was_ended = (now.metadata or {}).get("source") == "update" and not has_stand_in
    if not now.tasks and stored.get("goto") == FINISH:
        raise UsageError(
            "the output is still the old one, since update_state(…, as_node=…) gave only one of the branches that meet",
            "Go back to before they meet, with get_state_history, and pass the edit as Command(update=…).",
        )
    if not (now.tasks or was_ended) and stored.get("begun") and stored.get("goto") != END:
        raise UsageError(
            "the workflow cannot reach its end, since update_state(…, as_node=…) has passed over a step that it needs",
            "Go back to a checkpoint before that, from get_state_history, and pass the edit as Command(update=…).",
        )


def _stood_in_for(updates: Sequence[StateUpdate]) -> set[str | None]:
    return {update[1] for update in updates}


def _is_for_steps(update: object) -> bool:
    """A message that is added to a finished thread is for the next turn, and outdates no output."""
    return isinstance(update, Mapping) and bool(update.keys() - {"messages", "output"})


def _moved(config: RunnableConfig, to: RunnableConfig) -> RunnableConfig:
    """A checkpoint's own config lacks the caller's keys, such as a subgraph's checkpointer."""
    return {**config, "configurable": config.get("configurable", {}) | to.get("configurable", {})}
