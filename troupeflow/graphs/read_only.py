"""A member graph as LangGraph's tools see it. Its checkpoints are in the step's journal, where no edit could reach."""

from collections.abc import Iterator
from functools import cache
from typing import Any, NoReturn

from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel
from langgraph.types import StateSnapshot

from troupeflow.state.config_keys import CHECKPOINTER
from troupeflow.state.errors import UsageError


def read_only(graph: Any) -> Any:
    if not isinstance(graph, Pregel) or isinstance(graph, _ReadOnly):
        return graph
    kind: type = type(graph)
    return _subclass_of(kind)(**{name: part for name, part in vars(graph).items() if not name.startswith("_")})


@cache
def _subclass_of(kind: type) -> Any:
    return type(kind.__name__, (_ReadOnly, kind), {})


class _ReadOnly(Pregel[Any, Any, Any, Any]):
    def bulk_update_state(self, *_: Any, **__: Any) -> NoReturn:
        raise UsageError(
            f"the graph '{self.name}' runs as one step of a workflow, so its own state cannot be edited",
            "Give the new value as the answer to its interrupt(), or edit the step's entry when it has finished.",
        )

    async def abulk_update_state(self, *_: Any, **__: Any) -> NoReturn:
        self.bulk_update_state()

    def get_state(self, config: RunnableConfig, **options: Any) -> StateSnapshot:
        return _leading_here(super().get_state(config, **options))

    async def aget_state(self, config: RunnableConfig, **options: Any) -> StateSnapshot:
        return _leading_here(await super().aget_state(config, **options))

    def get_subgraphs(self, **options: Any) -> Iterator[tuple[str, Any]]:
        return ((name, read_only(inner)) for name, inner in super().get_subgraphs(**options))


def _leading_here(snapshot: StateSnapshot) -> StateSnapshot:
    """An empty snapshot's config has the checkpointer in it, and with that the outermost graph would take an edit."""
    place = {key: it for key, it in snapshot.config["configurable"].items() if key != CHECKPOINTER}
    return snapshot._replace(config={"configurable": place})
