"""Turns an outline, and a run's history if there is one, into a scene."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any

import networkx as nx

from troupeflow.state.outline import END, START, Outline, OutlineNode
from troupeflow.state.paths import ancestors, is_within, join
from troupeflow.state.plan import PlanStep
from troupeflow.views.history import LEAF_KINDS, Attempt, History, Revision
from troupeflow.views.language import say
from troupeflow.views.scene import Card, Link, Scene
from troupeflow.views.wording import counted, dotted, status_words

Port = tuple[str, str]
"""A card's id, and the condition under which a link enters or leaves by it."""
Turn = tuple[str, OutlineNode]
"""The path of a step that ran, and the node that ran it."""


@dataclass
class Part:
    """Some cards, seen from outside."""

    entries: list[Port]
    exits: list[Port]

    @classmethod
    def of(cls, card: Card) -> "Part":
        return cls([(card.id, "")], [(card.id, "")])


def stage(outline: Outline, history: History | None) -> Scene:
    scene = _Stage(outline, history).scene
    # A pattern's own step that proved needless, as `@synthesize` after one final step, is no part of what happened.
    for card in list(scene.cards.values()):
        if (card.shape, card.kind, card.status) == ("step", "builtin", "skipped") and _is_on_one_path(scene, card):
            scene.bypass(card.id)
    return scene


def _is_on_one_path(scene: Scene, card: Card) -> bool:
    links = [link for link in scene.links if card.id in (link.source, link.target)]
    return len(links) == 2 and not any(link.label for link in links) and len(scene.inside(card.parent)) > 1


