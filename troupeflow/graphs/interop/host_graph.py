"""The graph that `compile()` gives."""

import contextlib
import copy
import re
import warnings
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import ensure_config, merge_configs
from langchain_core.runnables.graph import Graph
from langgraph.channels import LastValue
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import Command, Overwrite

from troupeflow.engine.member import Member
from troupeflow.engine.user_config import NO_RECURSION_LIMIT
from troupeflow.graphs import builder
from troupeflow.graphs.editable import EditableGraph, refuse_dead_end
from troupeflow.graphs.interop import joins, released_threads, second_updates
from troupeflow.graphs.interop.checkpointed import Caller
from troupeflow.graphs.interop.outer_graph import outer_graph
from troupeflow.graphs.interop.outermost import Definition, Outermost
from troupeflow.graphs.invocation import current
from troupeflow.graphs.wiring import PAUSE, Wiring
from troupeflow.journal.opening import open_store
from troupeflow.journal.saver import StoreSaver
from troupeflow.journal.versions import with_short_versions
from troupeflow.state.config_keys import CHECKPOINTER, READ, RESUMING
from troupeflow.state.graph_state import PROGRESS, WorkflowResult
from troupeflow.state.scoped import scoped
from troupeflow.state.typed_state import TypedState

_NO_MORE: Any = object()
_OURS: dict[str, Callable[[Any], Any]] = {
    "run_id": lambda value: re.fullmatch("[0-9a-f]{12}|[0-9a-f]{20}", str(value)),
    "workspace": lambda value: isinstance(value, dict) and all(isinstance(it, dict) for it in value.values()),
}


def workflow_of(graph: "HostedGraph") -> Member:
    return graph._definition.flow


def compile_workflow(
    flow: Member, wiring: Wiring, schema: TypedState, checkpointer: Any, **options: Any
) -> "HostedGraph":
    if not (checkpointer is None or isinstance(checkpointer, BaseCheckpointSaver | bool)):
        checkpointer = StoreSaver(open_store(checkpointer))
    graph = outer_graph(definition := Definition(flow, wiring, schema))
    vars(graph)["definition"] = definition  # The builder is shared by copies, which `with_config` makes.
    options = released_threads.breakpoints(flow, wiring, options)
    compiled = graph.compile(checkpointer, **{**options, "name": options.get("name") or flow.name})
    builder.show_subgraphs(compiled, wiring, schema)
    # Sync `invoke` has a thread a node, and stores with the same pool.
    config = {"recursion_limit": NO_RECURSION_LIMIT, "max_concurrency": wiring.concurrency}
    streamed = [key for key in compiled.stream_channels_list if key not in released_threads.KEYS]
    channels = joins.with_clearable(compiled.channels)
    return HostedGraph.of(compiled, wiring, config=config, stream_channels=streamed, channels=channels)


