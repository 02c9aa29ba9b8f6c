"""Asks Graphviz where boxes and curves go. It gets sizes and no text, so a run's picture holds still as it goes."""

import math
import threading
from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import networkx as nx

from troupeflow.state.errors import missing_extra

MARGIN = 16
LABEL_HEIGHT = 16
HEADER_HEIGHT = 20
PAGE_WIDTH = 1040
# Past this many links, Graphviz's search for the best layout takes seconds, so it is cut short.
_MANY_LINKS = 600
_LONG_CHAIN = 10
_CHAIN_GAP = 30
# Graphviz keeps global state.
_one_at_a_time = threading.Lock()

Point = tuple[float, float]


class Item(NamedTuple):
    """For a group, `width` is that of its header."""

    id: str
    parent: str | None
    is_group: bool
    width: int
    height: int


class Wire(NamedTuple):
    source: str
    target: str
    label_width: int
    goes_back: bool
    """Left to itself, Graphviz breaks a cycle anywhere, and may put a loop's last step first."""


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float


class Curve(NamedTuple):
    """Cubic Bézier points, the arrow's tip and the label's centre."""

    points: list[Point]
    tip: Point
    label: Point | None


@dataclass(frozen=True)
class Layout:
    width: float
    height: float
    boxes: dict[str, Box]
    curves: dict[int, Curve]


@lru_cache(maxsize=32)
def lay_out(items: tuple[Item, ...], wires: tuple[Wire, ...]) -> Layout:
    """Left to right if that fits a page. Else a long chain winds, and the rest goes whichever way is narrower."""
    across = _graphviz(items, wires, "LR")
    if across.width <= PAGE_WIDTH:
        return across
    if len(items) > _LONG_CHAIN and (chain := _chain(items, wires)):
        return _wound(chain, wires)
    return min(across, _graphviz(items, wires, "TB"), key=lambda layout: layout.width)


def _chain(items: tuple[Item, ...], wires: tuple[Wire, ...]) -> list[Item] | None:
    """The items in order, if each just leads to the next."""
    graph = nx.DiGraph([(wire.source, wire.target) for wire in wires])
    is_simple = len(wires) == len(items) - 1 and len(graph) == len(items) and not any(w.label_width for w in wires)
    if not is_simple or not nx.is_directed_acyclic_graph(graph) or nx.dag_longest_path_length(graph) < len(wires):
        return None
    by_id = {item.id: item for item in items}
    return [by_id[name] for name in nx.topological_sort(graph)]


def _wound(chain: list[Item], wires: tuple[Wire, ...]) -> Layout:
    """Rows that run to the right and to the left in turn."""
    width, height = max(item.width for item in chain) + _CHAIN_GAP, max(item.height for item in chain) + _CHAIN_GAP
    columns = (PAGE_WIDTH - 2 * MARGIN) // width
    boxes, centres = {}, {}
    for index, item in enumerate(chain):
        row, column = divmod(index, columns)
        x, y = ((columns - 1 - column if row % 2 else column) + 0.5) * width, (row + 0.5) * height
        centres[item.id] = x, y
        boxes[item.id] = Box(x - item.width / 2, y - item.height / 2, item.width, item.height)
    curves = {}
    for index, wire in enumerate(wires):
        (x1, y1), (x2, y2), tail, head = *map(centres.__getitem__, wire[:2]), boxes[wire.source], boxes[wire.target]
        right, down = (x2 > x1) - (x2 < x1), y2 > y1
        start = x1 + right * tail.width / 2, y1 + down * tail.height / 2
        tip = x2 - right * head.width / 2, y2 - down * head.height / 2
        end = tip[0] - right * 7, tip[1] - down * 7
        curves[index] = Curve([start, start, end, end], tip, None)
    return Layout(columns * width, math.ceil(len(chain) / columns) * height, boxes, curves)


def _blank(width: int, height: int) -> str:
    return f'<<TABLE BORDER="0" FIXEDSIZE="TRUE" WIDTH="{width}" HEIGHT="{height}"><TR><TD></TD></TR></TABLE>>'


def _source(items: tuple[Item, ...], wires: tuple[Wire, ...], direction: str) -> str:
    # From left to right, Graphviz puts a cluster's first member lowest, unless some link has a label.
    is_upside_down = direction == "LR" and not any(wire.label_width for wire in wires)

    def inside(parent: str | None) -> str:
        return "\n".join(
            f"subgraph cluster_{item.id} {{ margin=12; label={_blank(item.width, HEADER_HEIGHT)}\n{inside(item.id)} }}"
            if item.is_group
            else f"{item.id} [width={item.width / 72:.3f}, height={item.height / 72:.3f}]"
            for item in (items[::-1] if parent and is_upside_down else items)
            if item.parent == parent
        )

    # A step that follows only one other stays right behind it, as it does in time.
    arrivals = Counter(wire.target for wire in wires)
    links = "\n".join(
        (f"{wire.target} -> {wire.source} [dir=back, " if wire.goes_back else f"{wire.source} -> {wire.target} [")
        + f"id={index}, weight={3 if arrivals[wire.target] == 1 else 1}"
        + (f", label={_blank(wire.label_width, LABEL_HEIGHT)}]" if wire.label_width else "]")
        for index, wire in enumerate(wires)
    )
    haste = "nslimit=1; nslimit1=1; mclimit=0.2; splines=line;" if len(wires) > _MANY_LINKS else ""
    gap = 0.42 if direction == "LR" else 0.36
    return (
        f"digraph {{ rankdir={direction}; nodesep=0.22; ranksep={gap}; newrank=true; {haste}\n"
        f'node [shape=box, fixedsize=true, label=""]; edge [arrowsize=0.6]\n{inside(None)}\n{links} }}'
    )


def _graphviz(items: tuple[Item, ...], wires: tuple[Wire, ...], direction: str) -> Layout:
    try:
        import pygraphviz
    except ImportError:
        raise missing_extra("notebook", "Drawing as SVG") from None
    with _one_at_a_time:
        graph = pygraphviz.AGraph(string=_source(items, wires, direction))
        try:
            graph.layout(prog="dot")
            return _read(graph, {item.id: item for item in items})
        finally:
            graph.close()


def _read(graph: Any, items: dict[str, Item]) -> Layout:
    left, bottom, right, top = map(float, graph.graph_attr["bb"].split(","))

    def point(x: str, y: str) -> Point:
        return float(x) - left + MARGIN, top - float(y) + MARGIN

    boxes = {}
    for node in graph.nodes():
        item, (x, y) = items[str(node)], point(*node.attr["pos"].split(","))
        boxes[item.id] = Box(x - item.width / 2, y - item.height / 2, item.width, item.height)
    clusters = graph.subgraphs()
    for cluster in clusters:
        clusters += cluster.subgraphs()
        corners = cluster.graph_attr["bb"].split(",")
        (x1, y2), (x2, y1) = point(*corners[:2]), point(*corners[2:])
        boxes[cluster.name.removeprefix("cluster_")] = Box(x1, y1, x2 - x1, y2 - y1)
    curves = {}
    for edge in graph.edges(keys=False):
        tip, *points = (point(*pair.split(",")[-2:]) for pair in edge.attr["pos"].split())
        points, label = points[::-1] if edge.attr.get("dir") == "back" else points, edge.attr.get("lp")
        curves[int(edge.attr["id"])] = Curve(points, tip, point(*label.split(",")) if label else None)
    return Layout(right - left + 2 * MARGIN, top - bottom + 2 * MARGIN, boxes, curves)