class _Stage:
    def __init__(self, outline: Outline, history: History | None) -> None:
        self.scene = Scene(outline.name)
        self.is_run = history is not None
        self.history = history or History()
        self.steps = self.history.current_steps()
        # For each path, the paths just below it that have started, each with its place in time.
        self.below: dict[str, dict[str, int]] = defaultdict(dict)
        for path, step in self.steps.items():
            for inner, outer in pairwise([path, *ancestors(path)]):
                self.below[outer].setdefault(inner, step.seq)

        start = Part.of(self.card("start", None, shape="start"))
        if outline.kind == "map" and self.is_run:
            status = "pending" if self.history.status == "ready" else self.history.status
            whole = self.items(self.card(outline.name, None, kind="map", path="", status=status), "")
        elif not outline.kind:  # The workflow is not at hand.
            whole = self.discovered("", None)
        else:
            whole = self.wiring(outline, "", None) if outline.nodes else self.member(outline, outline.name, None)
        self.chain([start, whole, Part.of(self.card("end", None, shape="end"))], None)

    def card(self, title: str, parent: str | None, **fields: Any) -> Card:
        card = Card(f"n{len(self.scene.cards)}", title, parent=parent, **fields)
        self.scene.cards[card.id] = card
        return card

    def link(self, source: Part, target: Part, parent: str | None, label: str = "", repair: bool = False) -> None:
        if len(source.exits) > 1 and len(target.entries) > 1:
            junction = Part.of(self.card("", parent, shape="junction"))
            self.link(source, junction, parent, label, repair)
            source, label = junction, ""
        for (tail, leaving), (head, entering) in product(source.exits, target.entries):
            words = dotted(*dict.fromkeys((leaving, label, entering)))
            self.scene.links.append(
                Link(tail, head, words, "repair" if repair else "conditional" if words else "plain")
            )

    def chain(self, parts: list[Part], parent: str | None, repair: bool = False) -> Part:
        for source, target in pairwise(parts):
            self.link(source, target, parent, repair=repair)
        return Part(parts[0].entries, parts[-1].exits)

    def step_card(self, path: str, parent: str | None, kind: str, detail: str, attempt: Attempt | None) -> Card:
        card = self.card(path.rpartition("/")[2], parent, path=path, kind=kind, detail=detail)
        if attempt:
            card.status, card.usage, card.retries = attempt.status, attempt.usage, len(attempt.retries)
            card.seconds, card.detail = self.history.seconds(attempt), attempt.task or detail
            card.error = attempt.error.cause if attempt.error else ""
        elif self.is_run:
            over = [self.steps[above].last.status for above in ancestors(path) if above in self.steps]
            card.status = "skipped" if {"done", "inherited", "edited"} & {self.history.status, *over} else "pending"
        return card

    def member(
        self, outline: Outline | None, path: str, parent: str | None, detail: str = "", since: int = 0, note: str = ""
    ) -> Part:
        """One step. Without an outline, its events tell what is inside it. Attempts before `since` are another's."""
        step = self.steps.get(path)
        attempt = step.last if step and step.last.seq >= since else None
        is_builtin = path.rpartition("/")[2].startswith("@")
        kind = outline.kind if outline else step.kind if step else ""
        if outline and not detail:
            detail = say("tools: {}", ", ".join(outline.tools)) if outline.tools else outline.description
        card = self.step_card(path, parent, "builtin" if is_builtin else kind, detail, attempt)
        card.note = note
        if is_builtin and outline and [node.member and node.member.kind for node in outline.nodes] == ["function"]:
            card.detail = say(
                "by {}", outline.nodes[0].step
            )  # A function has no prompt to look at, so it needs no card.
            return Part.of(card)
        if kind == "map" and self.is_run:
            return self.items(card, path)
        if outline and outline.nodes:
            card.shape, card.error = "group", ""
            return self.wiring(outline, path, card.id)
        if path not in self.below or (step and not attempt):
            return Part.of(card)
        if kind not in LEAF_KINDS and not is_builtin:
            card.shape, card.error, card.status = "group", "", card.status if step else None
            return self.discovered(path, card.id)
        for inner in self.below[path]:
            self.link(Part.of(card), self.member(None, inner, parent), parent, say("calls"))
        return Part.of(card)

    def items(self, card: Card, path: str) -> Part:
        """A map is one box with counts, however many items it has."""
        steps = (self.steps.get(inner) for inner in self.below.get(path, ()))
        counts = Counter(step.last.status for step in steps if step)
        card.detail = counted(counts.total(), "item") if counts or card.status != "pending" else ""
        card.note = dotted(*(f"{count:,} {status_words(status)}" for status, count in counts.most_common()))
        return Part.of(card)

    def discovered(self, path: str, parent: str | None) -> Part:
        """The steps seen below `path`, joined by what each one read."""
        parts = {inner: self.member(None, inner, parent) for inner in self.below[path]}
        order = self.below[path]
        graph: nx.DiGraph[str] = nx.DiGraph()
        graph.add_nodes_from(parts)
        for inner in parts:
            reads = self.steps[inner].reads if inner in self.steps else []
            earlier = (other for other in parts if order[other] < order[inner])
            graph.add_edges_from((other, inner) for other in earlier if any(is_within(read, other) for read in reads))
            if path in self.history.plans and not graph.in_degree(inner):  # It follows the plan, which it did not read.
                planners = [other for other in parts if order[other] < order[inner] and _is_planner(other)]
                graph.add_edges_from((other, inner) for other in planners[-1:])
        for source, target in graph.edges:
            self.link(parts[source], parts[target], parent)
        return Part(
            [port for inner, part in parts.items() if not graph.in_degree(inner) for port in part.entries],
            [port for inner, part in parts.items() if not graph.out_degree(inner) for port in part.exits],
        )

    def wiring(self, outline: Outline, path: str, parent: str | None) -> Part:
        """A pattern's nodes and edges. A cycle that a run went round is laid out turn by turn."""
        if outline.kind == "handoff" and self.below.get(path):
            return self.handoffs(outline, path, parent)
        nodes, labels = _shown(outline)
        graph: nx.DiGraph[str] = nx.DiGraph(list(labels))
        graph.add_nodes_from(nodes)
        cycle_of = {name: cycle for cycle in nx.strongly_connected_components(graph) for name in cycle}
        started: dict[str, list[tuple[int, str]]] = defaultdict(list)
        for inner, seq in self.below.get(path, {}).items():
            started[inner.rpartition("/")[2].partition("#")[0]].append((seq, inner))

        parts: dict[str, Part] = {}
        unrolled: set[str] = set()
        for name, node in nodes.items():
            if name in parts:
                continue
            cycle = [each for each in nodes.values() if each.id in cycle_of[name]]
            turns = [(seq, inner, each) for each in cycle for seq, inner in started.get(each.step or "", ())]
            turns.sort(key=lambda turn: turn[0])
            if path in self.history.plans and any(each.runs_plan for each in cycle):
                part = self.plan(path, parent, _rounds([(inner, each) for _, inner, each in turns]))
            elif any("#" in inner.rpartition("/")[2] for _, inner, _ in turns):
                part = self.chain([self.member(each.member, inner, parent) for _, inner, each in turns], parent)
            else:
                parts[name] = self.node(node, path, parent)
                continue
            parts |= dict.fromkeys(cycle_of[name], part)
            unrolled |= cycle_of[name]

        whole = Part([], [])
        joined: set[tuple[int, int]] = set()
        for (source, target), label in labels.items():
            if unrolled & {source, target}:
                pair = (id(parts.get(source)), id(parts.get(target)))
                if pair in joined or pair[0] == pair[1]:
                    continue
                joined.add(pair)
                label = "" if source in unrolled else label
            if source == START and target != END:
                whole.entries += [(card, dotted(label, words)) for card, words in parts[target].entries]
            elif target == END and source != START:
                whole.exits += [(card, dotted(words, label)) for card, words in parts[source].exits]
            elif source != START:
                self.link(parts[source], parts[target], parent, label)
        return whole

    def handoffs(self, outline: Outline, path: str, parent: str | None) -> Part:
        """The way that the request took. Among links from each agent to each other, it could not be seen."""
        unused = {node.step: node for node in outline.nodes if node.step}
        agents, turns = dict(unused), []
        for inner in sorted(self.below[path], key=self.below[path].__getitem__):
            name = inner.rpartition("/")[2].partition("#")[0]
            unused.pop(name, None)
            turns.append(self.member(agents[name].member if name in agents else None, inner, parent))
        for node in unused.values():
            self.link(turns[-1], self.node(node, path, parent), parent, say("may hand off"))
        return self.chain(turns, parent)

    def node(self, node: OutlineNode, path: str, parent: str | None) -> Part:
        if node.step:
            return self.member(node.member, join(path, node.step), parent)
        detail = say("the plan's steps") if node.runs_plan else ""
        return Part.of(self.card(node.id, parent, kind="plan" if node.runs_plan else "node", detail=detail))

    def plan(self, path: str, parent: str | None, repairs: list[list[Turn]]) -> Part:
        """Every step that the plan has had. What a replan replaced leads into it, and what it wrote leads out."""
        revisions = self.history.plans[path]
        whole = Part([], [])
        current: dict[str, Part] = {}
        drawn: list[tuple[Part, list[str], dict[str, Part]]] = []
        for number, revision in enumerate(revisions):
            earlier, current = current, {}
            replan = None
            if number:
                turns = repairs[number - 1] if number <= len(repairs) else []
                gone = [name for name in earlier if _ends(name, revision)]
                replan = self.repair(turns, [earlier[name] for name in gone], revision.replaced, parent)
            for step in revision.plan.steps:
                if step.id in earlier and not _ends(step.id, revision):
                    current[step.id] = earlier[step.id]
                    continue
                current[step.id] = part = self.plan_step(step, path, parent, revisions, number)
                drawn.append((part, step.needs, current))
                kept = (need in earlier and not _ends(need, revision) for need in step.needs)
                if replan and all(kept):
                    self.link(replan, part, parent, repair=True)
                elif not step.needs:
                    whole.entries += part.entries

        final = {id(part) for part in current.values()}
        for part, needs, then in drawn:
            steps = current if id(part) in final else then
            for need in dict.fromkeys(needs):
                if need in steps:
                    self.link(steps[need], part, parent)
        needed = {need for step in revisions[-1].plan.steps for need in step.needs}
        whole.exits = [port for name, part in current.items() if name not in needed for port in part.exits]
        if turns := [turn for unfinished in repairs[len(revisions) - 1 :] for turn in unfinished]:
            steps_now = {name: self.steps.get(join(path, name)) for name in current}
            failed = [current[name] for name, step in steps_now.items() if step and step.last.status == "failed"]
            self.repair(turns, failed, [], parent)
        return whole

    def repair(self, turns: list[Turn], causes: list[Part], replaced: list[str], parent: str | None) -> Part | None:
        if not turns:
            return None
        notes = [""] * (len(turns) - 1) + [say("replaced {}", ", ".join(replaced)) if replaced else ""]
        parts = [
            self.member(node.member, inner, parent, note=note) for (inner, node), note in zip(turns, notes, strict=True)
        ]
        whole = self.chain(parts, parent, repair=True)
        for cause in causes:
            self.link(cause, whole, parent, repair=True)
        return whole

    def plan_step(self, step: PlanStep, owner: str, parent: str | None, revisions: list[Revision], born: int) -> Part:
        path, since = join(owner, step.id), revisions[born].seq if born else 0
        later = range(born + 1, len(revisions))
        ended = next((number for number in later if _ends(step.id, revisions[number])), None)
        if ended is None:
            return self.member(None, path, parent, step.task, since, say("from replan {}", born) if born else "")
        record = self.steps.get(path)
        attempts = [each for each in record.attempts if since <= each.seq < revisions[ended].seq] if record else []
        card = self.step_card(
            path, parent, record.kind if record else "", step.task, attempts[-1] if attempts else None
        )
        card.status = card.status if attempts else "replaced"
        card.replaced, card.note = True, say("replaced by replan {}", ended)
        card.until = attempts[-1].last_seq if attempts else revisions[born].seq
        return Part.of(card)


