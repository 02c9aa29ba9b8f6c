"""A pattern's nodes and edges, as its `wire` method declares them."""

import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NoReturn

import networkx as nx
from langgraph.graph import END, START

from troupeflow.engine.member import Member
from troupeflow.engine.step import Result, Step
from troupeflow.state.errors import UsageError
from troupeflow.state.outline import OutlineEdge, OutlineNode

__all__ = ["END", "START", "Wiring"]

Action = Callable[[Step], Awaitable[None] | None]
Chooser = Callable[[Step], str | Awaitable[str]]

BEGIN, ENTER, FINISH, PAUSE = "@start", "@enter", "@finish", "@pause"
_REFUSED_BY_LANGGRAPH = re.compile(r"[|:]|^__")


@dataclass
class Node:
    name: str
    id: str
    rank: int
    action: Action
    runs: str | None
    runs_plan: bool
    skippable: bool
    targets: list[str] = field(default_factory=list)
    choose: Chooser | None = None
    routes: Mapping[str, str] = field(default_factory=dict)
    fans_out: bool = False
    """Its routes are "each" and "none"."""
    for_each: bool = False
    max_parallel: int | None = None


class Wiring:
    """What a pattern's `wire` is given. It becomes a LangGraph `StateGraph`, node for node and edge for edge."""

    def __init__(self, owner: Member) -> None:
        self.owner = owner
        self.nodes: dict[str, Node] = {}
        self.entries: list[str] = []
        self.make_output: Callable[[Step], Result] | None = None
        self.in_one_node: Wiring | None = None
        self.graphs: dict[object, Any] = {}
        self._edges: list[tuple[str, str]] = []
        self._branches: list[tuple[str, Chooser, Mapping[str, str]]] = []
        self._fans: list[tuple[str, str, str, int | None]] = []
        self._ids = {BEGIN, ENTER, FINISH, PAUSE}

    def node(
        self, name: str, action: Action, *, runs: str | None = None, runs_plan: bool = False, skippable: bool = False
    ) -> None:
        """`action(step)` does the node's work. `runs` is the key of the member that it runs, if there is one.

        `runs_plan` marks a node whose steps are known only at run time. A `skippable` node only makes the entry of its
        own name, so LangGraph's `update_state(…, as_node=name)` may give that entry in its place.
        """
        if name in self.nodes or name in (START, END):
            self._refuse(f"has two nodes called '{name}'", "Give each a name of its own.")
        safe = _REFUSED_BY_LANGGRAPH.sub("_", name)
        while safe in self._ids:
            safe += "_"
        self._ids.add(safe)
        self.nodes[name] = Node(name, safe, len(self.nodes), action, runs, runs_plan, skippable)

    def edge(self, source: str, *targets: str) -> None:
        """Several targets run side by side. Where such branches meet again, the node waits for them all."""
        self._edges += [(source, target) for target in targets]

    def branch(self, source: str, choose: Chooser, routes: Mapping[str, str]) -> None:
        """A conditional edge: `choose(step)` gives a label, and `routes` maps labels to nodes."""
        self._branches.append((source, choose, routes))

    def fan_out(self, source: str, target: str, *, then: str, max_parallel: int | None = None) -> None:
        """Run the node `target` for each item of the list that `source` carries, side by side, and `then` once.

        `target` finds its item in `step.carry`, and a name for its step in `step.item`. `then` finds the whole list.
        """
        self._fans.append((source, target, then, max_parallel))
        self.edge(target, then)

    def output(self, make: Callable[[Step], Result]) -> None:
        """`make(step)` gives the pattern's result at the end, in place of the last node's `carry`."""
        self.make_output = make

    def without_barrier(self, action: Action) -> None:
        """Where nothing is checkpointed, `action` does the work of all the nodes, so none waits for a superstep."""
        self.in_one_node = whole = Wiring(self.owner)
        whole.node("execute", action)
        whole.edge(START, "execute")

    def checked(self) -> "Wiring":
        """Connect what was declared, and refuse what cannot run."""
        for source, target in dict.fromkeys(self._edges):
            self._known(target, END)
            (self.entries if source == START else self.nodes[self._known(source)].targets).append(target)
        for source, choose, routes in self._branches:
            node = self.nodes[self._known(source)]
            if node.targets or node.choose:
                self._refuse(f"has both a branch and another edge from '{source}'", "Keep one of them.")
            node.choose, node.routes = choose, {label: self._known(target, END) for label, target in routes.items()}
        for source, target, then, max_parallel in self._fans:
            node, each = self.nodes[self._known(source)], self.nodes[target]
            node.fans_out, node.routes = True, {"each": target, "none": then}
            each.for_each, each.max_parallel = True, max_parallel
        for node in self.nodes.values():
            node.targets = node.targets or ([] if node.routes else [END])
            if node.runs is not None and node.runs not in self.owner.members:
                self._refuse(f"runs '{node.runs}', which is not a member", "Add it with self.add_member.")
        if not self.entries or END in self.entries:
            self._refuse("has no edge from START to a node", "Add graph.edge(START, first_node).")
        plain = nx.DiGraph((name, target) for name, node in self.nodes.items() for target in node.targets)
        if not nx.is_directed_acyclic_graph(plain) or not nx.has_path(self._graph, START, END):
            self._refuse("has a loop with no way out", "Use graph.branch, with a route that leads to END.")
        if self.in_one_node:
            self.in_one_node.checked().make_output = self.make_output
        self.joins  # noqa: B018
        return self

    def id_of(self, name: str) -> str:
        """The node's name in LangGraph, which refuses some characters."""
        return name if name in (START, END) else self.nodes[name].id

    def sources(self, name: str) -> list[str]:
        """The nodes that have an edge to this one."""
        return [START] if name != END and self.nodes[name].for_each else list(self._graph.predecessors(name))

    def beside(self, ids: set[str | None]) -> set[str]:
        """The ids of the nodes that come neither before nor after any of these. Empty if one is not the pattern's."""
        names = [name for name, node in self.nodes.items() if node.id in ids]
        lines = (nx.ancestors(self._graph, name) | nx.descendants(self._graph, name) for name in names)
        in_line = set(names).union(*lines) if len(names) == len(ids) else self.nodes.keys()
        return {node.id for name, node in self.nodes.items() if name not in in_line and not node.for_each}

    def leaves_waiting(self, ids: set[str | None]) -> bool:
        """Whether going on from only these nodes reaches a join that also waits for another."""
        names = [name for name, node in self.nodes.items() if node.id in ids]
        reached = set(names).union(*(nx.descendants(self._graph, name) for name in names))
        awaited = ({*self.sources(name)} - {START} for name, is_sure in self.joins.items() if is_sure)
        return any(sources & reached and sources - reached for sources in awaited)

    def way_out(self, node: Node) -> str:
        """The label of the node's shortest way to the end."""
        distance = nx.shortest_path_length(self._graph, target=END)
        return min(node.routes, key=lambda label: distance.get(node.routes[label], len(distance)))

    @property
    def concurrency(self) -> int:
        """For LangGraph's `max_concurrency`. Sync `invoke` has a thread a node, and stores with the same pool."""
        return sum(node.max_parallel or 1 for node in self.nodes.values()) + 8

    @cached_property
    def is_wide(self) -> bool:
        """Whether any nodes run side by side."""
        return len(self.entries) > 1 or any(len(node.targets) > 1 for node in self.nodes.values())

    @cached_property
    def joins(self) -> dict[str, bool]:
        """The nodes where branches meet. True if every source is sure to run, so the node can wait for just those."""
        meeting = [name for name in (*self.nodes, END) if self.is_wide and len(self.sources(name)) > 1]
        if not self._branches and not self._fans:
            return dict.fromkeys(meeting, True)
        above = nx.immediate_dominators(self._graph, START)
        joins = {name: self._has_no_choice(above[name], name) for name in meeting if name in above}
        unsure = [name for name, sure in joins.items() if not sure and self._is_forked(above[name], name)]
        for first, second in ((first, second) for first in unsure for second in unsure if first != second):
            if second != END and first in self._between(above[second], second) and above[first] == above[second]:
                self._refuse(
                    f"cannot tell when '{second}' should stop waiting", "Nest one fork as a pattern of its own."
                )
        return {name: sure for name, sure in joins.items() if sure or name in unsure}

    def outline(self) -> tuple[list[OutlineNode], list[OutlineEdge]]:
        """The nodes and edges as plain data, from which pictures are drawn."""
        nodes, edges = [], [OutlineEdge(source=START, target=self.id_of(name)) for name in self.entries]
        for node in self.nodes.values():
            member = self.owner.child(node.runs).outline() if node.runs else None
            nodes.append(OutlineNode(id=node.id, step=node.runs, member=member, runs_plan=node.runs_plan))
            routes = [*((None, target) for target in node.targets), *node.routes.items()]
            edges += [OutlineEdge(source=node.id, target=self.id_of(target), label=label) for label, target in routes]
        return nodes, edges

    @cached_property
    def _graph(self) -> "nx.DiGraph[str]":
        graph: nx.DiGraph[str] = nx.DiGraph((START, name) for name in self.entries)
        graph.add_nodes_from([*self.nodes, END])
        graph.add_edges_from((name, to) for name, it in self.nodes.items() for to in (*it.targets, *it.routes.values()))
        return graph

    def _between(self, fork: str, join: str) -> set[str]:
        return {fork, *nx.ancestors(nx.restricted_view(self._graph, [], list(self._graph.in_edges(fork))), join)}

    def _has_no_choice(self, fork: str, join: str) -> bool:
        return not any(self.nodes[name].routes for name in self._between(fork, join) - {START})

    def _is_forked(self, fork: str, join: str) -> bool:
        ways = (self.entries if name == START else self.nodes[name].targets for name in self._between(fork, join))
        return any(len(targets) > 1 for targets in ways)

    def _known(self, name: str, *also: str) -> str:
        if name not in self.nodes and name not in also:
            self._refuse(f"has an edge at '{name}', which is not a node", f"Its nodes are: {', '.join(self.nodes)}.")
        return name

    def _refuse(self, cause: str, remedy: str) -> NoReturn:
        raise UsageError(f"the wiring of {type(self.owner).__name__} {cause}", remedy)