class HostedGraph(EditableGraph):
    """LangGraph's own graph, with three additions.

    Each call brings its nodes what cannot be stored. Its notebook picture is drawn here, not by a remote service. And
    as a node of another graph it gives that graph's keys only what it wrote, since keys that it only read would collide
    with a parallel node's, or be appended twice.
    """

    def fingerprint_parts(self) -> Any:
        """Its nodes do not hold the workflow: each call brings it."""
        flow, stops = self._definition.flow, (self.interrupt_before_nodes, self.interrupt_after_nodes)
        return (flow, self.builder.input_schema, stops, (self.config or {}).get("configurable"))

    def stream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Iterator[Any]:
        second_updates.check(self, input, config)
        invocation, as_node = self._invocation(input, config, is_sync=True), _is_run_as_node(config, options)
        input, options = self._input(input, invocation.from_host), self._options(options, as_node)
        chunks: Any = super(HostedGraph, self._for_one_call()).stream(input, config, **options)
        with contextlib.closing(chunks):
            while True:
                with scoped(current, invocation):  # Only while the graph works: the caller runs between the chunks.
                    if (chunk := next(chunks, _NO_MORE)) is _NO_MORE:
                        break
                yield self._written(chunk, config) if as_node else chunk
        if invocation.may_be_stuck and (thread := self._stored_thread(config)):
            refuse_dead_end(self.get_state(thread))

    async def astream(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> AsyncIterator[Any]:
        await second_updates.acheck(self, input, config)
        invocation, as_node = self._invocation(input, config, is_sync=False), _is_run_as_node(config, options)
        input, options = self._input(input, invocation.from_host), self._options(options, as_node)
        chunks: Any = super(HostedGraph, self._for_one_call()).astream(input, config, **options)
        async with contextlib.aclosing(chunks):
            while True:
                with scoped(current, invocation):
                    if (chunk := await anext(chunks, _NO_MORE)) is _NO_MORE:
                        break
                yield self._written(chunk, config) if as_node else chunk
        if invocation.may_be_stuck and (thread := self._stored_thread(config)):
            refuse_dead_end(await self.aget_state(thread))

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        as_node = _is_run_as_node(config, options)
        state = super().invoke(input, config, **options | self._output_keys(as_node))
        return self._written(state, config) if as_node else state

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        as_node = _is_run_as_node(config, options)
        state = await super().ainvoke(input, config, **options | self._output_keys(as_node))
        return self._written(state, config) if as_node else state

    def get_graph(self, config: RunnableConfig | None = None, *, xray: int | bool = False) -> Graph:
        return self._without_unused(super().get_graph(config, xray=xray))

    async def aget_graph(self, config: RunnableConfig | None = None, *, xray: int | bool = False) -> Graph:
        return self._without_unused(await super().aget_graph(config, xray=xray))

    def _repr_mimebundle_(self, **_: Any) -> dict[str, Any]:
        from troupeflow.views.drawing import mimebundle

        return mimebundle(self._definition.flow.outline())

    @property
    def _definition(self) -> Definition:
        definition: Definition = vars(self.builder)["definition"]
        return definition

    def _stored_thread(self, config: RunnableConfig | None) -> RunnableConfig | None:
        place = merge_configs(self.config, ensure_config(config)).get("configurable", {})
        saver = place.get(CHECKPOINTER, self.checkpointer)
        if self.checkpointer is False or not isinstance(saver, BaseCheckpointSaver):
            return None
        return {"configurable": {key: it for key, it in place.items() if key != "checkpoint_id"}}

    def _for_one_call(self) -> "HostedGraph":
        """A copy, so that `checkpointer` stays the object that the user gave."""
        graph = copy.copy(self)
        graph.checkpointer = with_short_versions(self.checkpointer)
        return graph

    def _invocation(self, given: Any, config: RunnableConfig | None, is_sync: bool) -> Outermost:
        from_host = self._taken_from_host(given, config)
        resumes = isinstance(given, Command) and given.resume is not None
        is_unknown = not resumes and _is_inside_a_node(config := ensure_config(config))
        at_once = (config or {}).get("max_concurrency") or (self.config or {}).get("max_concurrency")
        is_asked_for = at_once != self._definition.wiring.concurrency
        loses_answers = self.checkpointer is False and bool((config or {}).get("configurable", {}).get(RESUMING))
        caller = Caller(is_sync, None if is_unknown else resumes, at_once if is_asked_for else None, loses_answers)
        return Outermost(self._definition, caller, from_host)

    def _options(self, given: dict[str, Any], as_node: bool) -> dict[str, Any]:
        return released_threads.breakpoints(self._definition.flow, self._wiring, given) | self._output_keys(as_node)

    def _output_keys(self, as_node: bool) -> dict[str, Any]:
        keys = [*WorkflowResult.__annotations__, PROGRESS, *self._definition.schema.hints]
        return {"output_keys": keys} if as_node else {}

    def _taken_from_host(self, given: Any, config: RunnableConfig | None) -> dict[str, Any]:
        """The keys of the input that are the host's own values, and that the workflow starts from as they are."""
        if not _is_inside_a_node(config) or isinstance(given, Command):
            return {}
        schema, values, plain = self._definition.schema, _as_dict(given), _plain_keys_of_host(config)
        held = {key: it.get() for key, it in _channels_of_host(config).items() if key in values and it.is_available()}
        shared = schema.values_in({key: values[key] for key in held})
        keys = shared.keys() - schema.changed(held, shared).keys()
        keys |= {"task"} if "task" in held and held["task"] is values["task"] else set()
        keys |= {"messages"} if "messages" in held and held["messages"] == values["messages"] else set()
        keys -= {key for key in plain & shared.keys() if schema.has_reducer(key)}
        return {key: it for key, it in values.items() if key in keys}

    def _input(self, given: Any, taken: dict[str, Any]) -> Any:
        """An input goes through the reducers, onto what `compile(True)` has kept. A host's own values must not."""
        schema = self._definition.schema
        whole = schema.replacing(schema.values_in(taken))
        return _as_dict(given) | whole if whole else given

    def _written(self, state: dict[str, Any], config: RunnableConfig | None) -> dict[str, Any]:
        """What it added to each key; or the whole value, where the host's key has no reducer to add that."""
        schema = self._definition.schema
        left_out = {PROGRESS, *schema.hints, *_keys_with_other_meanings(config)}
        own = {key: value for key, value in state.items() if key not in left_out}
        if "as_node" not in state.get(PROGRESS, {}):
            return own
        initial, made = state[PROGRESS]["as_node"]
        start = schema.load(initial)
        if any(initial.get(key) for key, _ in made) and PROGRESS in _channels_of_host(config):
            cause = "Inside a step, batch(), with_retry() and chains give only what a compiled workflow wrote"
            warnings.warn(f"{cause}. For its whole state, call invoke(state) with no config.", stacklevel=1)
        written = dict(merged := schema.merged(start, [(key, schema.typed(key, data)) for key, data in made]))
        written |= schema.updates_between(start, schema.changed(schema.fold(start, written.items()), state))
        several = Counter(key for key, _ in merged)
        for key in (key for key in several if several[key] > 1 and isinstance(written[key], Overwrite)):
            warnings.warn(
                f"The workflow's updates of '{key}' cannot be joined into one, so they replace the graph's value, and "
                "what a parallel node writes there is lost. Use a reducer that joins, such as operator.add.",
                stacklevel=1,
            )
        written["messages"] = state.get("messages", [])[-1:]
        return own | written | {key: state[key] for key in written.keys() & _plain_keys_of_host(config)}

    def _without_unused(self, drawn: Graph) -> Graph:
        reached = {edge.target for edge in drawn.edges}
        for name in {PAUSE, *released_threads.former_nodes(self._definition.flow, self._definition.wiring)} - reached:
            drawn.remove_node(drawn.nodes[name])
        return drawn


def _as_dict(state: Any) -> dict[str, Any]:
    return state if isinstance(state, dict) else getattr(state, "__dict__", {})


def _is_inside_a_node(config: RunnableConfig | None) -> bool:
    config = config or {}
    return bool(config.get("configurable", {}).get("checkpoint_ns")) and "langgraph_node" in config.get("metadata", {})


def _channels_of_host(config: RunnableConfig | None) -> dict[str, Any]:
    read = (config or {})["configurable"].get(READ)
    return dict(read.args[1]) if read else {}


def _plain_keys_of_host(config: RunnableConfig | None) -> set[str]:
    return {key for key, channel in _channels_of_host(config).items() if isinstance(channel, LastValue)}


def _keys_with_other_meanings(config: RunnableConfig | None) -> Iterator[str]:
    """A host may have a `run_id` or a `workspace` of its own. It then holds something that no workflow wrote."""
    held = {key: it.get() for key, it in _channels_of_host(config).items() if key in _OURS and it.is_available()}
    return (key for key, value in held.items() if value and not _OURS[key](value))


def _is_run_as_node(config: RunnableConfig | None, options: dict[str, Any]) -> bool:
    return _is_inside_a_node(config) and not options.keys() & {"stream_mode", "output_keys", "version"}