def _shown(outline: Outline) -> tuple[dict[str, OutlineNode], dict[tuple[str, str], str]]:
    """The nodes by id, and each edge's label. Labels that a built-in pattern wrote are put in the reader's words."""
    nodes = {node.id: node for node in outline.nodes}
    labels = {(edge.source, edge.target): edge.label or "" for edge in outline.edges}
    for (source, target), label in labels.items():
        if source in nodes and nodes[source].runs_plan and label in ("done", "failed"):
            labels[source, target] = say(label)
        elif outline.kind == "handoff" and target == END:
            labels[source, target] = say("answers")
    if outline.kind == "handoff" and "@begin" in nodes:  # It only chooses who begins, and is no step.
        del nodes["@begin"], labels[START, "@begin"]
        labels = {(source if source in nodes else START, target): label for (source, target), label in labels.items()}
    return nodes, labels


def _rounds(turns: list[Turn]) -> list[list[Turn]]:
    """Split wherever the first node comes round again."""
    rounds: list[list[Turn]] = []
    for path, node in turns:
        if node is turns[0][1]:
            rounds.append([])
        rounds[-1].append((path, node))
    return rounds


def _is_planner(path: str) -> bool:
    return path.rpartition("/")[2].partition("#")[0] in ("@plan", "@replan")


def _ends(name: str, after: Revision) -> bool:
    """Whether the step called `name` until now is gone from `after`, even if another has taken its id."""
    return name in after.replaced or all(step.id != name for step in after.plan.steps)
