"""A pattern's nodes and edges, and the one place where they become a LangGraph graph.

Every edge obeys the step's `halt` (a hold or a failure), so no pattern can forget to.
"""

import inspect
import re
import sys
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Annotated, Any, TypedDict

from langchain_core.runnables import RunnableConfig
from langgraph.channels import UntrackedValue
from langgraph.graph import END, START, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import Command, Send

from troupeflow.engine.execution import Paused
from troupeflow.engine.member import Member
from troupeflow.engine.step import Step
from troupeflow.state.outline import OutlineEdge, OutlineNode

__all__ = ["END", "START", "Wiring"]

Action = Callable[[Step], Awaitable[None]]
Chooser = Callable[[Step], str | Awaitable[str]]

# Every loop of a pattern has a cap of its own.
NO_RECURSION_LIMIT = sys.maxsize
# LangGraph visits every node of a graph at each start and superstep, so a longer chain runs as several graphs in turn.
SECTION_NODES = 32
_REFUSED_BY_LANGGRAPH = re.compile(r"[|:]|^__")


@dataclass
class Node:
    name: str
    id: str
    action: Action
    runs: str | None
    runs_plan: bool
    targets: list[str] = field(default_factory=list)
    choose: Chooser | None = None
    routes: Mapping[str, str] = field(default_factory=dict)


class _Nested(TypedDict):
    step: Annotated[Step, UntrackedValue]
    entries: Annotated[list[str], UntrackedValue]
    exits: Annotated[list[str], UntrackedValue]
    """Filled in place with the nodes that follow in another section."""


class Wiring:
    def __init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.entries: list[str] = []
        self._ids = {END: END}
        self._taken: set[str] = set()

    def node(self, name: str, action: Action, *, runs: str | None = None, runs_plan: bool = False) -> None:
        """`runs` is the key of the member that `action` runs, for pictures."""
        safe = _REFUSED_BY_LANGGRAPH.sub("_", name)
        while safe in self._taken:
            safe += "_"
        self._taken.add(safe)
        self.nodes[name], self._ids[name] = Node(name, safe, action, runs, runs_plan), safe

    def edge(self, source: str, *targets: str) -> None:
        """Several targets run at once."""
        (self.entries if source == START else self.nodes[source].targets).extend(targets)

    def branch(self, source: str, choose: Chooser, routes: Mapping[str, str]) -> None:
        """A conditional edge: `choose(step)` gives a label, and `routes` maps labels to nodes."""
        self.nodes[source].choose, self.nodes[source].routes = choose, routes

    @cached_property
    def width(self) -> int:
        """The most nodes that start at once. Read it only when the wiring is whole."""
        return max(len(self.entries), *(len(node.targets) for node in self.nodes.values()))

    def entry_ids(self, step: Step | None = None) -> list[str]:
        names = [step.progress.bookmark] if step and step.progress.bookmark else self.entries
        return [self._ids[name] for name in names]

    def destinations(self, node: Node) -> dict[str, str]:
        """The ids that may follow `node`, each with its label."""
        labelled = {self._ids[target]: label for label, target in node.routes.items()}
        return {self._ids[target]: "" for target in node.targets} | labelled

    async def advance(self, node: Node, step: Step) -> list[str]:
        """Run one node, and give the ids of those that follow."""
        try:
            if step.halt is None:
                await node.action(step)
                targets = node.targets
                if node.choose:
                    label = node.choose(step)
                    targets = [node.routes[await label if inspect.isawaitable(label) else label]]
                return [self._ids[target] for target in targets]
        except Exception as halt:  # Raised through LangGraph, it would cancel the nodes beside this one.
            step.halt = halt
            if isinstance(halt, Paused) and self.width == 1:
                step.progress.bookmark = node.name
        return [END]

    async def run(self, step: Step) -> None:
        config: RunnableConfig = {
            # A thread of its own keeps a host graph's checkpointer out: the journal is all that is stored.
            "configurable": {"thread_id": f"{step.journal.head.run_id}/{step.path}"},
            "recursion_limit": NO_RECURSION_LIMIT,
            "run_name": step.member.name,
        }
        if self.width > 1:  # A host's lower limit is inherited, and would make a competition's members queue.
            config["max_concurrency"] = self.width
        entries = self.entry_ids(step)
        while entries:
            state = _Nested(step=step, entries=entries, exits=[])
            await self._sections[entries[0]].ainvoke(state, config)
            entries = state["exits"]
        if step.halt:
            raise step.halt

    def outline(self, owner: Member) -> tuple[list[OutlineNode], list[OutlineEdge]]:
        nodes, edges = [], [OutlineEdge(source=START, target=self._ids[name]) for name in self.entries]
        for node in self.nodes.values():
            member = owner.child(node.runs).outline() if node.runs else None
            nodes.append(OutlineNode(id=node.id, step=node.runs, member=member, runs_plan=node.runs_plan))
            routes = [*((None, target) for target in node.targets), *node.routes.items()]
            edges += [OutlineEdge(source=node.id, target=self._ids[target], label=label) for label, target in routes]
        return nodes, edges

    @cached_property
    def _sections(self) -> dict[str, CompiledStateGraph[_Nested]]:
        """Each node's id, to the graph that holds it. Nodes that run at once must share one."""
        nodes = list(self.nodes.values())
        sections: dict[str, CompiledStateGraph[_Nested]] = {}
        size = len(nodes) if self.width > 1 else SECTION_NODES
        for start in range(0, len(nodes), size):
            section = {node.id: node for node in nodes[start : start + size]}
            sections |= dict.fromkeys(section, self._graph_of(section))
        return sections

    def _graph_of(self, section: Mapping[str, Node]) -> CompiledStateGraph[_Nested]:
        def runner(node: Node) -> Any:
            async def run(state: _Nested) -> Command[Any]:
                following = await self.advance(node, state["step"])
                state["exits"].extend(each for each in following if each not in section and each != END)
                return Command(goto=[each for each in following if each in section])

            return run

        async def enter(state: _Nested) -> list[Send]:
            # Plain edges would start them in alphabetical order, and not as they were written.
            return [Send(node_id, state) for node_id in state["entries"]]

        graph = StateGraph(_Nested)
        for node in section.values():
            graph.add_node(node.id, runner(node), input_schema=_Nested)
        graph.add_conditional_edges(START, enter)
        return graph.compile(checkpointer=False)
