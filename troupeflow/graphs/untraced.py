"""A pattern's graph whose nodes make no spans. A `Run` replays its nodes, so only its steps can tell what is work."""

import asyncio
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.runnables.config import set_config_context
from langgraph.graph import START
from langgraph.graph.state import CompiledStateGraph


def with_untraced_nodes(graph: CompiledStateGraph[Any, Any, Any, Any]) -> CompiledStateGraph[Any, Any, Any, Any]:
    nodes = {name: node.copy({}) for name, node in graph.nodes.items()}
    for name, node in nodes.items():
        node.node = _Untraced(node.flat_writers if name == START else [node.bound, *node.flat_writers])
    return graph.copy({"nodes": nodes})


class _Untraced(Runnable[Any, Any]):
    """A node's work and then its writes, as LangGraph does them, but with no span around the two."""

    def __init__(self, parts: list[Runnable[Any, Any]]) -> None:
        self._work, *self._writers = parts

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        raise NotImplementedError("a Run invokes its graphs with ainvoke")

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        own: RunnableConfig = {**(config or {})}
        own.pop("run_name", None)  # It would go to the first span inside.
        with set_config_context(own) as context:
            output = await asyncio.create_task(self._work.ainvoke(input, own), context=context)
        for writer in self._writers:
            output = await writer.ainvoke(output, own)
        return output
