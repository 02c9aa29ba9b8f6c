"""A workflow or a run as a picture, a graph or a notebook's display. Nothing here touches a network."""

from collections.abc import Callable, Mapping, Sequence

import networkx as nx

from troupeflow.state.errors import UsageError
from troupeflow.state.events import Event
from troupeflow.state.outline import Outline
from troupeflow.views import html_parts as parts
from troupeflow.views.history import History
from troupeflow.views.notations import to_dot, to_mermaid
from troupeflow.views.scene import Scene
from troupeflow.views.scene_builder import stage
from troupeflow.views.svg import to_svg
from troupeflow.views.wording import dotted, duration, output_text, usage_words

_FORMATS: dict[str, Callable[[Scene], str]] = {"svg": to_svg, "mermaid": to_mermaid, "dot": to_dot}


def draw(outline: Outline, events: Sequence[Event] | None = None, format: str = "svg") -> str:
    """The workflow, or with `events` one run of it, as `"svg"`, `"mermaid"` or `"dot"`."""
    if not isinstance(format, str) or format.lower() not in _FORMATS:
        raise UsageError(f"cannot draw as {format!r}", "Use 'svg', 'mermaid' or 'dot'.")
    return _FORMATS[format.lower()](stage(outline, None if events is None else History(events)))


def to_networkx(outline: Outline, events: Sequence[Event] | None = None) -> "nx.DiGraph[str]":
    """The picture's steps, by path. Nested workflows are opened up, and steps that a replan replaced are left out."""
    scene = stage(outline, None if events is None else History(events))
    for junction in [card.id for card in scene.cards.values() if card.shape == "junction"]:
        scene.bypass(junction)

    graph: nx.DiGraph[str] = nx.DiGraph(name=outline.name)
    names = {}
    for card in scene.cards.values():
        if card.shape == "step" and not card.replaced:
            group = scene.cards[card.parent].path if card.parent else None
            names[card.id] = card.path or (f"{group}/{card.title}" if group else card.title)
            tokens = card.usage.tokens if card.usage else None
            facts = {
                "kind": card.kind,
                "group": group,
                "status": card.status,
                "seconds": card.seconds,
                "tokens": tokens,
            }
            # GraphML and GEXF cannot hold None.
            graph.add_nodes_from([(names[card.id], {key: fact for key, fact in facts.items() if fact is not None})])
    for link in scene.links:
        if link.source in names and link.target in names:
            graph.add_edge(names[link.source], names[link.target], **({"label": link.label} if link.label else {}))
    return graph


def mimebundle(
    outline: Outline, events: Sequence[Event] | None = None, state: Mapping[str, object] | None = None
) -> dict[str, str]:
    """What a notebook shows. The picture is an `<img>`, since untrusted notebooks drop inline SVG."""
    history = None if events is None else History(events)
    scene = stage(outline, history)
    bundle = {}
    try:
        bundle["image/svg+xml"] = to_svg(scene)
        picture = parts.picture(bundle["image/svg+xml"], f"The graph of {outline.name}")
    except UsageError as missing:
        picture = _listing(scene, None) + parts.muted(str(missing))
    if history is None:
        return bundle | {"text/html": picture}

    spent = duration(history.clock) if history.clock else ""
    facts = parts.muted(dotted(spent, usage_words(history.usage), f"run {history.run_id}" if history.run_id else ""))
    body = parts.heading(outline.name, parts.badge(history.status), facts) + picture
    if history.error:
        body += parts.section("Error", parts.block(str(history.error), "red"))
    elif history.status == "done":
        body += parts.section("Output", parts.block(output_text(history.output)))
    elif history.note:
        body += parts.block(history.note, "amber")
    body += parts.section("State", parts.keyed((state or {}).items()))
    return bundle | {"text/html": parts.page(body)}


def _listing(scene: Scene, group: str | None) -> str:
    cards = (card for card in scene.inside(group) if card.shape in ("step", "group"))
    return parts.bullets([parts.inline(dotted(*card.lines)) + _listing(scene, card.id) for card in cards])
