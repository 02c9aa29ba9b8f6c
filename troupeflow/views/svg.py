"""Paints a scene as SVG."""

import math
from collections import defaultdict

import networkx as nx

from troupeflow.views.canvas import (
    document,
    fitted,
    fitted_name,
    mark,
    name_lines,
    rectangle,
    step_attributes,
    text,
    text_width,
    tone,
    tone_of,
)
from troupeflow.views.layout import HEADER_HEIGHT, LABEL_HEIGHT, Box, Curve, Item, Wire, lay_out
from troupeflow.views.scene import Card, Link, Scene
from troupeflow.views.wording import clipped, dotted, markup_text, status_words

_TITLE, _SMALL = 13, 11
_BOLD = 1.08
_INDENT, _PADDING, _LINE = 36, 12, 15
_WIDEST_TEXT = 190
# Room for a step's time and tokens is kept from the start, so that cards do not move when they come.
_FIGURES_WIDTH = 118
_WIDEST_FAN, _CROWD_OF_LINKS = 6, 120
_DOTS = {"start": 12, "end": 14, "junction": 6}


def to_svg(scene: Scene, interactive: bool = False) -> str:
    """An interactive picture has steps that take the keyboard's focus, and is styled by its page."""
    scene = _thinned(scene)
    cards = list(scene.cards.values())
    wires = (Wire(link.source, link.target, _label_width(link), link.label == "again") for link in scene.links)
    layout = lay_out(_items(scene), tuple(wires))
    shapes = [_group(card, layout.boxes[card.id], interactive) for card in cards if card.shape == "group"]
    shapes += [_link(link, layout.curves[index], scene) for index, link in enumerate(scene.links)]
    shapes += [_header(card, layout.boxes[card.id]) for card in cards if card.shape == "group"]
    shapes += [_dot(card, layout.boxes[card.id]) for card in cards if card.shape in _DOTS]
    shapes += [_step(card, layout.boxes[card.id], interactive) for card in cards if card.shape == "step"]
    return document(scene.title, layout.width, layout.height, shapes, interactive)


def _thinned(scene: Scene) -> Scene:
    """Without the links that would bury a large picture and say little: those that others imply, and wide fans."""
    links, cards = scene.links, dict(scene.cards)
    for dot in [card.id for card in cards.values() if card.shape in ("start", "end")]:
        fan = [link for link in links if dot in (link.source, link.target)]
        if len(fan) > _WIDEST_FAN and not any(link.label for link in fan):
            links = [link for link in links if dot not in (link.source, link.target)]
            del cards[dot]
    if len(links) > _CROWD_OF_LINKS:
        graph = nx.DiGraph([(link.source, link.target) for link in links if link.style == "plain"])
        # Only a link from a fork to a join can be implied, and the reduction takes quadratic time even on a chain.
        may_be_implied = any(graph.out_degree(source) > 1 and graph.in_degree(to) > 1 for source, to in graph.edges)
        if may_be_implied and nx.is_directed_acyclic_graph(graph):
            needed = nx.transitive_reduction(graph)
            links = [link for link in links if link.style != "plain" or needed.has_edge(link.source, link.target)]
    return Scene(scene.title, cards, links)


def _items(scene: Scene) -> tuple[Item, ...]:
    """Steps that follow the same steps are equally wide, so they line up."""
    sources: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for link in scene.links:
        sources[link.target] += (link.source,)
    items = {card.id: _item(card) for card in scene.cards.values()}
    steps = [card.id for card in scene.cards.values() if card.shape == "step"]
    widths: dict[tuple[str, ...], int] = defaultdict(int)
    for step in steps:
        widths[sources[step]] = max(widths[sources[step]], items[step].width)
    return tuple((items | {step: items[step]._replace(width=widths[sources[step]]) for step in steps}).values())


def _rows(card: Card) -> list[tuple[str, str]]:
    """The lines under a card's title, each with its tone."""
    rows = [(card.detail, "muted"), (card.error, "red"), (card.note, "amber")]
    return [row for row in rows if row[0]] + ([(card.figures, "muted")] if card.status else [])


def _title_lines(card: Card) -> list[str]:
    return name_lines(card.title, _TITLE * _BOLD, _WIDEST_TEXT)


def _item(card: Card) -> Item:
    if card.shape in _DOTS:
        return Item(card.id, card.parent, False, _DOTS[card.shape], _DOTS[card.shape])
    title = min(text_width(card.title, _TITLE * _BOLD), _WIDEST_TEXT)
    if card.shape == "group":
        width = title + text_width(fitted(dotted(card.kind, card.note), _SMALL, _WIDEST_TEXT), _SMALL)
        width += _FIGURES_WIDTH + 40 if card.status else 12
        return Item(card.id, card.parent, True, math.ceil(width), HEADER_HEIGHT)
    widths = [text_width(fitted(words, _SMALL, _WIDEST_TEXT), _SMALL) for words in (card.detail, card.error, card.note)]
    is_plain = card.status != "failed" and not card.retries
    figures = 0 if not card.status else _FIGURES_WIDTH if is_plain else _WIDEST_TEXT - 20
    if card.kind == "function" and is_plain:
        figures //= 2  # It has no tokens.
    width = _INDENT + max(title, figures, text_width(card.figures, _SMALL), *widths) + _PADDING
    return Item(
        card.id, card.parent, False, math.ceil(width), 36 + _LINE * (len(_title_lines(card)) - 1 + len(_rows(card)))
    )


