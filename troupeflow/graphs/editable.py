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
        if self._may_drop(config, supersteps):
            supersteps = self._with_branches(supersteps, self.get_state(config))
        return super().bulk_update_state(config, supersteps)

    async def abulk_update_state(self, config: RunnableConfig, supersteps: _Updates) -> RunnableConfig:
        self._warn_of_outer_keys(supersteps)
        if self._may_drop(config, supersteps):
            supersteps = self._with_branches(supersteps, await self.aget_state(config))
        return await super().abulk_update_state(config, supersteps)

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
        return bool(supersteps and supersteps[-1] and self._wiring.beside(_stood_in_for(supersteps)))

    def _with_branches(self, supersteps: _Updates, now: StateSnapshot) -> _Updates:
        """LangGraph follows only the given node's edges, and forgets the nodes due beside it. Their join would hang."""
        beside = self._wiring.beside(_stood_in_for(supersteps))
        *earlier, (*others, last) = supersteps
        given: Any = last[0] if isinstance(last[0], Command) else Command(update=last[0])
        stored = now.values.get(PROGRESS, {})
        if not now.tasks and stored.get("goto") == END and isinstance(given.update, Mapping):
            # The old output no longer counts as the end, so `refuse_dead_end` notices if no new one is reached.
            given = replace(
                given, update={**given.update, PROGRESS: {"goto": FINISH, "clock": stored.get("clock", [])}}
            )
            return [*earlier, [*others, StateUpdate(given, *last[1:])]]
        if given.goto or not (due := [task.name for task in now.tasks if task.name in beside]):
            return supersteps
        return [*earlier, [*others, StateUpdate(replace(given, goto=due), *last[1:])]]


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


def _stood_in_for(supersteps: _Updates) -> set[str | None]:
    return {update[1] for updates in supersteps for update in updates}
