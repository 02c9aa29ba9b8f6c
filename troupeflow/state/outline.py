"""A workflow's shape, which is all that a view knows of it."""

from pydantic import BaseModel

START, END = "__start__", "__end__"


class OutlineEdge(BaseModel, frozen=True):
    """Joins two node ids, `START` or `END`. Conditional edges, and only they, have a label."""

    source: str
    target: str
    label: str | None = None


class OutlineNode(BaseModel, frozen=True):
    id: str
    step: str | None = None
    """The name of the step that this node runs, below its workflow's path. Later turns add `#2` and so on."""
    member: "Outline | None" = None
    runs_plan: bool = False
    """This node runs the steps of a plan, which only a run's events know."""


class Outline(BaseModel, frozen=True):
    """An agent or a function has no nodes. As the root its path is its name; a pattern at the root has no path."""

    name: str
    kind: str
    description: str = ""
    tools: list[str] = []
    nodes: list[OutlineNode] = []
    edges: list[OutlineEdge] = []


def described_as(outline: Outline, origin: list[str], description: str) -> Outline:
    """`origin` is the names that lead from `outline` to the member that gets this description."""
    if not origin:
        return outline.model_copy(update={"description": description})
    nodes = [
        node.model_copy(update={"member": described_as(node.member, origin[1:], description)})
        if node.member and node.step == origin[0]
        else node
        for node in outline.nodes
    ]
    return outline.model_copy(update={"nodes": nodes})