def _label_width(link: Link) -> int:
    return math.ceil(text_width(fitted(link.label, _SMALL, _WIDEST_TEXT), _SMALL)) + 8 if link.label else 0


def _wrapped(card: Card, shapes: str, interactive: bool) -> str:
    words = [card.path or card.title, *card.lines[1:]]
    label = dotted(card.path or card.title, status_words(card.status) if card.status else card.kind, card.note)
    status = f' data-status="{card.status}"' if card.status else ""
    attributes = step_attributes(card.path, label, interactive) + status
    attributes += "" if card.until is None else f' data-until="{card.until}"'
    tooltip = markup_text("\n".join(clipped(line, 400) for line in words))
    return f'<g class="tf-{card.shape}"{attributes}><title>{tooltip}</title>{shapes}</g>'


def _step(card: Card, box: Box, interactive: bool) -> str:
    look = card.status or card.kind
    is_faint = card.replaced or look in ("pending", "skipped", "plan")
    dashes = ' stroke-dasharray="4 3"' if is_faint else ""
    weight = 'stroke-width="2"' if look in ("running", "waiting") else 'stroke-opacity=".55"'
    paint = f'fill="currentColor" fill-opacity="{0.02 if is_faint else 0.07}" stroke="currentColor" {weight}{dashes}'
    x, room = box.x + _INDENT, box.width - _INDENT - _PADDING + 1
    style = 'font-weight="600"' + (' text-decoration="line-through"' if card.replaced else "")
    shapes = [
        rectangle(*box, 9, f'{tone("paper")} fill="currentColor"'),
        rectangle(*box, 9, f"{tone(tone_of(look), 'tf-frame')} {paint}"),
        mark(look, box.x + 19, box.y + 18),
    ]
    titles = _title_lines(card)
    for row, words in enumerate(titles):
        shapes.append(text(words, x, box.y + 22.5 + row * _LINE, _TITLE, "muted" if is_faint else "ink", style))
    for row, (words, shade) in enumerate(_rows(card), len(titles)):
        shapes.append(text(fitted(words, _SMALL, room + 6), x, box.y + 23.5 + row * _LINE, _SMALL, shade))
    return _wrapped(card, "".join(shapes), interactive)


def _group(card: Card, box: Box, interactive: bool) -> str:
    paint = 'fill="currentColor" fill-opacity=".07" stroke="currentColor" stroke-opacity=".45"'
    return _wrapped(card, rectangle(*box, 12, f"{tone('line', 'tf-frame')} {paint}"), interactive)


def _header(card: Card, box: Box) -> str:
    """Painted after the links, since Graphviz lets a link cross a group's name."""
    x, y = box.x + (32 if card.status else 12), box.y + 20
    title = fitted_name(card.title, _TITLE * _BOLD, _WIDEST_TEXT)
    room = box.x + box.width - x - text_width(title, _TITLE * _BOLD) - 10
    words = markup_text(fitted(dotted(card.kind, card.note, card.figures), _SMALL, room))
    rest = f'<tspan dx="7" font-size="{_SMALL}" font-weight="400" {tone("muted")} fill="currentColor">{words}</tspan>'
    name = text(title, x, y, _TITLE, attributes='font-weight="600"').replace("</text>", rest + "</text>")
    icon = mark(card.status, box.x + 19, y - 4.5, 0.8) if card.status else ""
    return f'<g pointer-events="none">{icon}{name}</g>'


def _dot(card: Card, box: Box) -> str:
    centre = f'cx="{box.x + box.width / 2:.1f}" cy="{box.y + box.height / 2:.1f}"'
    ring = f'<circle {centre} r="6.5" fill="none" stroke="currentColor" stroke-width="1.4"/>' * (card.shape == "end")
    radius = 6 if card.shape == "start" else 3.5
    return f'<g {tone("line")}><title>{card.title}</title><circle {centre} r="{radius}" fill="currentColor"/>{ring}</g>'


def _link(link: Link, curve: Curve, scene: Scene) -> str:
    (x, y), (tip_x, tip_y) = curve.points[-1], curve.tip
    angle = math.degrees(math.atan2(tip_y - y, tip_x - x))
    first, *rest = (f"{x:.1f} {y:.1f}" for x, y in curve.points)
    source, target = scene.cards[link.source], scene.cards[link.target]
    is_faint = link.style != "repair" and any(card.replaced or card.status == "skipped" for card in (source, target))
    dashes = "" if link.style == "plain" else ' stroke-dasharray="5 3"'
    fading = ' opacity=".5"' if is_faint else ""
    ends = f'data-from="{markup_text(source.path or "")}" data-to="{markup_text(target.path or "")}"'
    shapes = (
        f"<g {tone('amber' if link.style == 'repair' else 'line', 'tf-link')} {ends}{fading}>"
        f'<path d="M{first}C{" ".join(rest)}" fill="none" stroke="currentColor" stroke-width="1.3"{dashes}/>'
        f'<path d="M0 0l-7.5-3.4v6.8z" transform="translate({tip_x:.1f} {tip_y:.1f}) rotate({angle:.0f})" '
        'fill="currentColor"/></g>'
    )
    if curve.label:
        words, (x, y) = fitted(link.label, _SMALL, _WIDEST_TEXT), curve.label
        shapes += text(words, x, y + LABEL_HEIGHT / 4, _SMALL, "muted", 'text-anchor="middle" font-style="italic"')
    return shapes
