"""Writes a scene as Mermaid or as DOT."""

import re

from troupeflow.state.text import shorten
from troupeflow.views.canvas import TONES
from troupeflow.views.scene import Card, Scene
from troupeflow.views.wording import printable

_COLOURS = {
    "green": ("#e9f6ee", "#15803d"),
    "blue": ("#eaf1fd", "#1d64d8"),
    "red": ("#fdeeef", "#cc2936"),
    "amber": ("#fbf3e4", "#a15c07"),
    "violet": ("#f2edfc", "#7442d6"),
    "teal": ("#e7f5f6", "#0b7a85"),
}
# Inside quotes Mermaid still reads HTML, entities, Markdown, maths, icons and directives.
_MERMAID_SYNTAX = re.compile(r"""[#"&<>`*\\$%:~\[\]]|(?<![^\W_])_|_(?![^\W_])""")
# It looks for line breaks, maths and icons once escapes are undone, so only a space of no width stops those.
_READ_AFTER_ESCAPES = re.compile(r"(?<=\\)(?=n)|(?<=\$)(?=\$)|(?<=:fa)(?=-)")


def _lines(card: Card) -> list[str]:
    title, *rest = card.lines or [""]
    return [printable(title), *(printable(shorten(line, 48)) for line in rest)]


def _mermaid_text(*lines: str, separator: str = "<br/>") -> str:
    parted = (_READ_AFTER_ESCAPES.sub("\u200b", line) for line in lines)
    return '"' + separator.join(_MERMAID_SYNTAX.sub(lambda found: f"#{ord(found[0])};", line) for line in parted) + '"'


def to_mermaid(scene: Scene) -> str:
    def inside(group: str | None, indent: str) -> list[str]:
        lines = []
        for card in scene.inside(group):
            if card.shape == "group":
                title = _mermaid_text(*_lines(card), separator=" · ")
                lines += [f"{indent}subgraph {card.id} [{title}]", *inside(card.id, indent + "  "), f"{indent}end"]
            elif card.shape == "step":
                lines.append(f"{indent}{card.id}({_mermaid_text(*_lines(card))})")
            else:
                lines.append(f'{indent}{card.id}(("{card.title or " "}"))')
        return lines

    lines = ["flowchart TD", *inside(None, "  ")]
    for link in scene.links:
        label = f"|{_mermaid_text(printable(shorten(link.label, 48)))}|" if link.label else ""
        lines.append(f"  {link.source} {'-->' if link.style == 'plain' else '-.->'}{label} {link.target}")
    steps = [card for card in scene.cards.values() if card.shape == "step"]
    for name, (fill, stroke) in _COLOURS.items():
        if ids := [card.id for card in steps if TONES.get(card.status or "") == name]:
            lines += [f"  classDef {name} fill:{fill},stroke:{stroke},color:#1c2330", f"  class {','.join(ids)} {name}"]
    lines += [f"  style {card.id} stroke-dasharray:4 3" for card in steps if card.replaced]
    return "\n".join(lines) + "\n"


def _dot_text(*lines: str) -> str:
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
    return '"' + "\\n".join(escaped) + '"'


def to_dot(scene: Scene) -> str:
    def inside(group: str | None, indent: str) -> list[str]:
        lines = []
        for card in scene.inside(group):
            if card.shape == "group":
                lines += [f"{indent}subgraph cluster_{card.id} {{", f"{indent}  label={_dot_text(*_lines(card))}"]
                lines += [*inside(card.id, indent + "  "), f"{indent}}}"]
            elif card.shape == "step":
                fill, stroke = _COLOURS.get(TONES.get(card.status or card.kind, ""), ("#f6f7f9", "#8d98a8"))
                dashes = ', style="rounded,filled,dashed"' if card.replaced else ""
                look = f'fillcolor="{fill}", color="{stroke}"{dashes}'
                lines.append(f"{indent}{card.id} [label={_dot_text(*_lines(card))}, {look}]")
            else:
                lines.append(f'{indent}{card.id} [shape=point, width=0.12, tooltip="{card.title}"]')
        return lines

    lines = [
        "digraph {",
        '  graph [fontname="sans-serif", fontsize=11, style=rounded, color="#8d98a8", labeljust=l]',
        '  node [fontname="sans-serif", fontsize=11, shape=box, style="rounded,filled"]',
        '  edge [fontname="sans-serif", fontsize=10, color="#5b6677", arrowsize=0.7]',
        *inside(None, "  "),
    ]
    for link in scene.links:
        label = f"label={_dot_text(printable(shorten(link.label, 48)))}, " if link.label else ""
        lines.append(f"  {link.source} -> {link.target}" + ("" if link.style == "plain" else f" [{label}style=dashed]"))
    return "\n".join([*lines, "}"]) + "\n"
