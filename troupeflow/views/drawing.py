"""A workflow or a run as a picture, a graph or a notebook's display. Nothing here touches a network."""

from collections.abc import Callable, Sequence

import networkx as nx

from troupeflow.state.errors import UsageError
from troupeflow.state.events import Event, Status
from troupeflow.state.outline import Outline
from troupeflow.views import html_parts as parts
from troupeflow.views.history import History
from troupeflow.views.notations import to_dot, to_mermaid
from troupeflow.views.scene import Scene
from troupeflow.views.scene_builder import stage
from troupeflow.views.svg import to_svg
from troupeflow.views.wording import dotted

_FORMATS: dict[str, Callable[[Scene], str]] = {"svg": to_svg, "mermaid": to_mermaid, "dot": to_dot}


def draw(
    outline: Outline, events: Sequence[Event] | None = None, format: str = "svg", status: Status | None = None
) -> str:
    """The workflow, or with `events` one run of it, as `"svg"`, `"mermaid"` or `"dot"`."""
    if not isinstance(format, str) or format.lower() not in _FORMATS:
        raise UsageError(f"cannot draw as {format!r}", "Use 'svg', 'mermaid' or 'dot'.")
    return _FORMATS[format.lower()](stage(outline, None if events is None else History(events, status)))


def to_networkx(
    outline: Outline, events: Sequence[Event] | None = None, status: Status | None = None
) -> "nx.DiGraph[str]":
    """The picture's steps, by path. Nested workflows are opened up, and steps that a replan replaced are left out."""
    history = None if events is None else History(events, status)
    scene = stage(outline, history)
    for left_out in [card.id for card in scene.cards.values() if card.shape == "junction" or card.replaced]:
        scene.bypass(left_out)

    graph: nx.DiGraph[str] = nx.DiGraph(name=outline.name)
    names = {}
    for card in scene.cards.values():
        if card.shape == "step":
            group = scene.cards[card.parent].path if card.parent else None
            names[card.id] = card.path or (f"{group}/{card.title}" if group else card.title)
            # The tokens of a step that it replaced count here, since that one is left out.
            has_run = card.usage and card.seconds is not None
            usage = history.steps[card.path].usage if history and card.path and has_run else card.usage
            facts = {
                "kind": card.kind,
                "group": group,
                "status": card.status,
                "seconds": card.seconds,
                "tokens": usage.tokens if usage else None,
            }
            # GraphML and GEXF cannot hold None.
            graph.add_nodes_from([(names[card.id], {key: fact for key, fact in facts.items() if fact is not None})])
    for link in scene.links:
        if link.source in names and link.target in names:
            graph.add_edge(names[link.source], names[link.target], **({"label": link.label} if link.label else {}))
    return graph


def mimebundle(outline: Outline) -> dict[str, str]:
    """What a notebook shows of a workflow."""
    return pictured(stage(outline, None))


def pictured(scene: Scene) -> dict[str, str]:
    """The picture is an `<img>`, since untrusted notebooks drop inline SVG."""
    try:
        svg = to_svg(scene)
    except UsageError as missing:
        return {"text/html": _listing(scene, None) + parts.muted(str(missing))}
    return {"image/svg+xml": svg, "text/html": parts.picture(svg, f"The graph of {scene.title}")}


def _listing(scene: Scene, group: str | None) -> str:
    cards = (card for card in scene.inside(group) if card.shape in ("step", "group"))
    return parts.bullets([parts.inline(dotted(*card.lines)) + _listing(scene, card.id) for card in cards])
