"""Where a compiled workflow meets the LangGraph around it."""

from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph

from troupeflow.engine.member import Member
from troupeflow.journal.opening import Checkpointer, open_store
from troupeflow.journal.saver import StoreSaver
from troupeflow.state.graph_state import WorkflowResult

# LangGraph has no public way for a node to reach its checkpointer. A test pins this key.
_CHECKPOINTER = "__pregel_checkpointer"


def host_saver(config: RunnableConfig) -> Checkpointer:
    saver = config["configurable"].get(_CHECKPOINTER)
    if isinstance(saver, StoreSaver):
        return saver.store
    return saver if isinstance(saver, BaseCheckpointSaver) else None


def is_subgraph(config: RunnableConfig) -> bool:
    """`config` is one of our nodes'."""
    return "|" in config["configurable"].get("checkpoint_ns", "")


class HostedGraph(CompiledStateGraph[Any, Any, Any, Any]):
    """Differs from LangGraph's own in two ways.

    Its notebook picture is drawn here, not by a remote service. And as a node of another graph it gives back only what
    it wrote, since keys that it only read would collide with a parallel node's, or be appended twice.
    """

    @classmethod
    def of(
        cls,
        graph: StateGraph[Any, Any, Any, Any],
        flow: Member,
        checkpointer: Checkpointer,
        keys: list[str],
        config: RunnableConfig,
    ) -> "HostedGraph":
        if not (checkpointer is None or isinstance(checkpointer, BaseCheckpointSaver)):
            checkpointer = StoreSaver(open_store(checkpointer))
        compiled = graph.compile(checkpointer=checkpointer, name=flow.name).with_config(config)
        compiled.__class__ = cls
        assert isinstance(compiled, cls)
        compiled.stream_channels = keys
        compiled.output_channels = [key for key in keys if key != "task"]
        vars(graph)["workflow"] = flow  # The builder is shared by copies, which `with_config` makes.
        return compiled

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return super().invoke(input, config, **_output_keys(config) | options)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        return await super().ainvoke(input, config, **_output_keys(config) | options)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        from troupeflow.views.drawing import mimebundle

        return mimebundle(vars(self.builder)["workflow"].outline())


def _output_keys(config: RunnableConfig | None) -> dict[str, Any]:
    inside_a_node = (config or {}).get("configurable", {}).get("checkpoint_ns")
    return {"output_keys": list(WorkflowResult.__annotations__)} if inside_a_node else {}
